"""Install llama.cpp and Ollama, and make a small model that both can serve.

    python scripts/real/prepare.py FOLDER

It needs micromamba on the PATH, and about 2 GB. What FOLDER already holds is kept.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from convert import convert
from huggingface_hub import snapshot_download

SERVERS = {"llama-server": "llama.cpp=9222=cpu*", "ollama": "ollama=0.24.0=cpu*"}
"""Each program and its package. They are kept apart: Ollama crashes on llama.cpp's libggml."""
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
"""The smallest model of its family that makes a tool call."""


def install(package: str, prefix: Path) -> None:
    micromamba = shutil.which("micromamba") or sys.exit(
        "micromamba is not on the PATH. It installs llama.cpp and Ollama from conda-forge."
    )
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run([micromamba, "create", "-qy", "-p", prefix, *channel, package], check=True)


def make_model(path: Path) -> None:
    weights = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
    unfinished = path.with_suffix(".part")
    convert(Path(weights), unfinished)
    unfinished.replace(path)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for program, package in SERVERS.items():
        receipt = folder / program / "installed.txt"
        if not receipt.exists() or receipt.read_text() != package:
            shutil.rmtree(receipt.parent, ignore_errors=True)
            install(package, receipt.parent)
            receipt.write_text(package)
    if not (folder / "model.gguf").exists():
        make_model(folder / "model.gguf")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if len(sys.argv) == 2 else sys.exit(__doc__))
