"""Converts a SmolLM2 checkpoint to GGUF. conda-forge's llama.cpp comes without a converter."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (It teaches numpy bfloat16, which the weights are in.)
import numpy as np
from safetensors.numpy import load_file

Table = dict[str, Any]


def convert(checkpoint: Path, target: Path) -> None:
    config, tokenizer, settings = (
        json.loads((checkpoint / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(target, arch="llama")
    _add_shape(writer, config)
    _add_vocabulary(writer, config, tokenizer)
    writer.add_chat_template(settings["chat_template"])
    _add_weights(writer, config, load_file(checkpoint / "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: Table) -> None:
    for key, add in {
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "max_position_embeddings": writer.add_context_length,
        "rope_theta": writer.add_rope_freq_base,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
    }.items():
        add(config[key])


def _add_vocabulary(writer: gguf.GGUFWriter, config: Table, tokenizer: Table) -> None:
    by_id = {id_: token for token, id_ in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[id_] for id_ in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_weights(writer: gguf.GGUFWriter, config: Table, weights: dict[str, np.ndarray]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, stored in weights.items():
        module, tensor = name.removesuffix(".weight"), stored.astype(np.float32)
        if module.endswith(("q_proj", "k_proj")):
            tensor = tensor[_rotary_order(len(tensor), head_size)]
        target = f"{names[module]}.weight"
        if tensor.ndim == 2:
            writer.add_tensor(target, gguf.quantize(tensor, eight_bits), raw_dtype=eight_bits)
        else:
            writer.add_tensor(target, tensor)


def _rotary_order(rows: int, head_size: int) -> list[int]:
    """transformers rotates row n of a head with row n + half. llama.cpp rotates neighbours."""
    half = head_size // 2
    firsts = (head + n for head in range(0, rows, head_size) for n in range(half))
    return [row for first in firsts for row in (first, first + half)]
