import json
import re
import tomllib
from importlib.metadata import version

import jsonschema_rs
import pytest
from packaging.version import Version

import deltaic
from deltaic.plugin import installed, parse_manifest
from scripts import manifests as script
from tests.capabilities.helpers import manifest, manifest_text
from tests.support import ROOT

COPIES = dict(script.copies())
SOURCES = sorted(ROOT.glob("manifests/*.toml"))
each_manifest = pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
RULE = '[[defaults]]\nsource = "docs"\n'


def test_each_provider_has_a_manifest_and_each_manifest_a_provider():
    assert sorted(COPIES) == SOURCES
    assert {each.stem for each in SOURCES} <= set(installed("providers"))


def test_the_json_schema_is_up_to_date():
    def in_order(node):  # Before 0.23, msgspec ordered choices and indented text differently.
        if isinstance(node.get("description"), str):
            node["description"] = node["description"].split()
        return node | {"anyOf": sorted(node["anyOf"], key=str)} if "anyOf" in node else node

    kept, made = (ROOT / "manifests/schema.json").read_text("utf-8"), script.json_schema()
    assert json.loads(kept, object_hook=in_order) == json.loads(made, object_hook=in_order)
    if Version(version("msgspec")) >= Version("0.23"):
        assert kept == made


@each_manifest
def test_a_manifest_fits_the_schema_and_equals_its_copy(source):
    text = source.read_text("utf-8")
    assert COPIES[source].read_text("utf-8") == text
    as_json = json.loads(json.dumps(tomllib.loads(text), default=str))
    jsonschema_rs.validate(json.loads(script.json_schema()), as_json)
    read = parse_manifest(text.encode(), source.name)
    assert read.provider == source.stem
    assert set(read.protocols) <= {*installed("protocols"), "in-process"}
    assert read.title
    assert read.tested_against


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 3\nshape = 'new'", "acme.toml is in manifest format 3"),
        ("format = ", "acme.toml is not a valid manifest"),
        (manifest_text(RULE + 'model = ["a"]'), "Did you mean 'models'?"),
        (manifest_text('[[defaults]]\nsource = "doc"'), "Did you mean 'docs'?"),
        (manifest_text("[[defaults]]\nmax_tools = 1"), "missing required field `source`"),
        (manifest_text('[sources.more]\ntitle = "?"'), "missing required field `date`"),
        (manifest_text(RULE + 'protocols = ["gemini"]'), "not in `protocols`"),
        (manifest_text(RULE + 'supported = ["seed"]\nunknown = ["seed"]'), "both supported and"),
    ],
)
def test_a_bad_manifest_is_refused_with_the_cause(text, message):
    with pytest.raises(deltaic.ManifestError, match=re.escape(message)):
        parse_manifest(text.encode(), "acme.toml")


def test_the_digest_follows_the_facts_and_not_the_way_that_they_are_saved():
    text = manifest_text(RULE + 'supported = ["seed"]')
    saved = "\ufeff# A comment.\r\n" + text.replace("\n", "\r\n\r\n")
    digest = parse_manifest(saved.encode(), "acme.toml").digest
    assert digest == manifest(RULE + 'supported = ["seed"]').digest
    assert digest != manifest(RULE + 'supported = ["stop"]').digest
