"""The `describe` quirk: where a host says what its models can do, and how to read the answer.

[providers.acme.quirks.describe]
path = "models"
list = "data"
facts.context_tokens = "limits.context"
facts.tools = { field = "features", has = "function_calling" }
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

from deltaic import StreamError
from deltaic.plugin import malformed, provider_failure, suggest


class Reading(Struct, frozen=True, forbid_unknown_fields=True):
    """How to read one fact. A field that is absent or null says nothing."""

    field: str
    """Keys joined by dots."""
    has: str | None = None
    """The field is a list, and the fact is whether this is in it."""
    only_yes: bool = False
    """A no from the host proves nothing."""

    def read(self, entry: object) -> bool | int | str | None:
        value = _at(entry, self.field)
        if self.has is not None:
            value = self.has in value if isinstance(value, list) else None
        if value is False and not self.only_yes:
            return False
        return value if value and isinstance(value, int | str) else None


class Description(Struct, frozen=True, forbid_unknown_fields=True):
    path: Annotated[str, Meta(pattern=r"^(?!//)[^:]+$")]
    """What to get, relative to the base URL. `{model}` stands for the model's name."""
    facts: dict[str, str | Reading]
    """Each capability or limit. A string is a `Reading` with only a field."""
    list: str | None = None
    """The field that lists every model, if the reply is not about one."""
    id: str = "id"
    """The field that names a model in that list."""

    def read(self, reply: object, model: str) -> dict[str, bool | int | str]:
        entry = self._find(_at(reply, self.list), model) if self.list else reply
        values = {
            name: (Reading(how) if isinstance(how, str) else how).read(entry)
            for name, how in self.facts.items()
        }
        return {name: value for name, value in values.items() if value is not None}

    def _find(self, entries: object, model: str) -> object:
        if not isinstance(entries, list):
            raise StreamError(malformed(f"The host's reply has no list in `{self.list}`."))
        by_name = {str(_at(entry, self.id)): entry for entry in entries}
        if model not in by_name:
            message = f"The host does not list {model!r}.{suggest(model, by_name)}"
            raise StreamError(provider_failure(message, type="not_found"))
        return by_name[model]


def _at(value: Any, field: str) -> Any:
    for key in field.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
