import datetime

import pytest

import deltaic
from tests.support import Canned, CannedServer

YES, NO, UNKNOWN = "supported", "unsupported", "unknown"


def described(host, reply, model="org/m", **table):
    with CannedServer(reply) as server:
        table = {"base_url": f"{server.url}/proxy/v1", "api_key": "dummy-key", **table}
        with deltaic.Client(providers={host: table}) as client:
            profile = client.describe(f"{host}/{model}")
    (seen,) = server.requests
    assert (seen.method, seen.headers["authorization"]) == ("GET", "Bearer dummy-key")
    return seen.path, profile


@pytest.mark.parametrize(
    ("host", "path", "reply", "facts"),
    [
        (
            "llamacpp",
            "/proxy/props?model=org%2Fm",
            {
                "chat_template_caps": {
                    "supports_tools": True,
                    "supports_parallel_tool_calls": False,
                },
                "default_generation_settings": {"n_ctx": 2048},
                "modalities": None,
            },
            {"tools": YES, "parallel_tools": NO, "image_input": UNKNOWN, "context_tokens": 2048},
        ),
        (
            "lmstudio",
            "/proxy/api/v1/models",
            {
                "models": [
                    {"key": "other", "max_context_length": 1},
                    {
                        "key": "org/m",
                        "max_context_length": 4096,
                        "capabilities": {"vision": True, "trained_for_tool_use": False},
                    },
                ]
            },
            {"tools": UNKNOWN, "image_input": YES, "context_tokens": 4096},
        ),
        (
            "mistral",
            "/proxy/v1/models",
            {
                "data": [
                    {"id": "org/m", "capabilities": {"function_calling": True, "vision": False}}
                ]
            },
            {"tools": YES, "image_input": NO, "reasoning": UNKNOWN},
        ),
        (
            "openrouter",
            "/proxy/v1/models",
            {
                "data": [
                    {
                        "id": "org/m",
                        "top_provider": {"max_completion_tokens": 512},
                        "expiration_date": "2031-05-01",
                        "supported_parameters": ["tools", "structured_outputs"],
                    }
                ]
            },
            {
                "strict_schema": YES,
                "sampling": NO,
                "parallel_tools": UNKNOWN,
                "output_tokens": 512,
                "retires": datetime.date(2031, 5, 1),
            },
        ),
    ],
)
def test_a_hosts_answer_feeds_the_registry(host, path, reply, facts):
    asked, profile = described(host, reply)
    assert asked == path
    assert {name: profile[name].value for name in facts} == facts


def test_a_user_can_describe_a_host_of_their_own():
    describe = {"path": "models/{model}", "facts": {"tools": {"field": "a.b", "has": "fn"}}}
    path, profile = described(
        "acme", {"a": {"b": ["fn"]}}, type="compatible", quirks={"describe": describe}
    )
    assert (path, profile["tools"].value) == ("/proxy/v1/models/org%2Fm", YES)


@pytest.mark.parametrize(
    ("reply", "kind", "message"),
    [
        ({"data": [{"id": "mistral-small"}, None]}, "not_found", "mistral-small"),
        ({"data": "none"}, "malformed", "no list in `data`"),
        (b"<html>", "malformed", "not what was asked"),
        (Canned({"detail": "Bad dummy-key"}, 401), "authentication", r"Bad \*\*\*"),
    ],
)
def test_a_bad_answer_is_a_typed_error(reply, kind, message):
    with pytest.raises(deltaic.StreamError, match=message) as caught:
        described("mistral", reply, "mistral-smal")
    assert caught.value.error.type == kind


@pytest.mark.parametrize(
    ("describe", "named"),
    [({"pth": "models", "facts": {}}, "'path'"), ({"path": "//127.0.0.2/x", "facts": {}}, "path")],
)
def test_a_mistake_in_the_quirk_is_named(describe, named):
    with pytest.raises(deltaic.SettingsError, match=rf"quirks\.describe.*{named}"):
        described("compatible", {}, quirks={"describe": describe})


def test_a_host_without_the_quirk_is_not_asked():
    with pytest.raises(deltaic.UsageError, match="no endpoint"):
        described("groq", {})
