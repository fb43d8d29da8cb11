"""Turns the caller's functions and classes into tools and schemas."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec.structs import replace

from deltaic_capabilities import UsageError

from .._contract.request import Schema, Tool

ToolLike = Tool | Callable[..., Any] | Mapping[str, Any]


def tool(source: ToolLike, /, **changes: Any) -> Tool:
    """Make a `Tool` of a typed function, a Pydantic model or a dict, and set any of its fields.

    A function's docstring describes the tool and its arguments, and the function is its handler.
    """
    if isinstance(source, Tool):
        made = source
    elif isinstance(source, Mapping):
        try:
            fields = {k: v for k, v in source.get("function", source).items() if k != "type"}
            made = Tool(**fields)
        except (TypeError, AttributeError) as error:
            raise UsageError(f"A tool's dict is not usable: {error}") from None
    elif callable(source):
        made = _from_callable(source)
    else:
        raise UsageError(f"A tool must be a function, a Tool or a model, not {source!r:.80}.")
    return replace(made, **changes) if changes else made


def read_schema(source: Any) -> tuple[Schema, Callable[[bytes], Any] | None]:
    """The schema for an answer, and the function that makes the caller's class of the answer."""
    if isinstance(source, Schema):
        return source, None
    return (Schema(source), None) if isinstance(source, dict) else _from_class(source)


@lru_cache(maxsize=512)
def _from_class(source: Any) -> tuple[Schema, Callable[[bytes], Any]]:
    adapter, schema = _describe(source)
    name = re.sub(r"[^\w-]", "_", getattr(source, "__name__", "answer"), flags=re.ASCII)[:64]
    return Schema(schema, name), adapter.validate_json


@lru_cache(maxsize=512)
def _from_callable(source: Callable[..., Any]) -> Tool:
    import docstring_parser

    name = getattr(source, "__name__", "")
    adapter, schema = _describe(source)
    if isinstance(source, type):
        return Tool(name, schema.pop("description", ""), schema)
    if schema.get("type") != "object":
        raise UsageError(f"Every parameter of the tool {name!r} must be usable as a keyword.")
    docs = docstring_parser.parse(inspect.getdoc(source) or "")
    for parameter in docs.params:
        if parameter.description and parameter.arg_name in schema["properties"]:
            schema["properties"][parameter.arg_name].setdefault(
                "description", parameter.description
            )
    return Tool(name, (docs.description or "").strip(), schema, _Handler(source, adapter))


class _Handler:
    """Calls a function with JSON arguments made into the types that it declares."""

    def __init__(self, function: Callable[..., Any], adapter: Any) -> None:
        self.__wrapped__, self._validate = function, adapter.validate_json

    def __call__(self, /, **arguments: Any) -> Any:
        return self._validate(msgspec.json.encode(arguments))


def is_async(handler: Callable[..., Any]) -> bool:
    target = inspect.unwrap(handler.func if isinstance(handler, partial) else handler)
    return inspect.iscoroutinefunction(target)


def _describe(source: Any) -> tuple[Any, dict[str, Any]]:
    import pydantic

    try:
        if isinstance(source, str):
            raise TypeError("it is text; parse it first")
        adapter: Any = pydantic.TypeAdapter(source)
        return adapter, adapter.json_schema()
    except (pydantic.PydanticUserError, TypeError, NameError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"No JSON Schema can be made of {source!r:.80}: {cause}") from None
