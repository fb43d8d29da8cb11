import json
import tomllib
from functools import partial
from pathlib import Path

import pytest

from deltaic.plugin import provider_failure
from deltaic.testing import Reply, Simulator
from tests.capabilities.helpers import obedient, run

LOCK = Path("deltaic.lock")
SAMPLE = Path(__file__).parent / "stored/deltaic-1.lock"


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DELTAIC_CONFIG", "settings.toml")
    Path("settings.toml").touch()
    return Path("settings.toml")


@pytest.fixture
def server(settings):
    """`acme/model`, whose behaviour is the last script in the list."""
    scripts = [obedient]
    with Simulator(lambda request: scripts[-1](request)) as simulator:
        table = simulator.settings("compatible", "openai-chat")
        settings.write_text("[providers.acme]\n" + "".join(f"{k} = {table[k]!r}\n" for k in table))
        yield scripts


def pins():
    return {each["model"]: each for each in tomllib.loads(LOCK.read_text("utf-8"))["pins"]}


def differences(capsys, *arguments):
    status, out, _ = run(capsys, "check", "--json", *arguments)
    found = {each["fact"]: (each["pinned"], each["now"]) for each in json.loads(out)["differences"]}
    assert status == bool(found)
    return found


def test_a_changed_fact_fails_the_check_until_it_is_pinned_anew(capsys, settings):
    run(capsys, "lock", "fake/echo", "anthropic/claude-sonnet-5-6", "openai/gpt-6-sol")
    assert differences(capsys) == {}
    settings.write_text('[models."fake/echo"]\ntools = "unsupported"')
    status, out, _ = run(capsys, "check")
    assert status == 1
    assert out.splitlines()[:3] == [
        "fake/echo over in-process",
        "- tools: supported",
        "+ tools: unsupported  (your override)",
    ]
    run(capsys, "lock")
    assert differences(capsys) == {}


def test_only_the_named_facts_are_pinned_and_other_models_keep_theirs(capsys, settings):
    run(capsys, "lock", "fake/echo", "--only", "tools,output_tokens")
    run(capsys, "lock", 'fake/a "quoted" nàme')
    assert pins().keys() == {"fake/echo", 'fake/a "quoted" nàme'}
    before = LOCK.read_bytes()
    run(capsys, "lock")
    assert LOCK.read_bytes() == before
    settings.write_text('[models."fake/echo"]\nseed = false\noutput_tokens = 9')
    assert differences(capsys) == {"output_tokens": ("unknown", 9)}


def test_a_protocol_or_api_version_that_changes_is_a_difference(capsys, settings):
    run(capsys, "lock", "openai/gpt-6-sol", "--only", "tools")
    settings.write_text('[providers.openai]\nprotocol = "openai-chat"\napi_version = "2"')
    assert differences(capsys) == {
        "api_version": (None, "2"),
        "protocol": ("openai-responses", "openai-chat"),
    }


def test_a_change_in_behaviour_shows_only_with_probe(capsys, server, cache):
    run(capsys, "lock", "acme/model", "--probe")
    assert differences(capsys, "--probe") == {}
    cache.unlink()  # As on a machine in CI.
    run(capsys, "lock")
    server.append(partial(obedient, ignoring=["strict_schema"], model="model-2"))
    assert differences(capsys) == {}
    assert differences(capsys, "--probe") == {
        "strict_schema": ("supported", "unsupported"),
        "resolved_model": ("model-1", "model-2"),
    }
    run(capsys, "lock", "--probe")
    assert differences(capsys, "--probe") == {}


def test_a_probe_can_disprove_a_manifests_claim(capsys, server):
    run(capsys, "lock", "acme/model")
    server.append(partial(obedient, ignoring=["stop"]))
    assert differences(capsys, "--probe") == {"stop": ("supported", "unsupported")}


def test_a_finding_that_cannot_be_repeated_fails_the_check(capsys, server):
    run(capsys, "lock", "acme/model", "--probe", "--only", "tools")
    server.append(lambda request: Reply("It is sunny.", model="model-1"))
    assert differences(capsys, "--probe") == {"tools": ("supported", "unknown")}
    run(capsys, "lock", "--probe")
    assert differences(capsys, "--probe") == {}


def test_a_model_that_does_not_answer_neither_passes_nor_is_pinned(capsys, server):
    run(capsys, "lock", "acme/model", "--probe")
    before = LOCK.read_bytes()
    server.append(lambda request: Reply(error=provider_failure("Down.", status=503)))
    assert differences(capsys, "--probe") == {"chat": ("supported", "unknown")}
    assert run(capsys, "lock", "--probe")[0] == 2
    assert LOCK.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"format = 1", b"format = 2", "is in format 2"),
        (b"format = 1", b"", "missing required field `format`"),
        (b"[[pins]]", b"<<<<<<< HEAD", "line 4"),
        (b"chat =", b"chatt =", "Did you mean 'chat'?"),
        (b'"supported"', b'"suported"', "Did you mean 'supported'?"),
        (b"fake/basic", b"fake/\xff", "utf-8"),
    ],
)
@pytest.mark.parametrize("command", [["check"], ["lock"], ["lock", "fake/echo"]], ids=" ".join)
def test_a_damaged_or_newer_file_is_an_error_and_is_left_alone(capsys, command, old, new, message):
    LOCK.write_bytes(damaged := SAMPLE.read_bytes().replace(old, new, 1))
    status, _, err = run(capsys, *command)
    assert (status, LOCK.read_bytes()) == (2, damaged)
    assert message in err


def test_no_file_is_an_error(capsys):
    status, _, err = run(capsys, "check")
    assert (status, "`deltaic lock MODEL` makes one" in err) == (2, True)


@pytest.mark.parametrize("saved", [bytes, lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n")])
def test_the_first_format_still_opens(capsys, settings, saved):
    LOCK.write_bytes(saved(SAMPLE.read_bytes()))
    settings.write_text(
        '[models."fake/echo"]\nreasoning_efforts = ["high", "low"]\n'
        "reasons_by_default = true\nretires = 2027-06-01"
    )
    assert differences(capsys) == {
        "api_version": ("2026-10-21", None),
        "context_tokens": (200_000, "unknown"),
    }
