"""Fits what earlier turns left in a history: opaque state, and the ids and names of calls."""

import hashlib
import re

from msgspec.structs import replace

from deltaic_capabilities import issuer

from ...._contract.messages import Message
from ...._contract.parts import (
    ANY_PROVIDER,
    Action,
    Call,
    CallResult,
    ClientAction,
    Part,
    Reasoning,
    Text,
)
from ...._planning.addressing import add_headers
from ...._plugin_api.defaults import merged
from ..history import holding, joined
from ..needs import Contents
from .base import Fitting
from .tools import FittedTools


def fit_state(fitting: Fitting, contents: Contents, tools: FittedTools) -> None:
    """Leave out state that another provider issued, and rewrite the ids that this one rejects."""
    if not (contents.calls or contents.issuers or contents.has_unsigned):
        return
    history = _History(fitting, tools)
    if history.takes(contents):
        has_reasoning = contents.has_reasoning
    else:
        _rewrite(fitting, history)
        has_reasoning = history.has_reasoning
    if has_reasoning and fitting.rules.bound_reasoning is not None:
        _unbind_reasoning(fitting)


def _rewrite(fitting: Fitting, history: "_History") -> None:
    messages = []
    for message in fitting.request.messages:
        if message.role in ("assistant", "tool"):
            message = holding(message, [*filter(None, map(history.fit, message.content))])
        if message.content:
            messages.append(message)
    if history.left_out:
        why = f"state goes back only to its issuer: {', '.join(history.left_out)}"
        fitting.note("state", "dropped", why)
        messages = joined(messages)
    fitting.set_messages(messages)


class _History:
    def __init__(self, fitting: Fitting, tools: FittedTools) -> None:
        protocol = fitting.turn.protocol
        self._issuers = (
            issuer(fitting.profile.provider, protocol.name),
            issuer(ANY_PROVIDER, protocol.name),
        )
        self._takes_id = re.compile(fitting.rules.call_ids or protocol.call_ids).fullmatch
        self._tools = tools
        self._used: set[str] = set()
        self._calls: dict[str, Action | None] = {}
        """The latest calls as they are sent, by their own ids. None marks one that is left out."""
        self.left_out: dict[str, None] = {}
        self.has_reasoning = False

    def takes(self, contents: Contents) -> bool:
        """Whether the history can go as it is, as an agent's nearly always can."""
        names = {call.name for call in contents.calls}
        return (
            not contents.has_unsigned
            and contents.issuers.issubset(self._issuers)
            and len(contents.call_ids) == len(contents.calls)
            and all(map(self._takes_id, contents.call_ids))
            and all(self._tools.name(name) == name for name in names)
            and names.isdisjoint(self._tools.keys)
        )

    def fit(self, part: Part) -> Part | None:
        if type(part) is Text and not part.state:
            return part
        if type(part) is CallResult:
            call = self._calls[part.call_id]
            if call is None or (call.id == part.call_id and call.name == part.name):
                return call and part
            return replace(part, call_id=call.id, name=call.name)
        state = part.state
        if state is None or state.issuer not in self._issuers:
            portable = isinstance(part, Call) or (isinstance(part, Text) and part.text)
            if state or not portable:
                what = "state" if portable else part.kind
                self.left_out[f"{what} from {state.issuer}" if state else f"unsigned {what}"] = None
            if not portable:
                if isinstance(part, ClientAction):
                    self._calls[part.id] = None
                return None
            part = replace(part, state=None) if state else part
        if isinstance(part, Action):
            sent = self._tools.call(part) if isinstance(part, Call) else part
            id_ = self._fit_id(part.id)
            sent = self._calls[part.id] = sent if id_ == part.id else replace(sent, id=id_)
            return sent
        self.has_reasoning = self.has_reasoning or type(part) is Reasoning
        return part

    def _fit_id(self, id_: str) -> str:
        """Return an id that the target takes. A hash is the same every turn, so caching works.

        Nine letters and digits suit every protocol.
        """
        if id_ in self._used or not self._takes_id(id_):
            seed = f"{len(self._used)}:{id_}".encode(errors="replace")
            id_ = hashlib.sha256(seed).hexdigest()[:9]
        self._used.add(id_)
        return id_


def _unbind_reasoning(fitting: Fitting) -> None:
    """Keep a changed system prompt, tool or message from making earlier reasoning an error.

    Only the provider can tell which reasoning is stale, so it is asked to drop that. Where it
    cannot be asked, the reasoning is left out.
    """
    turn, rule = fitting.turn, fitting.rules.bound_reasoning
    if rule and fitting.request.reasoning is not False:
        headers = dict(turn.headers)
        add_headers(headers, rule.get("headers", {}))
        options = merged(rule.get("options", {}), turn.options)
        fitting.turn = replace(turn, options=options, headers=headers)
        why = "the provider drops earlier reasoning if the prompt before it has changed"
        fitting.note("bound_reasoning", "native", why)
        return
    messages = map(_without_reasoning, fitting.request.messages)
    fitting.set_messages(joined([each for each in messages if each.content]))
    why = "earlier reasoning would be rejected if the prompt before it had changed"
    fitting.note("bound_reasoning", "dropped", why)


def _without_reasoning(message: Message) -> Message:
    return holding(message, [part for part in message.content if type(part) is not Reasoning])
