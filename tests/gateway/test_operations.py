"""The commands, the log, the metrics and the stored format."""

import csv
import json
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import valkey as valkey_client
from prometheus_client.parser import text_string_to_metric_families

from deltaic import Usage
from deltaic.testing import Reply
from tests.gateway.helpers import (
    OWNER,
    UPSTREAM_KEY,
    body_for,
    read_events,
    result_for,
    run,
    settings_for,
    until,
)

SAMPLES = Path(__file__).parent / "samples"


def samples(gateway, name):
    families = text_string_to_metric_families(gateway.get("/metrics").text)
    return [each for family in families for each in family.samples if each.name == name]


def test_serve_makes_a_key_and_logs_one_line_that_cannot_be_forged(serve):
    gateway = serve(process=True, key="")
    key = re.search(r"dk-\S+", gateway.printed)[0]
    forged = 'x\n{"status": 200}\u2028\x1b[2J'
    asked = gateway.post(
        "chat", body_for("chat", messages=[{"role": "user", "content": "Psst"}]), key
    )
    gateway.post("chat", body_for("chat", forged), key)
    gateway.process.terminate()
    assert gateway.process.wait() == 0
    log = gateway.config.with_suffix(".log").read_text()
    first, second = (each for each in map(json.loads, log.splitlines()) if "request_id" in each)
    assert first["request_id"] == asked.headers["x-request-id"]
    assert (first["key"], first["target"], first["outcome"]) == ("owner", "claude/m", "stop")
    assert (second["status"], second["requested_model"]) == (404, forged)
    assert not re.search(f"Psst|Hello|\x1b|{key}|{UPSTREAM_KEY}", log)


def test_sigterm_lets_streams_finish_and_ends_the_rest_in_an_error(serve, upstream):
    gateway = serve("drain_seconds = 2", process=True)
    upstream.play(Reply("One two three", delay=0.2), Reply("Early late", fault="stall"))
    with (
        gateway.open("native", body_for("native")) as short,
        gateway.open("native", body_for("native")) as endless,
        gateway.open("messages", body_for("messages", stream=True)) as front,
    ):
        gateway.process.terminate()
        endings = [list(read_events(each.iter_lines()))[-1] for each in (short, endless, front)]
    assert endings[0]["response"]["text"] == "One two three"
    assert (endings[1]["event_type"], endings[2]["type"]) == ("error", "error")
    assert gateway.process.wait() == 0
    assert gateway.spent()["requests"] == 3


def test_workers_share_the_key_and_add_up_their_metrics(serve):
    gateway = serve("", "--workers", "2", process=True)
    for _ in range(8):
        assert gateway.post("chat", body_for("chat"), connection="close").is_success

    def chats():
        counts = samples(gateway, "deltaic_requests_total")
        return sum(each.value for each in counts if each.labels["door"] == "chat")

    until(lambda: chats() == 8)


def test_no_request_can_add_a_label_to_the_metrics(serve, upstream):
    gateway = serve()
    upstream.play(Reply("Hi", usage=Usage(input_tokens=3, output_tokens=2)))
    for number in range(3):
        gateway.post("chat", body_for("chat", f"claude/junk{number}"))
        gateway.post("chat", body_for("chat", f"junk{number}"))
        gateway.get(f"/junk{number}")
    assert "junk" not in gateway.get("/metrics").text
    assert [each.value for each in samples(gateway, "deltaic_tokens_total")] == [9, 6]
    assert samples(gateway, "deltaic_open_streams")[0].value == 0
    assert gateway.get("/metrics", gateway.key()).status_code == 403
    assert gateway.get("/metrics", gateway.key("--metrics")).status_code == 200


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ("open_stream = 1", "Did you mean 'open_streams'?"),
        ("body_bytes = 0", "body_bytes"),
        ('headers = ["Authorization"]', "`headers` cannot list 'authorization'"),
        ("[gateway.routes]\nsmart = []", "[gateway.routes] smart"),
        ("[gateway.routes]\nsmart = 5", "[gateway.routes] smart"),
        ('[gateway.routes]\nsmart = ["m"]', "[gateway.routes] smart"),
        ('[gateway.routes]\nsmart = ["openai/m"]', "no [providers.openai]"),
        ('[gateway.routes.smart]\ntargets = ["gpt/m"]\non_missing = "x"', "on_missing"),
        ('[gateway.prices."gpt/m"]\ninput = 1', '[gateway.prices."gpt/m"]'),
        ("[providers.anthropic]", "[providers.anthropic]"),
    ],
)
def test_a_mistake_in_the_settings_stops_serve_and_names_the_place(
    tmp_path, capsys, mistake, named
):
    config = tmp_path / "gateway.toml"
    config.write_text(settings_for("http://127.0.0.1:9", tmp_path / "gateway.db", mistake))
    assert run("serve", "--config", config, "--port", 0) == (2, "")
    assert named in capsys.readouterr().err


def test_a_store_that_cannot_be_used_stops_serve_and_keeps_its_password(tmp_path, capsys):
    config, other = tmp_path / "gateway.toml", tmp_path / "other.db"
    with closing(sqlite3.connect(other)) as db:
        db.execute("CREATE TABLE notes (text)")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"valkey://:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        for store in (down, "postgres://:hunter2@localhost", config, other, tmp_path):
            config.write_text(settings_for("http://127.0.0.1:9", store))
            assert run("serve", "--config", config, "--port", 0) == (2, "")
            error = capsys.readouterr().err
            assert "[gateway] store" in error
            assert "hunter2" not in error


def test_keys_are_listed_and_revoked_and_their_secrets_are_not_kept(serve, tmp_path):
    gateway = serve()
    made = gateway.command("keys", "create", "--team", "web", "--rpm", 5, "--route", "a,b")
    secret = made.pop("key")
    assert gateway.command("keys", "list") == [made]
    assert made["routes"] == ["a", "b"]
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.glob("gateway.db*"))
    assert gateway.command("keys", "revoke", made["id"])["revoked"]
    assert gateway.get("/v1/models", secret).status_code == 401
    assert made["id"] in run("keys", "list", "--config", gateway.config)[1]
    for bad in (("revoke", "key_0"), ("create", "--rpm", 0), ("create", "--budget", "nan")):
        assert run("keys", *bad, "--config", gateway.config)[0] == 2


def test_reports_group_and_filter_and_cannot_become_formulas(serve, upstream):
    gateway = serve()
    upstream.play(Reply("Hi", usage=Usage(input_tokens=3, output_tokens=2)))
    for team in ("=1+1", "\t@a;=b\x1b", "web", "web"):
        gateway.post("chat", body_for("chat"), gateway.key(f"--team={team}"))
    assert len(gateway.command("spend")) == 4
    assert gateway.command("spend", "--by", "model")[0]["cost"] == 0.02
    assert gateway.command("spend", "--until", "2020-01-01") == []
    _, out = run("spend", "--by", "team", "--csv", "--config", gateway.config)
    teams = {row["team"]: row["requests"] for row in csv.DictReader(out.splitlines())}
    assert teams == {"'=1+1": "1", "'@a,=b\\u001b": "1", "web": "2"}


def test_a_format_1_store_still_opens(serve, store, upstream):
    """Its key has spent $0.10 of $0.30, and a dead worker had reserved the rest."""
    kept = json.loads((SAMPLES / "format-1.json").read_text())
    if isinstance(store, Path):
        with closing(sqlite3.connect(store)) as db:
            db.executescript((SAMPLES / "format-1.sql").read_text())
    else:
        with valkey_client.from_url(store) as db:
            for command in kept["valkey"]:
                db.execute_command(*command)
    gateway = serve(store=store)
    until(lambda: gateway.spent()["requests"] == 2)
    assert gateway.command("spend", "--by", "team")[0]["cost"] == 0.105
    call = {"id": kept["call_id"], "function": {"name": "weather", "arguments": "{}"}}
    body = body_for("chat")
    body["messages"] += [
        {"role": "assistant", "tool_calls": [call]},
        result_for("chat", call["id"]),
    ]
    replies = [gateway.post("chat", body | {"max_tokens": n}, kept["key"]) for n in (190, 10)]
    assert [reply.status_code for reply in replies] == [402, 200]
    assert upstream.requests[0].json["messages"][1]["content"][0]["thinking"] == "Hmm."


def test_a_newer_store_is_refused_by_name(store, tmp_path, capsys):
    if isinstance(store, Path):
        with closing(sqlite3.connect(store)) as db:
            db.execute("PRAGMA user_version = 2")
    else:
        with valkey_client.from_url(store) as db:
            db.set("deltaic:format", 2)
    config = tmp_path / "gateway.toml"
    config.write_text(settings_for("http://127.0.0.1:9", store))
    assert run("spend", "--config", config)[0] == 2
    assert "format 2" in capsys.readouterr().err


def test_a_locked_database_does_not_stall_other_requests(serve, tmp_path):
    gateway = serve()
    with closing(sqlite3.connect(tmp_path / "gateway.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(httpx.ReadTimeout):
            gateway.http.post(
                "/v1/stream", json=body_for("native"), headers={"x-api-key": OWNER}, timeout=0.2
            )
        assert samples(gateway, "deltaic_open_streams")[0].value == 1
    assert until(gateway.spent)["requests"] == 1


def test_help_loads_no_server():
    code = "import sys; from deltaic._cli import main; main(['--help']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "Run the gateway" in out
    assert not {"uvicorn", "starlette", "valkey", "prometheus_client", "sqlite3"} & set(out.split())


def test_prompts_are_logged_when_the_operator_asks(serve, caplog):
    caplog.set_level("INFO", "deltaic.gateway")
    serve("log_prompts = true").post("responses", body_for("responses", input="Psst"))
    until(lambda: "Psst" in caplog.text)
