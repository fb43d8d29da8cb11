"""The least that a relay on the same server and HTTP client can do: copy bytes, and read none."""

import functools
import sys
from typing import Any

import aiohttp
import uvicorn


@functools.cache
def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    body = (await receive())["body"]
    name = "paced" if b'"paced"' in body else "short"
    async with session().post(f"{mock}/{name}/anthropic-messages/v1/messages", data=body) as reply:
        await send({"type": "http.response.start", "status": 200, "headers": []})
        while chunk := await reply.content.readany():
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})


if __name__ == "__main__":
    mock, port = sys.argv[1:]
    uvicorn.run(app, port=int(port), lifespan="off", access_log=False, proxy_headers=False)
