"""Reads a call's arguments into a `ChatCall`, and rejects bad ones before anything is sent."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal

from msgspec import Struct
from msgspec.structs import replace

from deltaic_capabilities import Policy, Step, UsageError, suggest

from ..._config.forms import read_messages, split_tools
from ..._contract.messages import Messages
from ..._contract.parts import Text
from ..._contract.request import TOOL_MODES, Effort, Request, RequestOptions, Schema, Tool
from ..._contract.response import T
from ..._contract.sources import ProviderTool, WebSearch
from ..._decoding.validation import Expected, validator_for
from ..._planning.call import CallOptions, Choices, ValidatedCall, given_options, read_options
from .history import tidy
from .needs import Contents, needs_of
from .tools import ToolLike, read_schema, tool
from .toolset import Toolset, toolset_of

if TYPE_CHECKING:
    from typing_extensions import TypeForm

_REQUEST_OPTIONS = frozenset(RequestOptions.__struct_fields__)


class Options(CallOptions, Generic[T], total=False):
    """The keyword arguments of `complete`, `stream`, `run`, `plan` and `count`.

    An option that you leave out, or set to None, is not sent. If a model does not take a tuning
    option such as `temperature`, it gets the nearest value that it does take, or none, and you get
    a warning.

    Example:
        ```py
        client.complete(model, text, system="Be brief.", schema=Invoice, timeout=30)
        ```
    """

    system: str | Text | Sequence[str | Text] | None
    """The system prompt."""
    tools: Iterable[ToolLike | WebSearch | ProviderTool] | None
    """The tools that the model may call: functions, `Tool`s, Pydantic models or dicts."""
    tool_choice: str | None
    """`auto`, `none`, `required`, or the name of the tool that the model must call."""
    parallel_tools: bool | None
    """Whether the model may make several calls in a turn. With False, only one commits."""
    check_arguments: bool
    """With False, a call whose JSON is whole commits even if it breaks the tool's schema."""
    schema: "TypeForm[T] | dict[str, Any] | Schema | None"
    """The type or JSON Schema of the answer, which is checked and given as `response.parsed`."""
    repairs: int | None
    """How many times to show the model why its answer is invalid, and ask again."""
    overflow: Literal["trim", "summarize"] | None
    """How to shorten a history that outgrows the context window. By default nothing is cut."""
    strict: bool
    """Refuse unless the provider is known to enforce `schema` and the tools' schemas."""
    json_mode: bool
    """Have the model answer in JSON, with no schema, and check that it did."""
    reasoning: bool | Effort | Literal["none"] | int | None
    """True or False, an effort from `minimal` to `max`, or a budget in tokens."""
    max_tokens: int | None
    """The most tokens that the model may write. An answer that reaches it ends with `length`."""
    temperature: float | None
    """How random the answer is. At 0 the model takes the likeliest token."""
    top_p: float | None
    """Sample only from the likeliest tokens whose probabilities add up to this."""
    top_k: int | None
    """Sample only from this many of the likeliest tokens."""
    presence_penalty: float | None
    """Make a token less likely once it has appeared."""
    frequency_penalty: float | None
    """Make a token less likely the more often it has appeared."""
    seed: int | None
    """The random seed. Providers do not promise that it makes an answer repeat exactly."""
    stop: str | Sequence[str] | None
    """The answer ends before the first of these texts."""
    logprobs: bool | int | None
    """True asks for each token's log probability. A number also asks for so many alternatives."""
    metadata: Mapping[str, str] | None
    """Labels for the provider to keep with the request, where it takes them."""


class _Checks(Struct, kw_only=True):
    """The options that say how the answer is checked."""

    check_arguments: bool = True
    strict: bool = False


class ChatCall(ValidatedCall[Request], frozen=True, kw_only=True):
    """A chat call whose arguments have been checked."""

    expected: Expected
    contents: Contents
    toolset: Toolset
    repairs: tuple[Step, ...]
    """What was wrong with the history or the tools, and has been mended."""


def validate_call(model: str, messages: Messages | Request, options: Mapping[str, Any]) -> ChatCall:
    given = _given(options)
    choices, checks = read_options(given, Choices), read_options(given, _Checks)
    fields = {}
    if names := _REQUEST_OPTIONS.intersection(given):
        plain = read_options(given, RequestOptions)
        fields = {name: getattr(plain, name) for name in names}
    if isinstance(messages, Request):
        base = messages
    else:
        base = Request(messages=tuple(read_messages(messages)))
    functions: Iterable[ToolLike] = base.tools
    if "tools" in given:
        functions, fields["web_search"], fields["provider_tools"] = split_tools(given["tools"])
    tools = tuple(map(tool, functions))
    if checks.strict:
        tools = tuple(replace(each, strict=True) for each in tools)
    schema, convert = read_schema(given["schema"]) if "schema" in given else (base.schema, None)
    system = given.get("system", base.system)
    request = replace(base, system=system, tools=tools, schema=schema, **fields)
    # A `Request` may have been read from a wire format, whose hosted tools travel beside it.
    offered = tools or request.web_search or request.provider_tools or choices.provider_options
    if fields.get("tool_choice") == "required" and not offered:
        raise UsageError("tool_choice='required' needs at least one tool.")
    expected = Expected(check_arguments=checks.check_arguments, convert=convert)
    return _call(model, request, choices, choices.policy(strict=checks.strict), expected)


def revalidate(call: ChatCall, model: str, request: Request) -> ChatCall:
    """Validate a changed request under the options of the call that it came from."""
    if not isinstance(request, Request):
        raise UsageError(f"The request must be a Request, not {type(request).__name__}.")
    expected = call.expected
    if request.schema != call.request.schema:
        expected = replace(expected, convert=None)
    return _call(model, request, call.choices, call.policy, expected)


def _call(
    model: str, request: Request, choices: Choices, policy: Policy, expected: Expected
) -> ChatCall:
    repair = policy.on_missing != "refuse"
    history = tidy(request.system, request.messages, repair=repair)
    request = replace(request, messages=history.messages, system=history.system)
    toolset = toolset_of(request.tools)
    if toolset.repairs and not repair:
        raise UsageError(f"{toolset.repairs[0].why}. on_missing='refuse' does not allow that.")
    _check_choice(request, toolset)
    answer = None
    if request.schema:  # A class checks its own formats, less strictly than JSON Schema.
        schema = request.schema.json_schema
        answer = validator_for(schema, "`schema`", check_formats=not expected.convert)
    contents = Contents(request)
    expected = replace(
        expected,
        tools={} if request.tool_choice == "none" else toolset.validators,
        json_mode=request.json_mode and not answer,
        one_call=request.parallel_tools is False,
        taken_ids=contents.call_ids,
        answer=answer,
    )
    return ChatCall(
        model=model,
        request=request,
        needs=needs_of(request, contents, toolset, answer),
        policy=policy,
        expected=expected,
        choices=choices,
        contents=contents,
        toolset=toolset,
        repairs=history.repairs + toolset.repairs,
    )


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, with shorthands spelled out."""
    given = given_options(options, Options.__annotations__)
    if isinstance(given.get("stop"), str):
        given["stop"] = (given["stop"],)
    if "tool_choice" in given:
        match given["tool_choice"]:
            case {"function": {"name": str(name)}} | {"name": str(name)} | Tool(name):
                given["tool_choice"] = name
            case {"type": "any"}:
                given["tool_choice"] = "required"
            case {"type": "auto" | "none" as mode}:
                given["tool_choice"] = mode
    if given.get("reasoning") == "none":
        given["reasoning"] = False
    if given.get("logprobs") is False:
        del given["logprobs"]
    elif given.get("logprobs") is True:
        given["logprobs"] = 0
    tools = given.get("tools")
    if tools is not None and (isinstance(tools, Mapping) or not isinstance(tools, Iterable)):
        raise UsageError("`tools` must be a list of tools.")
    return given


def _check_choice(request: Request, toolset: Toolset) -> None:
    choice = request.tool_choice
    if choice is None or choice in TOOL_MODES or choice in toolset.schemas:
        return
    hosted = [str(each.definition.get("name", each.type)) for each in request.provider_tools]
    if choice not in hosted:
        raise UsageError(
            f"tool_choice is {choice!r}, which is not auto, none, required or a tool's name."
            + suggest(choice, [*TOOL_MODES, *toolset.schemas, *hosted])
        )
