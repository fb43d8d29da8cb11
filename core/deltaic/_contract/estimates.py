"""Estimates of tokens, made without a tokenizer. They run on every request that a gateway takes.

Tokenizers give common words one token, and spend more on digits, signs and other scripts. So each
byte has a weight, and a long text is judged by a few stretches of it.
"""

import string
from collections.abc import Iterable
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from deltaic_capabilities import Profile

from .json import encode_json
from .parts import Call, CallResult, Media, Part, Reasoning, Text
from .request import Request

MESSAGE_TOKENS = 4
_BYTES_A_TOKEN = 4
_MEDIA_TOKENS = 1600
_MEDIA_BYTES_A_TOKEN = 50
_STRETCHES, _STRETCH = 8, 96
"""How many stretches of a long text are looked at, and the characters in each."""
_content_of, _shape_of = attrgetter("content"), attrgetter("name", "description", "parameters")

_HUNDREDTHS = {
    string.ascii_lowercase.encode(): 19,
    b" ": 15,
    string.ascii_uppercase.encode(): 50,
    string.digits.encode(): 70,
    # A character outside ASCII is weighed by its first byte, which tells the script.
    bytes(range(0x80, 0xC0)): 0,
    bytes(range(0xC0, 0xCE)): 100,  # Accents, which break a word in two.
    bytes(range(0xCE, 0xE3)): 40,  # Greek, Cyrillic, Arabic and the scripts of India.
    bytes(range(0xE3, 0xF0)): 80,  # Chinese, Japanese and Korean.
    bytes(range(0xF0, 0x100)): 200,  # Emoji.
}
_OF_A_SIGN = 60
_WEIGHTS = bytes(
    next((weight for kind, weight in _HUNDREDTHS.items() if byte in kind), _OF_A_SIGN)
    for byte in range(256)
)


def tokens_in(data: bytes) -> int:
    """Estimate the tokens in JSON, such as the schemas of tools."""
    return -(-len(data) // _BYTES_A_TOKEN)


def text_tokens(text: str) -> int:
    """Estimate the tokens in a text. The time that it takes does not grow with the text."""
    sample = text
    if len(text) > _STRETCHES * _STRETCH:
        step = len(text) // _STRETCHES
        sample = "".join([text[n * step : n * step + _STRETCH] for n in range(_STRETCHES)])
    weight = sum(sample.encode(errors="replace").translate(_WEIGHTS))
    return -(-weight * len(text) // (100 * len(sample) or 1))


def request_tokens(request: Request, profile: Profile | None = None) -> int:
    """Estimate everything that the model will read.

    With a `profile`, that includes the prompt which the model's provider is known to add.
    """
    text, total = _text_and_rest(request)
    if profile:
        total += profile.value("added_tokens") or 0
        total += (request.tools and profile.value("added_tool_tokens")) or 0
    return total + text_tokens(text) + MESSAGE_TOKENS * len(request.messages)


def most_tokens(request: Request) -> int:
    """Return an upper bound on the tokens in a request's text and tools: one for each byte."""
    text, rest = _text_and_rest(request)
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size + rest * _BYTES_A_TOKEN + MESSAGE_TOKENS * len(request.messages)


def part_tokens(parts: Iterable[Part]) -> int:
    """Estimate the tokens in the parts of a message or an answer."""
    text, rest = _split(parts, [])
    return rest + text_tokens(text)


def _text_and_rest(request: Request) -> tuple[str, int]:
    shapes: list[object] = list(map(_shape_of, request.tools))
    if request.schema:
        shapes.append(request.schema.json_schema)
    return _split(chain(request.system, *map(_content_of, request.messages)), shapes)


def _split(parts: Iterable[Part], values: list[object]) -> tuple[str, int]:
    """Return all the text of some parts, and the tokens of the rest of them and of JSON values."""
    texts, total = [], 0
    for part in parts:
        if type(part) is Text or type(part) is Reasoning:
            texts.append(part.text)
        elif type(part) is Call:
            values.append((part.name, part.arguments))
            total += 2 * MESSAGE_TOKENS
        elif type(part) is CallResult:
            content = part.content
            text, rest = (content, 0) if isinstance(content, str) else _split(content, [])
            texts.append(text)
            total += MESSAGE_TOKENS + rest
        elif isinstance(part, Media):
            size = 0 if part.kind == "image" else len(part.data or b"")
            total += max(_MEDIA_TOKENS, size // _MEDIA_BYTES_A_TOKEN)
        else:
            values.append(replace(part, state=None))
    return "".join(texts), total + (tokens_in(encode_json(values)) if values else 0)
