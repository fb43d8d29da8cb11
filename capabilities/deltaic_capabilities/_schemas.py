"""What a JSON Schema asks of a provider's strict mode, and the schema cut to fit that mode."""

import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

from msgspec import Struct

Schema = dict[str, Any]

SHAPES = {
    "optional-properties": "an optional property",
    "open-objects": "an object with free keys",
    "recursion": "a recursive reference",
    "any-root": "a root that is not an object",
}
"""Forms that strict modes reject outright. `schema_keywords` lists those that one accepts."""

_MAPS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NESTED = {
    "items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then",
    "else", "contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties",
    "additionalItems",
}  # fmt: skip
_BASIC = {"type", "properties", "required", "items", "additionalProperties", "$defs", "definitions"}
_STRUCTURAL = {"$ref", "$dynamicRef", "anyOf", "allOf", "prefixItems", "patternProperties"}
_CONSTRAINTS = (_STRUCTURAL | _NESTED | _MAPS) - _BASIC | {
    "enum", "const", "format", "pattern", "minLength", "maxLength", "minimum", "maximum",
    "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems", "uniqueItems",
    "minContains", "maxContains", "minProperties", "maxProperties", "dependentRequired",
    "dependencies",
}  # fmt: skip
_KEPT_NOTES = {"title", "description"}
_TYPING = {"type", "properties", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}
# These test a value and do not describe it, so narrowing what is inside would change their sense.
_TESTS = {"not", "if", "then", "else", "contains", "dependentSchemas"}


class Feature(Struct, frozen=True):
    """A keyword or a shape, and the place where a schema uses it."""

    name: str
    path: str
    value: str | None = None

    @property
    def structural(self) -> bool:
        """Whether the schema would lose its form without it, so that it cannot be left out."""
        return self.name in SHAPES or self.name in _STRUCTURAL

    def within(self, keywords: Collection[str]) -> bool:
        return (
            self.name in keywords
            or f"{self.name}={self.value}" in keywords
            or (self.name == "const" and "enum" in keywords)
        )

    def __str__(self) -> str:
        return f"{SHAPES.get(self.name) or f'`{self.name}`'} at {self.path}"


def features(schema: Schema) -> tuple[Feature, ...]:
    """Everything in a schema that some strict mode cannot enforce."""
    schema = rooted(schema)
    found = []
    references: dict[str, set[str]] = {}
    for path, node in _walk(schema, "#"):
        found += [_feature(key, node[key], path) for key in node if key in _CONSTRAINTS]
        required = set(node["required"]) if isinstance(node.get("required"), list) else set()
        found += [
            Feature("optional-properties", f"{path}/properties/{name}")
            for name in node.get("properties", ())
            if name not in required
        ]
        found += [Feature("open-objects", place) for place in _open_places(node, path)]
        if isinstance(target := node.get("$ref"), str):
            references.setdefault(_definition(path), set()).add(_definition(target))
    if cycle := _cycle(references):
        found.append(Feature("recursion", cycle))
    if not _is_object(schema):
        found.append(Feature("any-root", "#"))
    return tuple(found)


def rooted(schema: Schema) -> Schema:
    """The schema with a reference at its root written out, as for a recursive Pydantic model."""
    steps = str(schema.get("$ref")).split("/")
    if len(steps) != 3 or steps[0] != "#" or not isinstance(schema.get(steps[1]), dict):
        return schema
    rest = {key: value for key, value in schema.items() if key != "$ref"}
    target = schema[steps[1]].get(steps[2])
    constrained = rest.keys() & (_BASIC | _CONSTRAINTS) - {"$defs", "definitions"}
    return target | rest if isinstance(target, dict) and not constrained else schema


def fit(schema: Schema, keywords: Collection[str]) -> Schema:
    """The schema as a strict mode takes it.

    Objects are closed, where that only narrows them. A keyword that the mode lacks moves into the
    description, where the model still reads it; the answer is checked against the original.
    """
    schema = rooted(schema)
    return _fit(schema, keywords, not any(_shares_keys(node) for _, node in _walk(schema, "#")))


def _fit(schema: Schema, keywords: Collection[str], close: bool) -> Schema:
    def children(key: str) -> Any:
        closing = close and key not in _TESTS
        return _map_children(key, schema[key], lambda child: _fit(child, keywords, closing))

    fitted: Schema = {}
    moved = {}
    for key, value in schema.items():
        if key in _BASIC or key in _KEPT_NOTES or _feature(key, value, "").within(keywords):
            if key == "const" and key not in keywords and "enum" in keywords:
                fitted["enum"] = [value]
            else:
                fitted.setdefault(key, children(key))
        elif key == "oneOf" and "anyOf" in keywords and "anyOf" not in schema:
            fitted["anyOf"] = children(key)
        elif key in _CONSTRAINTS or key == "default":
            moved[key] = value
    if close and "properties" in fitted:
        fitted.setdefault("additionalProperties", False)
    if moved:
        fitted["description"] = f"{fitted.get('description', '')} {json.dumps(moved)}".strip()
    if "$ref" in fitted and len(fitted) > 1 and "anyOf" in keywords and "anyOf" not in fitted:
        # OpenAI rejects anything beside a reference, even a description.
        fitted["anyOf"] = [{"$ref": fitted.pop("$ref")}]
    return fitted


def _open_places(node: Schema, path: str) -> Iterator[str]:
    """Where a node admits an object with keys that it does not name, and cannot be closed."""
    free_keys = node.get("additionalProperties", "properties" not in node) is not False
    if (_is_object(node) and free_keys) or _shares_keys(node):
        yield path
    members = {f"properties/{name}": child for name, child in node.get("properties", {}).items()}
    if node.get("type") == "array" and "prefixItems" not in node:
        members["items"] = node.get("items", True)
    for place, child in members.items():
        if child is True or (isinstance(child, dict) and _TYPING.isdisjoint(child)):
            yield f"{path}/{place}"


def _shares_keys(node: Schema) -> bool:
    """Whether one object's keys are named in several places, so that closing any shuts out some."""

    def naming(*keys: str) -> int:
        values = (node[key] for key in keys if key in node)
        branches = [b for each in values for b in (each if isinstance(each, list) else [each])]
        return sum(isinstance(b, dict) and ("properties" in b or "$ref" in b) for b in branches)

    if "properties" not in node:
        return naming("allOf") > 1
    required = node["required"] if isinstance(node.get("required"), list) else ()
    unnamed = any(name not in node["properties"] for name in required)
    return unnamed or "$ref" in node or naming("allOf", "anyOf", "oneOf", "then", "else") > 0


def _feature(key: str, value: object, path: str) -> Feature:
    return Feature(key, path, str(value) if isinstance(value, str | int) else None)


def _is_object(node: Schema) -> bool:
    kind = node.get("type")
    return "properties" in node or kind == "object" or (isinstance(kind, list) and "object" in kind)


def _walk(node: object, path: str) -> Iterator[tuple[str, Schema]]:
    if isinstance(node, list):
        for position, child in enumerate(node):
            yield from _walk(child, f"{path}/{position}")
    elif isinstance(node, dict):
        yield path, node
        for key, value in node.items():
            if key in _NESTED:
                yield from _walk(value, f"{path}/{key}")
            elif key in _MAPS and isinstance(value, dict):
                for name, child in value.items():
                    yield from _walk(child, f"{path}/{key}/{name}")


def _map_children(key: str, value: Any, change: Callable[[Schema], Schema]) -> Any:
    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    if key in _MAPS and isinstance(value, dict):
        return {name: changed(child) for name, child in value.items()}
    if key in _NESTED:
        return [changed(child) for child in value] if isinstance(value, list) else changed(value)
    return value


def _definition(path: str) -> str:
    """The named definition that holds a path, or the root."""
    steps = path.split("/")
    return "/".join(steps[:3]) if steps[1:2] in (["$defs"], ["definitions"]) else "#"


def _cycle(references: dict[str, set[str]]) -> str | None:
    from graphlib import CycleError, TopologicalSorter

    try:
        TopologicalSorter(references).prepare()
    except CycleError as error:
        return str(error.args[1][0])
    return None
