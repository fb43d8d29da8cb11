"""The official SDKs read real recordings of every protocol through every compatible API."""

import json
from collections import Counter

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

import deltaic
from deltaic.plugin import load_protocol
from deltaic.testing import Answer, Simulator
from deltaic_gateway.streaming.relay import BROKE
from tests.clients.settings import write_settings
from tests.gateway.helpers import SDK_ERRORS, in_thread
from tests.kit.helpers import PROTOCOLS
from tests.support import SHARED, needs_corpus

pytestmark = [needs_corpus, pytest.mark.filterwarnings("ignore::deltaic.DeltaicWarning")]

HI = [{"role": "user", "content": "Hi"}]
ANY_OBJECT = {"type": "object"}


def read_chat(sdk, model, names):
    tools = [{"type": "function", "function": {"name": n, "parameters": ANY_OBJECT}} for n in names]
    state = ChatCompletionStreamState()
    for chunk in sdk.chat.completions.create(model=model, messages=HI, tools=tools, stream=True):
        state.handle_chunk(chunk)
    choice = state.current_completion_snapshot.choices[0]
    assert choice.finish_reason
    calls = [call.function for call in choice.message.tool_calls or ()]
    text = (choice.message.content or "") + (choice.message.refusal or "")
    return text, [(call.name, json.loads(call.arguments)) for call in calls]


def read_responses(sdk, model, names):
    tools = [{"type": "function", "name": n, "parameters": ANY_OBJECT} for n in names]
    with sdk.responses.stream(model=model, input=HI, tools=tools) as stream:
        *events, last = stream
    assert last.type in ("response.completed", "response.incomplete")
    shown = ("response.output_text.delta", "response.refusal.delta")
    text = "".join(event.delta for event in events if event.type in shown)
    parts = [p for item in last.response.output if item.type == "message" for p in item.content]
    assert text == "".join(p.refusal if p.type == "refusal" else p.text for p in parts)
    calls = [item for item in last.response.output if item.type == "function_call"]
    return text, [(call.name, json.loads(call.arguments)) for call in calls]


def read_messages(sdk, model, names):
    tools = [{"name": name, "input_schema": ANY_OBJECT} for name in names]
    with sdk.messages.stream(model=model, messages=HI, tools=tools, max_tokens=100) as stream:
        reply = stream.get_final_message()
    assert reply.stop_reason
    text = "".join(block.text for block in reply.content if block.type == "text")
    return text, [(each.name, each.input) for each in reply.content if each.type == "tool_use"]


def why_it_cannot_pass(ending, native_kinds):
    """The cause for which an answer must end in the API's error, if there is one."""
    response = ending.response
    if isinstance(ending, deltaic.Error):
        return "an error in the library"
    kinds = {p.kind for p in response.parts if isinstance(p, deltaic.Media | deltaic.ClientAction)}
    if kinds - native_kinds:
        return "media or a client action"
    if response.invalid_calls and not (response.tool_calls or kinds):
        return "no call committed"
    if ending.finish_reason == "other" and ending.raw_finish_reason:
        return "a stop reason with no word"
    return None


@pytest.fixture(scope="module")
def upstream():
    with Simulator() as simulator:
        yield simulator


@pytest.fixture(scope="module")
def gateway(upstream, tmp_path_factory):
    routes = {protocol: f"{protocol}/any" for protocol in PROTOCOLS}
    with in_thread(write_settings(tmp_path_factory.mktemp("corpus"), upstream, routes)) as gateway:
        yield gateway


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_api_gives_what_the_library_gives(upstream, gateway, protocol):
    if protocol == "openai-responses":  # With an older one, the SDK cannot dump some items.
        pytest.importorskip("pydantic", minversion="2.14")
    outcomes, wrong = Counter(), []
    with (
        deltaic.Client(config=gateway.config) as library,
        gateway.openai() as openai,
        gateway.anthropic() as anthropic,
    ):
        apis = {
            "openai-chat": (read_chat, openai),
            "openai-responses": (read_responses, openai),
            "anthropic-messages": (read_messages, anthropic),
        }
        native_kinds = load_protocol(protocol).server().native_kinds
        for path in sorted((SHARED / "corpus" / protocol).glob("*.json")):
            case, body = json.loads(path.read_bytes()), path.with_suffix(".body").read_bytes()
            answer = Answer(body, case["status"], case["content_type"])
            upstream.mount(".*", lambda _, answer=answer: answer)
            names = sorted({call["name"] for call in case["expected"].get("tool_calls", ())})
            tools = [deltaic.Tool(name, parameters=ANY_OBJECT) for name in names]
            *_, ending = library.stream(f"{protocol}/any", HI, tools=tools, raise_on_error=False)
            assert ending.event_type == case["expected"]["ends"], path.stem

            response = ending.response
            calls = [(call.name, call.arguments) for call in response.tool_calls]
            for api, (read, sdk) in apis.items():
                cause = why_it_cannot_pass(ending, native_kinds if api == protocol else set())
                outcomes[cause or ("the same calls" if calls else "the same text")] += 1
                asked = len(upstream.requests)
                try:
                    got = read(sdk, protocol, names)
                except SDK_ERRORS as error:
                    ours = isinstance(error.body, dict) and BROKE.message not in str(error)
                    got = "error" if ours else error
                assert len(upstream.requests) > asked, f"{path.stem}: the gateway asked nothing"
                if got != ("error" if cause else (response.text, calls)):
                    wrong.append(f"{path.stem}, {read.__name__}: {got!r:.200}")
    print(protocol, dict(outcomes))
    assert not wrong
    assert outcomes["the same text"]
    assert outcomes["the same calls"]
