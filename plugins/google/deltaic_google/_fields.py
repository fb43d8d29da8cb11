"""Writing JSON objects."""

from typing import Any

Json = dict[str, Any]


def present(**fields: Any) -> Json:
    """An object of the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
