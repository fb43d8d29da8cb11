"""The library, in a process that may use 1 GB. Each line of input names a flood to read."""

import asyncio
import resource
import sys
from collections import deque

import deltaic
from tests.load.floods import FLOODS, provider_for

CAP = (10**9, 10**9)


async def read_async(settings):
    async with deltaic.AsyncClient(providers=settings) as client:
        async for batch in ask(client).batches():
            last = batch[-1]
    return [last]


def ask(client):
    return client.stream("p/m", "Hi", tools=[deltaic.Tool("f")], retries=0, raise_on_error=False)


def ending(way, flood, url):
    settings = {"p": provider_for(flood.protocol, url)}
    if way == "replay":
        events = deltaic.replay(flood.chunks(), protocol=flood.protocol)
    elif way == "sync":
        events = ask(deltaic.Client(providers=settings))
    else:
        events = asyncio.run(read_async(settings))
    return deque(events, maxlen=1)[0]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, CAP)
    for line in sys.stdin:
        way, name, url = line.rstrip("\n").split("\t")
        error = ending(way, FLOODS[name], url).error
        print(error.type, error.message, flush=True)
