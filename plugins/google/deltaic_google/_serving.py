"""What both server halves need."""

from typing import cast, get_args

import msgspec

from deltaic import State, UsageError
from deltaic.plugin import Block, Effort, Json, echoed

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


def call_arguments(block: Block) -> Json | None:
    """A call's arguments, as the object that Google's JSON holds. None if they are not one."""
    try:
        return msgspec.json.decode(block.text or "{}", type=Json)
    except msgspec.DecodeError:
        return None
