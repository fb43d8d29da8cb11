import json

import deltaic
from deltaic._cli import main
from deltaic.plugin import CAPABILITIES, TASKS, parse_manifest
from deltaic.testing import Fake, Reply, ScriptedCall

MODEL = "acme/model"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = deltaic.Tool("weather", "The weather in a city.", CITY)
EVERYTHING = dict.fromkeys(CAPABILITIES.keys() - TASKS.keys(), "supported")


def manifest_text(rules="", protocols=("in-process",), version="1"):
    return (
        f'format = 1\nprovider = "acme"\nversion = "{version}"\n'
        f"protocols = {json.dumps(protocols)}\n"
        f'[sources.docs]\ntitle = "Acme\'s docs"\ndate = 2027-01-01\n{rules}'
    )


def manifest(*args, **kwargs):
    return parse_manifest(manifest_text(*args, **kwargs).encode(), "acme.toml")


def faked(*script, plugins=(), **facts):
    """A client whose `MODEL` has every capability but those given, and the fake behind it."""
    fake = Fake(*script)
    facts = {name.replace("__", "+"): value for name, value in facts.items()}
    return deltaic.Client(providers={"acme": fake}, models={MODEL: facts}, plugins=plugins), fake


def obedient(request, *, ignoring=(), model="model-1"):
    """Answers a probe as a server that honours every option but those that it is `ignoring`."""
    prompt = request.messages[-1].text
    call = ScriptedCall("get_weather", {"city": "Paris"})
    forced = request.tool_choice and "forced_tool_choice" not in ignoring
    if request.schema and "strict_schema" not in ignoring:
        properties = request.schema.json_schema["properties"]
        answer = {name: each.get("enum", ["Paris"])[0] for name, each in properties.items()}
        return Reply(json.dumps(answer), model=model)
    if request.json_mode and "json_mode" not in ignoring:
        return Reply('{"word": "hello"}', model=model)
    if request.tools and (forced or "weather" in prompt):
        return Reply(calls=[call] * (2 if "both" in prompt else 1), model=model)
    text = "one two three four five six"
    if request.stop and "stop" not in ignoring:
        text = text.partition(request.stop[0])[0]
    return Reply(text, model=model)


def supports(findings, protocol=None):
    return {f.capability: f.support for f in findings if protocol in (None, f.protocol)}


def run(capsys, *arguments):
    """A command's exit status, output and errors."""
    status = main([str(each) for each in arguments])
    return status, *capsys.readouterr()
