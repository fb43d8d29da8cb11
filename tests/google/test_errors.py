"""Google's error object, in both protocols."""

import pytest

from tests.google.helpers import PROTOCOLS, chunk, replay, sse

RETRY = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37.5s"}
DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
TOO_LONG = "The input token count (9) exceeds the maximum number of tokens allowed (8)."


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (429, {"details": [RETRY]}, ("rate_limit", True, 37.5)),
        (429, {"details": [DAILY, RETRY]}, ("rate_limit", False, 37.5)),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, ("authentication", False, None)),
        (403, {"details": [{"reason": "BILLING_DISABLED"}]}, ("billing", False, None)),
        (400, {"message": TOO_LONG}, ("context_length", False, None)),
        (503, {"details": [{"retryDelay": "soon"}]}, ("overloaded", True, None)),
    ],
)
def test_an_http_error_is_typed_from_its_body(protocol, wrapped, status, error, expected):
    body = {"error": {"code": status, "message": "No.", **error}}
    failure = replay([body] if wrapped else body, protocol, status=status)[-1].error
    assert (failure.type, failure.retryable, failure.retry_after) == expected
    assert failure.message == body["error"]["message"]


def test_an_error_after_a_finish_reason_wins():
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [RETRY]}
    failure = replay(sse(chunk({"text": "Hi"}, finish="STOP"), {"error": error}))[-1].error
    assert (failure.type, failure.code, failure.retry_after) == (
        "rate_limit",
        error["status"],
        37.5,
    )


def test_an_error_page_is_typed_by_its_status():
    assert replay(b"<html>Bad gateway</html>", status=502)[-1].error.type == "server_error"
