"""llama.cpp closes a kept connection just after every streamed reply."""

import pytest

from tests.core.sockets import with_client

pytestmark = pytest.mark.real


@pytest.mark.parametrize("kind", ["sync", "asyncio", "trio"])
def test_no_request_is_lost_with_no_retries(llamacpp, kind):
    async def work(client, call):
        for _ in range(50):
            response = client.complete("llamacpp/smol", "Hi", max_tokens=1, retries=0)
            response = response if kind == "sync" else await response
            assert response.finish_reason in ("stop", "length")

    with_client(kind, {"providers": {"llamacpp": {"base_url": llamacpp}}}, work)
