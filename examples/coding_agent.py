"""A coding agent that reads freely in the current folder, and asks before it writes.

python coding_agent.py anthropic/claude-sonnet-5-6 "Add a docstring to main.py"
"""

import sys
from pathlib import Path

import deltaic
from deltaic.terminal import plain


def inside(path: str) -> Path:
    resolved = Path(path).resolve()
    if not resolved.is_relative_to(Path.cwd().resolve()):
        raise PermissionError(f"{path} is outside the project")
    return resolved


def list_files(folder: str = ".") -> list[str]:
    """List a folder of the project."""
    return sorted(entry.name for entry in inside(folder).iterdir())


def read_file(path: str) -> str:
    """Read a text file of the project."""
    return inside(path).read_text("utf-8")


def write_file(path: str, content: str) -> str:
    """Replace a file of the project with new content."""
    inside(path).write_text(content, "utf-8")
    return "Written."


def approve(call: deltaic.Call) -> bool:
    print(plain(f"\n--- {call.arguments['path']}\n{call.arguments['content']}\n---"))
    return input("Write this? [y/N] ").strip().lower() == "y"


def main(model: str, task: str) -> None:
    tools = [list_files, read_file, deltaic.tool(write_file, needs_approval=True)]
    messages, approvals = [deltaic.Message.user(task)], {}
    with deltaic.Client() as client:
        while True:
            with client.run(model, messages, tools=tools, approvals=approvals) as stream:
                for event in stream:
                    match event:
                        case deltaic.ContentDelta(channel="text"):
                            print(plain(event.text), end="", flush=True)
                        case deltaic.ToolCall():
                            print(f"\n[{event.name}]")
            messages += stream.response.messages
            if not stream.response.awaiting:
                print(f"\n[{stream.response.finish_reason}]")
                return
            approvals = {call.id: approve(call) for call in stream.response.awaiting}


if __name__ == "__main__":
    main(*sys.argv[1:])
