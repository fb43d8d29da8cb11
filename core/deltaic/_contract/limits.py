"""The bounds past which a stream ends in an error."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0)]
MIB = 1024 * 1024


class Limits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each is a setting under `[limits]`."""

    frame_bytes: Count = 64 * MIB
    argument_bytes: Count = 16 * MIB
    response_bytes: Count = 256 * MIB
    parts: Count = 65_536
    json_depth: Count = 128
    connect_seconds: Seconds = 10
    first_content_seconds: Seconds = 600
    idle_seconds: Seconds = 300
    retry_delay_seconds: Seconds = 60
    """A provider that asks for a longer wait is not retried."""
    pauses: Annotated[int, Meta(ge=0)] = 8
    """How many follow-up requests a paused turn may make."""
    connections: Count = 10_000
