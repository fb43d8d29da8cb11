"""How to start each real client, and the call that makes it write a note in its own folder."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from deltaic.testing import ScriptedCall
from tests.gateway.helpers import OWNER

PROGRAMS = Path(__file__).parent / "programs"
NOTE = "written-by-the-tool"
PROMPT = "Write the note."
SECONDS = 90

_ECHO = f"echo {NOTE} > note.txt"
_PATCH = f"*** Begin Patch\n*** Add File: note.txt\n+{NOTE}\n*** End Patch\n"
_OPENCODE_OFF = (
    "AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE",
    "EXTERNAL_SKILLS",
)  # fmt: skip


@dataclass
class Seat:
    """Where one client runs: with a new home, an empty folder and none of the user's variables."""

    installed: Path
    home: Path
    folder: Path
    base_url: str

    def configure(self, template, name):
        path = self.home / name
        path.parent.mkdir(exist_ok=True)
        path.write_text((PROGRAMS / template).read_text().replace("BASE_URL", self.base_url))
        return str(path)

    def run(self, *command, **variables):
        """The exit status and all that was printed."""
        path = f"{Path(shutil.which('node')).parent}:{os.defpath}"
        variables |= {"HOME": str(self.home), "PATH": path, "GATEWAY_KEY": OWNER}
        log = self.home / "client.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
            )
        try:
            return process.wait(SECONDS), log.read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@dataclass
class Client:
    name: str
    protocol: str
    run: Callable[[Seat], tuple[int, str]]
    call: ScriptedCall


def codex(model, call):
    def run(seat):
        seat.configure("codex.toml", ".codex/config.toml")
        options = ["--skip-git-repo-check", "--ephemeral", "--json", "-s", "workspace-write"]
        program = seat.installed / "node_modules/.bin/codex"
        return seat.run(program, "exec", *options, "-m", model, PROMPT)

    return Client(f"codex-{model}", "openai-responses", run, call)


def opencode():
    def run(seat):
        # Its install script, which is not run, would only link to the program for this platform.
        program = min(seat.installed.glob("node_modules/opencode-linux-*/bin/opencode"))
        return seat.run(
            *(program, "run", "--pure", "--format", "json", "-m", "deltaic/smart", PROMPT),
            OPENCODE_CONFIG=seat.configure("opencode.json", "opencode.json"),
            npm_config_offline="true",
            **{f"OPENCODE_DISABLE_{name}": "1" for name in _OPENCODE_OFF},
        )

    call = ScriptedCall("bash", {"command": _ECHO, "description": PROMPT})
    return Client("opencode", "anthropic-messages", run, call)


def ai_sdk(door, protocol, *more):
    def run(seat):
        program = shutil.copy(PROGRAMS / "ai_sdk.mjs", seat.installed)  # Beside its packages.
        return seat.run("node", program, door, seat.base_url, "smart", *more)

    return Client(f"ai-sdk-{door}", protocol, run, ScriptedCall("write_note", {"text": NOTE}))


def openai_agents(door, protocol):
    def run(seat):
        program = PROGRAMS / "openai_agents.py"
        return seat.run(sys.executable, program, door, seat.base_url, "smart")

    return Client(f"agents-{door}", protocol, run, ScriptedCall("write_note", {"text": NOTE}))


CLIENTS = [
    # Codex picks its tools by the model's name: functions, free text, or one that takes JavaScript.
    codex("smart", ScriptedCall("exec_command", {"cmd": _ECHO})),
    codex("gpt-5.5", ScriptedCall("apply_patch", {"input": _PATCH})),
    codex(
        "gpt-6.2-sol",
        ScriptedCall("exec", {"input": f"await tools.exec_command({{cmd: {_ECHO!r}}})"}),
    ),
    opencode(),
    ai_sdk("responses", "openai-responses"),
    ai_sdk("chat", "openai-chat"),
    ai_sdk("messages", "anthropic-messages"),
    openai_agents("responses", "openai-responses"),
    openai_agents("chat", "openai-chat"),
]
