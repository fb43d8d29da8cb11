"""What both server halves need."""

from collections.abc import Iterable
from typing import Any, cast, get_args

import msgspec

from deltaic import State, UsageError
from deltaic.plugin import Block, Effort, echoed

from ._fields import Json
from ._media import from_base64, to_base64
from ._reasoning import STAND_IN, STAND_IN_BASE64


def signed(signature: str | None) -> State | None:
    """The state for a signature that a client sent back."""
    if not signature or signature in (STAND_IN, STAND_IN_BASE64):
        return None
    # google-genai decodes a signature, and sends it back in the URL-safe alphabet.
    return echoed(to_base64(from_base64(signature)))


def effort(level: str) -> Effort:
    if level.lower() not in get_args(Effort):
        raise UsageError(f"There is no thinking level {level!r:.40}.")
    return cast(Effort, level.lower())


def read_tool_choice(mode: str | None, names: list[str]) -> str | None:
    match mode and mode.lower():
        case None | "" | "mode_unspecified" | "validated":
            return None
        case "any":
            return names[0] if len(names) == 1 else "required"
        case "auto" | "none" as same:
            return same
    raise UsageError(f"There is no function calling mode {mode!r:.40}.")


def beyond(fields: dict[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The fields that are not among the known ones."""
    return {name: value for name, value in fields.items() if name not in known}


def call_arguments(block: Block) -> Json | None:
    """A call's arguments as the object that Google's JSON holds, or None if they are not one."""
    try:
        return msgspec.json.decode(block.text or "{}", type=Json)
    except msgspec.DecodeError:
        return None
