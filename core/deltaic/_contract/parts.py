"""The parts of which messages and responses are made."""

import base64
import os
import re
from typing import Any, ClassVar, Literal, Self, get_args

from msgspec import Struct

from deltaic_capabilities import UsageError

Cache = bool | Literal["5m", "1h"]
"""A cache marker: the prompt up to here may be cached, for the provider's default time or this."""


class State(Struct, frozen=True):
    """Opaque data, such as a signature, that goes back unchanged to its issuer and nobody else."""

    issuer: str
    data: dict[str, Any]

    def __repr__(self) -> str:
        return f"State(issuer={self.issuer!r})"


class BasePart(Struct, frozen=True, kw_only=True, tag_field="kind", omit_defaults=True,
               repr_omit_defaults=True, forbid_unknown_fields=True):  # fmt: skip
    kind: ClassVar[str]
    state: State | None = None
    cache: Cache = False


class Text(BasePart, frozen=True, tag="text"):
    """Text for a person, a refusal, or the JSON that answers a schema."""

    text: str
    channel: Literal["text", "refusal", "structured"] = "text"


class Reasoning(BasePart, frozen=True, tag="reasoning"):
    """What the model thought, as far as the provider shows it."""

    text: str


class Media(BasePart, frozen=True, kw_only=True):
    """Bytes, or a URL that the provider fetches. deltaic downloads only when asked to save."""

    data: bytes | None = None
    url: str | None = None
    media_type: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.url is None):
            raise UsageError(f"{type(self).__name__} takes exactly one of `data` and `url`.")
        if self.url is None and not self.media_type:
            raise UsageError(f"{type(self).__name__} needs a `media_type` beside its `data`.")

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> Self:
        """Read a file. Its media type comes from its name, unless one is given."""
        import mimetypes

        with open(path, "rb") as file:
            media_type = media_type or mimetypes.guess_type(path)[0]
            return cls(data=file.read(), media_type=media_type, name=os.path.basename(path))

    @classmethod
    def from_url(cls, url: str, media_type: str | None = None) -> Self:
        """Refer to a URL. A base64 `data:` URL is decoded, and no other is opened."""
        if not url.startswith("data:"):
            return cls(url=url, media_type=media_type)
        header, _, payload = url[5:].partition(";base64,")
        try:
            data = base64.b64decode(payload)
        except ValueError:
            data = b""
        if not data:
            raise UsageError("A data: URL must hold a media type and base64 data.")
        return cls(data=data, media_type=header or media_type)

    def as_url(self) -> str:
        """The URL, or the bytes as a `data:` URL."""
        return (
            self.url
            or f"data:{self.media_type};base64,{base64.b64encode(self.data or b'').decode()}"
        )

    def __repr__(self) -> str:
        source = f"url={self.url!r}" if self.data is None else f"{len(self.data)} bytes"
        return f"{type(self).__name__}({source}, media_type={self.media_type!r})"


class Image(Media, frozen=True, tag="image"):
    """A picture."""


class Document(Media, frozen=True, tag="document"):
    """A PDF."""


class Audio(Media, frozen=True, tag="audio"):
    """A sound."""


class Video(Media, frozen=True, tag="video"):
    """A video."""


class Call(BasePart, frozen=True, tag="call"):
    """A committed call to one of the caller's tools: whole, declared and true to its schema."""

    id: str
    name: str
    arguments: dict[str, Any]


class InvalidCall(BasePart, frozen=True, tag="invalid_call"):
    """A call that must not be run. `text` is its arguments as they arrived."""

    id: str
    name: str
    text: str
    reason: str

    def as_call(self) -> Call:
        """The call in a form that every protocol accepts, to send back for correction."""
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:64] or "unnamed"
        return Call(self.id, name, {}, state=self.state)


class CallResult(BasePart, frozen=True, tag="call_result"):
    """What a call returned. `name` is filled in from the call before a request is built."""

    call_id: str
    content: str | tuple[Text | Image | Document, ...] = ""
    is_error: bool = False
    name: str | None = None
    awaiting_approval: bool = False

    @property
    def parts(self) -> tuple[Text | Image | Document, ...]:
        return (Text(self.content),) if isinstance(self.content, str) else tuple(self.content)

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if isinstance(part, Text))


class HostedTool(BasePart, frozen=True, tag="hosted_tool"):
    """A tool that the provider ran, such as a web search, or that tool's output."""

    name: str
    id: str | None = None
    input: Any = None
    output: Any = None


class ClientAction(BasePart, frozen=True, tag="client_action"):
    """A call for the caller to carry out that is not a JSON function: a shell command, a patch."""

    id: str
    name: str
    input: Any = None


class Extension(BasePart, frozen=True, tag="extension"):
    """Something that only one provider has."""

    name: str
    data: Any = None


Action = Call | ClientAction
"""What the caller must answer with a result."""

Part = (
    Text | Reasoning | Image | Document | Audio | Video
    | Call | InvalidCall | CallResult | HostedTool | ClientAction | Extension
)  # fmt: skip

for _part in get_args(Part):
    _part.kind = _part.__struct_config__.tag


def media_class(media_type: str | None) -> type[Image | Audio | Video | Document]:
    """The kind of part that holds a media type."""
    classes: dict[str, type[Image | Audio | Video]] = {
        "image": Image,
        "audio": Audio,
        "video": Video,
    }
    return classes.get((media_type or "").partition("/")[0], Document)
