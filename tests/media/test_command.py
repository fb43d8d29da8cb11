"""`deltaic generate`."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.version import Version

from deltaic._cli import main
from deltaic.testing import ScriptedJob, Simulator, tiny_mp4, tiny_png
from tests.media.helpers import FLUX, PROMPT, TASKS, VEO_ON_FAL, WAN, expected_file, write_config
from tests.support import CannedServer

AT_ONCE, ENDLESS = ScriptedJob(polls=0), ScriptedJob(polls=10**9)


@pytest.fixture
def run(capsys, folder):
    def run(simulator, *arguments):
        code = main(["generate", *arguments, "--config", str(write_config(simulator, folder))])
        return code, *capsys.readouterr()

    return run


def start(simulator, folder, *arguments, stderr=subprocess.PIPE):
    config = write_config(simulator, folder)
    command = [sys.executable, "-m", "deltaic", "generate", *arguments, f"--config={config}"]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize(("model", "task", "inputs"), TASKS)
def test_each_task_ends_in_a_file_whose_name_is_printed(run, model, task, inputs):
    with Simulator(AT_ONCE) as sim:
        code, out, _ = run(sim, model, PROMPT, *(f"--input={each}" for each in inputs))
    path = Path(out.strip())
    assert (code, path.suffix) == (0, ".mp4" if "video" in task else ".png")
    assert path.read_bytes() == expected_file(task)


def test_a_file_is_replaced_only_when_asked(run):
    with Simulator(AT_ONCE) as sim:
        code, _, err = run(sim, FLUX, PROMPT, "-o", "fox.png")
        assert (code, sim.requests, "--force" in err) == (2, [], True)
        assert run(sim, FLUX, PROMPT, "-o", "absent/fox.png")[0] == 2
        assert (sim.requests, Path("fox.png").read_bytes()) == ([], tiny_png(1))
        assert run(sim, FLUX, PROMPT, "-o", "fox.png", "--force")[0] == 0
    assert Path("fox.png").read_bytes() == tiny_png()


@pytest.mark.parametrize(
    ("arguments", "names"),
    [(["-o", "fox.png", "--force"], r"fox\.png fox-3\.png"), ([], r"(deltaic-.*)\.png \1-2\.png")],
)
def test_more_results_take_free_names_and_none_from_the_provider(arguments, names, capsys):
    Path("fox-2.png").write_text("mine")
    file = {"url": "data:image/../../x;base64,bmV3", "file_name": "../theirs.sh"}
    replies = ({"request_id": "r1"}, {"status": "COMPLETED"}, {"images": [file, file]})
    with CannedServer(*replies) as server:
        Path("c.toml").write_text(f'[providers.fal]\nbase_url = "{server.url}"\napi_key = "dummy"')
        assert main(["generate", FLUX, PROMPT, *arguments, "--config=c.toml"]) == 0
    assert re.fullmatch(names, " ".join(capsys.readouterr().out.split()))
    assert Path("fox-2.png").read_text() == "mine"


def test_json_is_the_events_and_then_the_paths(run):
    with Simulator(AT_ONCE) as sim:
        code, out, err = run(sim, FLUX, PROMPT, "--json", "--size=64x32", "-o", "made.png")
    *_, finish, saved = map(json.loads, out.splitlines())
    assert (code, finish["event_type"], saved["paths"]) == (0, "finish", ["made.png"])
    # Before rich 14.3, even a hidden bar writes an empty line.
    assert err == ("\n" if Version(version("rich")) < Version("14.3") else "")
    assert sim.requests[0].json["image_size"] == {"width": 64, "height": 32}


@pytest.mark.parametrize(("fault", "resumable"), [("failed", False), ("short_download", True)])
def test_a_failure_exits_1_and_offers_to_resume_only_if_that_could_help(run, fault, resumable):
    with Simulator(ScriptedJob(polls=0, fault=fault)) as sim:
        code, out, err = run(sim, FLUX, PROMPT, "-o", "made.png")
    assert (code, out, "--resume" in err, Path("made.png").exists()) == (1, "", resumable, False)


@pytest.mark.parametrize(
    "arguments",
    [[], [FLUX], [FLUX, PROMPT, "--resume=job1_a"], ["--resume=a", "--cancel=a"], ["--resume=a"]],
)
def test_a_muddled_command_is_an_error(run, arguments):
    with Simulator() as sim:
        code, _, err = run(sim, *arguments)
    assert (code, sim.requests) == (2, [])
    assert err.startswith("error: ")


def test_a_process_that_is_killed_while_polling_loses_nothing(run, folder):
    with Simulator(ENDLESS) as sim:
        with start(sim, folder, WAN, PROMPT) as process:
            job_id = process.stderr.readline().removeprefix("job ").strip()
            process.kill()
        assert run(sim, "--cancel", job_id)[:2] == (
            1,
            "yotta has no way to cancel a job, so it may go on, and be billed.\n",
        )
        sim.jobs[0].finish()
        assert run(sim, "--resume", job_id, "-o", "made.mp4")[0] == 0
    assert (len(sim.jobs), Path("made.mp4").read_bytes()) == (1, tiny_mp4())


def test_ctrl_c_leaves_the_job_running_and_its_advice_works(folder):
    with Simulator(ENDLESS) as sim:
        with start(sim, folder, VEO_ON_FAL, PROMPT, "-o", "my fox.mp4") as process:
            process.stderr.readline()
            process.send_signal(signal.SIGINT)
            advice = process.stderr.read()
        (job,) = sim.jobs
        assert (process.returncode, job.stage in ("queued", "running")) == (130, True)
        resume, cancel = (shlex.split(each) for each in re.findall(r"it: deltaic (.*)", advice))
        assert (main(cancel), job.stage) == (0, "cancelled")
        job.finish()
        assert main(resume) == 0
    assert Path("my fox.mp4").read_bytes() == tiny_mp4()


def test_a_terminal_gets_a_bar_and_stdout_only_the_path(folder):
    reader, writer = pty.openpty()
    shown = b""
    with Simulator() as sim, start(sim, folder, FLUX, PROMPT, "-o=a.png", stderr=writer) as process:
        os.close(writer)
        with suppress(OSError), open(reader, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
        assert process.stdout.read() == "a.png\n"
    assert all(each in shown.decode() for each in ("━", "running", "job job1_"))
