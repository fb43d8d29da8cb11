"""The Gemini API's address, key and models endpoint."""

import pytest

import deltaic
from tests.google.helpers import MODEL, client, fine
from tests.support import Canned, CannedServer


@pytest.mark.filterwarnings("ignore::deltaic.DeltaicWarning")
@pytest.mark.parametrize(
    ("model", "version", "path"),
    [
        (MODEL, None, f"/v1/models/{MODEL}"),
        (MODEL, "v1alpha", f"/v1alpha/models/{MODEL}"),
        ("gemini-flash-latest", None, "/v1beta/models/gemini-flash-latest"),
        (f"models/{MODEL}", None, f"/v1/models/{MODEL}"),
        ("tunedModels/mine", None, "/v1/tunedModels/mine"),
        ("../files?a#b:c", None, "/v1/models/..%2Ffiles%3Fa%23b%3Ac"),
    ],
)
def test_the_path_holds_the_planned_version_and_the_model(model, version, path):
    with CannedServer(fine) as server, client(server, api_version=version) as ours:
        response = ours.complete(f"google/{model}", "Hi")
    assert server.requests[0].path == f"{path}:streamGenerateContent?alt=sse"
    assert response.run.api_version == path.split("/")[1]


def test_the_sdks_variables_are_read(monkeypatch):
    with CannedServer(fine) as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"{server.url}/proxy/")
        monkeypatch.setenv("GOOGLE_GENAI_API_VERSION", "beta")
        monkeypatch.setenv("GEMINI_API_KEY", "second-choice")
        monkeypatch.setenv("GOOGLE_API_KEY", "first-choice")
        with deltaic.Client() as ours:
            ours.complete(f"google/{MODEL}", "Hi", protocol="gemini-interactions")
    (seen,) = server.requests
    assert seen.path == "/proxy/v1beta/interactions"
    assert (seen.headers["x-goog-api-key"], seen.headers.get("authorization")) == (
        "first-choice",
        None,
    )


def test_the_endpoint_describes_a_model():
    model = {"name": "models/new", "inputTokenLimit": 9, "outputTokenLimit": 7, "thinking": False}
    with CannedServer(model) as server, client(server) as ours:
        profile = ours.describe("google/new")
    assert (server.requests[0].method, server.requests[0].path) == ("GET", "/v1beta/models/new")
    found = [profile.value(name) for name in ("input_tokens", "output_tokens", "reasoning")]
    assert found == [9, 7, "unsupported"]


def test_a_model_that_the_endpoint_lacks_is_an_error():
    missing = Canned({"error": {"code": 404, "message": "No such model."}}, 404)
    with CannedServer(missing) as server, pytest.raises(deltaic.StreamError, match="No such model"):
        client(server).describe("google/new")
