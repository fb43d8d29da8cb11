"""Translates tools' names and schemas into forms that the provider takes."""

import hashlib
import re
from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from deltaic_capabilities import fit, map_nodes, nodes, with_named_references

from ...._contract.parts import Call
from ...._contract.request import TOOL_MODES
from ...._decoding.restoring import KeyChanges, RestoreCalls
from ...._planning.quirks import FittingRules
from ..tool_schemas import Schema, ToolSchema, with_array_items, with_object_root
from ..toolset import Toolset
from .base import Fitting

_LONGEST = 64
_MOST_NAMED = 8


class FittedTools:
    """A set of tools under one provider's rules, with tables to translate them both ways."""

    def __init__(
        self,
        toolset: Toolset,
        rules: FittingRules,
        keywords: Collection[str] | None,
        reserved: Collection[str],
    ) -> None:
        self._rules, self._takes_name = rules, re.compile(rules.tool_names).fullmatch
        self.names: dict[str, str] = {}
        """The name that is sent, for each tool that is renamed."""
        self.parameters: dict[str, Schema] = {}
        """The schema that is sent, for each tool whose own is not."""
        self.keys: dict[str, dict[str, str]] = {}
        """The keys that are sent, for each tool that has any renamed."""
        self.changes: dict[str, KeyChanges] = {}
        self._taken = {*toolset.schemas, *reserved}
        for name, schema in toolset.schemas.items():
            if name in reserved or not self._takes_name(name):
                self.names[name] = _marked(name) if name in reserved else self.name(name)
                self._taken.add(self.names[name])
            self._fit_schema(name, schema, keywords if name in toolset.strict else None)
        self.originals = {sent: name for name, sent in self.names.items()}
        self.notes = [
            (need, f"{what}: {_listed(names)}")
            for need, what, names in (
                ("tool_names", "these are sent under other names, and named back", self.names),
                ("property_names", "these have keys renamed, and named back", self.keys),
                ("tool_schemas", "these are sent in a form that is taken", self.parameters),
            )
            if names
        ]

    def name(self, name: str) -> str:
        """The name to send for a tool, whether it is offered now or was only called earlier."""
        if name in self.names or self._takes_name(name):
            return self.names.get(name, name)
        plain = _plain(name)
        return plain if len(plain) <= _LONGEST and plain not in self._taken else _marked(name)

    def call(self, call: Call) -> Call:
        """An earlier call as the model made it."""
        if keys := self.keys.get(call.name):
            call = replace(call, arguments=_with_keys(call.arguments, keys))
        name = self.name(call.name)
        return call if name == call.name else replace(call, name=name)

    def _fit_schema(self, name: str, given: ToolSchema, keywords: Collection[str] | None) -> None:
        rules = self._rules
        schema = with_object_root(given.schema, keep_unions=rules.takes_root_unions)
        if not rules.takes_bare_arrays:
            schema = with_array_items(schema)
        if keys := _unfit_keys(schema, rules.property_names):
            schema = map_nodes(with_named_references(schema), lambda node: _renamed(node, keys))
            self.keys[name] = keys
        optional: frozenset[str] = frozenset()
        if keywords is not None:
            form = fit(schema, keywords)
            schema, optional = form.schema, form.optional
        if given.changed or schema != given.schema:
            self.parameters[name] = schema
        if keys or optional:
            originals = {sent: key for key, sent in keys.items()}
            self.changes[self.name(name)] = KeyChanges(originals, optional)


def fit_tools(fitting: Fitting, toolset: Toolset) -> FittedTools:
    """Fit the request's tools and its choice among them, and have the answer translated back."""
    request, rules = fitting.request, fitting.rules
    keywords = fitting.profile.value("schema_keywords") if toolset.strict else None
    reserved = ("web_search",) if request.web_search else ()  # A hosted tool goes by this name.
    key = (
        reserved,
        rules.tool_names,
        rules.property_names,
        rules.takes_root_unions,
        rules.takes_bare_arrays,
        keywords,
    )
    if key not in toolset.fitted:
        toolset.fitted[key] = FittedTools(toolset, rules, keywords, reserved)
    fitted: FittedTools = toolset.fitted[key]
    names, parameters = fitted.names, fitted.parameters
    if names or parameters:
        tools = [
            replace(
                tool,
                name=names.get(tool.name, tool.name),
                parameters=parameters.get(tool.name, tool.parameters),
            )
            if tool.name in names or tool.name in parameters
            else tool
            for tool in request.tools
        ]
        fitting.set(tools=tuple(tools))
        for need, why in fitted.notes:
            fitting.note(need, "translated", why)
    if names or fitted.changes:
        fitting.translators.append(RestoreCalls(fitted.originals, fitted.changes))
    if request.tool_choice or request.parallel_tools is not None or fitting.must_call:
        _fit_choice(fitting, names)
    return fitted


def _fit_choice(fitting: Fitting, names: dict[str, str]) -> None:
    request, choice = fitting.request, fitting.request.tool_choice
    hosted = request.web_search or request.provider_tools or fitting.turn.options.get("tools")
    if not (request.tools or hosted):
        dropped = fitting.turn.plan.strategy("tools") in (None, "dropped")
        if choice not in (None, "auto", "none") and not dropped:
            fitting.must_call = choice  # A plugin's strategy offers the tools in another way.
        if choice or request.parallel_tools is not None:
            fitting.set(tool_choice=None, parallel_tools=None)
    elif choice in names and choice not in TOOL_MODES:
        fitting.set(tool_choice=names[choice])
    if forced := fitting.must_call:
        which = "one of the tools" if forced == "required" else f"`{names.get(forced, forced)}`"
        fitting.instruct(f"You must call {which} in this turn. Do not answer without calling it.")


def _plain(name: str) -> str:
    """Letters, digits and underscores, not led by a digit, suit every provider."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return f"_{plain}" if plain[:1].isdigit() else plain


def _marked(name: str) -> str:
    """Return a plain name with a hash in it, which is unique and is the same every turn."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{_plain(name)[: _LONGEST - 7]}_{digest}"


def _unfit_keys(schema: Schema, pattern: str | None) -> dict[str, str]:
    if pattern is None:
        return {}
    keys = (key for _, node in nodes(schema) for key in node.get("properties", ()))
    return {key: _marked(key) for key in keys if not re.fullmatch(pattern, key)}


def _renamed(node: Schema, keys: dict[str, str]) -> Schema:
    for keyword in ("properties", "dependentRequired", "dependentSchemas"):
        if keyword in node:
            node[keyword] = {keys.get(key, key): value for key, value in node[keyword].items()}
    if "required" in node:
        node["required"] = [keys.get(key, key) for key in node["required"]]
    return node


def _with_keys(value: Any, keys: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {keys.get(key, key): _with_keys(child, keys) for key, child in value.items()}
    return [_with_keys(child, keys) for child in value] if isinstance(value, list) else value


def _listed(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(list(names)[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
