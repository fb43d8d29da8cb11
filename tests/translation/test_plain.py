"""A history that is called plain goes past the gateway's checks, so none may have any to fail."""

from itertools import product

from deltaic import Call, CallResult, Image, Message, Reasoning, State, Text, UsageError
from deltaic.plugin import Extra, Request
from deltaic_translation import Rules, is_plain
from tests.translation.helpers import CHAT, SIGNER

STATE, EXTRA = State("anthropic/anthropic-messages", {"a": 1}), Extra(CHAT, {"a": 1})
STORED = Image(url="gs://bucket/secret.png")
PLAIN = [
    Text("Hi", cache=True),
    Call("a", "f", {}),
    CallResult("a", "1"),
    CallResult("a", (Text("1"),)),
]
OTHERS = [
    STORED,
    Text("Hi", state=STATE),
    Text("Hi", extra=EXTRA),
    Reasoning("Hm", state=STATE),
    Call("a", "f", {}, state=STATE),
    CallResult("a", (STORED,)),
    CallResult("a", (Text("1", state=STATE),)),
    CallResult("a", (Text("1", extra=EXTRA),)),
]


def passes_unchanged(message):
    try:
        checked = Rules().check_messages(Request(messages=(message,)))
    except UsageError:
        return False
    return SIGNER.restore(checked.messages) == (message,)


def test_whatever_a_check_would_refuse_or_change_is_not_plain():
    for role, part, extra in product(("user", "assistant", "tool"), PLAIN + OTHERS, (None, EXTRA)):
        message = Message(role, (part,), extra=extra)
        assert is_plain([message]) == (part in PLAIN and not extra), message
        assert passes_unchanged(message) or not is_plain([message]), message
