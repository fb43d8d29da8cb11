"""The distributions, built and installed outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from uv import find_uv_bin

from tests.support import ROOT

pytestmark = pytest.mark.timeout(600)

PROJECTS = [ROOT, *sorted(path.parent for path in ROOT.glob("plugins/*/pyproject.toml"))]


def run(*command, cwd, expect=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(expect)


def uv(*arguments, cwd):
    return run(find_uv_bin(), "--quiet", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository that holds the working tree."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("core", "capabilities", "plugins"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "-mAll",
        cwd=copy,
    )
    return copy


@pytest.fixture(scope="module")
def dist(repository, tmp_path_factory):
    """uv builds each wheel from its sdist, unpacked elsewhere, so each sdist stands alone."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--all-packages", "--out-dir", folder, cwd=repository)
    return folder


def test_each_wheel_is_typed_and_holds_its_manifests_and_licence(dist):
    for project in PROJECTS:
        about = tomllib.loads((project / "pyproject.toml").read_text())["project"]
        package = about["name"].replace("-", "_")
        with zipfile.ZipFile(next(dist.glob(f"{package}-*.whl"))) as wheel:
            names = wheel.namelist()
        providers = about.get("entry-points", {}).get("deltaic.providers", ())
        assert {f"{package}/manifests/{name}.toml" for name in providers} <= set(names)
        assert f"{package}/py.typed" in names
        assert any(name.endswith("licenses/LICENSE") for name in names)
        assert not any(name.endswith(".pth") for name in names)


@pytest.mark.parametrize("source", ["wheels", "git"])
def test_one_provider_installs_alone_and_runs_the_demo(source, dist, repository, tmp_path):
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/deltaic"
    if source == "wheels":
        wanted = ["--find-links", dist, "deltaic[anthropic]"]
    else:
        wanted = [f"deltaic[anthropic] @ git+{repository.as_uri()}"]
    uv("venv", "--python", sys.executable, "env", cwd=tmp_path)
    uv("pip", "install", "--python", python, *wanted, cwd=tmp_path)

    listing = run(find_uv_bin(), "pip", "list", "--format=json", "--python", python, cwd=tmp_path)
    packages = [each["name"] for each in json.loads(listing)]
    size = sum(path.lstat().st_size for path in (tmp_path / "env/lib").rglob("*"))
    assert [name for name in packages if "deltaic" in name] == ["deltaic", "deltaic-anthropic"]
    assert len(packages) < 40
    assert size < 70_000_000
    print(f"{len(packages)} packages, {size / 1e6:.0f} MB")

    assert "anthropic-messages" in run(command, "demo", cwd=tmp_path)
    run(command, "conformance", "anthropic", cwd=tmp_path)
    assert "deltaic[groq]" in run(command, "chat", "groq/any", "Hi", cwd=tmp_path, expect=2)
    assert "deltaic[gateway]" in run(command, "serve", cwd=tmp_path, expect=2)
