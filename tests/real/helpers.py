import shlex
import subprocess
import sys

from pydantic import BaseModel

import deltaic

CAPITAL = "What is the capital of France?"


class Capital(BaseModel):
    country: str
    capital: str


def show(stream):
    """Print a stream's deltas with a bar between them, and return its events."""
    events = []
    with stream:
        for event in stream:
            events.append(event)
            if isinstance(event, deltaic.ContentDelta | deltaic.ToolDelta):
                print(event.text, end="|", flush=True)
    response, usage = stream.response, stream.response.usage
    print(
        f"\n  {response.run.protocol}: {response.finish_reason}, {usage.input_tokens} tokens in, "
        f"{usage.output_tokens} out",
        *response.tool_calls,
    )
    return events


def count(events, kind):
    return sum(isinstance(event, kind) for event in events)


def command(*arguments):
    """Run `deltaic`, print what it printed, and return its standard output."""
    print("$ deltaic", shlex.join(arguments))
    done = subprocess.run(
        [sys.executable, "-m", "deltaic", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    print(done.stderr + done.stdout, end="")
    assert done.returncode == 0
    return done.stdout
