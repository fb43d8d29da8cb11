"""Run the benchmarks: `tox -e benchmark`, which installs the peers first. Linux only."""

import argparse
import datetime
import fcntl
import os
import platform
import resource
import socket
import struct
import sys
import tempfile
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path

from . import (
    admin,
    apis,
    bridge,
    bulk,
    embeddings,
    fairness,
    features,
    gateway,
    media,
    mock,
    report,
    soak,
)
from .figures import Figure
from .library import Library

SECTIONS = (
    "library",
    "wide",
    "features",
    "commands",
    "gateway",
    "others",
    "variants",
    "apis",
    "admin",
    "fairness",
    "media",
    "embeddings",
    "bridge",
    "bulk",
    "soak",
)
_PEERS = ("openai", "anthropic", "google-genai", "botocore", "cohere", "ollama")


def isolate() -> None:
    """Start again with no keys, in a network namespace that has only loopback."""
    if "BENCHMARK_ISOLATED" not in os.environ:
        home = tempfile.mkdtemp(prefix="deltaic-benchmark-")
        variables = {"BENCHMARK_ISOLATED": "1", "HOME": home, "PATH": os.environ["PATH"]}
        variables |= {"AWS_EC2_METADATA_DISABLED": "true", "LANG": "C.UTF-8"}
        os.execvpe("unshare", ["unshare", "-rn", sys.executable, *sys.orig_argv[1:]], variables)
    with socket.socket() as control:
        set_flags, up = 0x8914, 1
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return (
        f"Measured on {datetime.date.today()}, with Python {platform.python_version()}, on "
        f"{os.cpu_count()} cores ({next(names, platform.machine())}). The SDKs are "
        f"{', '.join(f'{name} {version(name)}' for name in _PEERS)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--streams", type=int, default=100_000, help="the length of each soak")
    parser.add_argument("--peers", type=Path, help="an environment with litellm and tensorzero")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    given = parser.parse_args()
    if strangers := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(strangers)!r}")
    if {"gateway", "others", "apis"} & set(given.sections or SECTIONS) and not given.peers:
        parser.error("the sections gateway, others and apis need --peers")
    isolate()
    folder = Path.home()
    with mock.running() as url:
        library = Library(url, given.rounds)
        sections: dict[str, Callable[[], Iterable[Figure]]] = {
            "library": library.targets,
            "wide": library.wide,
            "features": lambda: features.figures(library),
            "commands": lambda: library.commands(folder),
            "gateway": lambda: gateway.targets(url, given.rounds, given.peers, folder),
            "others": lambda: gateway.others(url, given.rounds, given.peers, folder),
            "variants": lambda: gateway.variants(url, given.rounds, folder),
            "apis": lambda: apis.figures(url, given.rounds, given.peers, folder),
            "admin": lambda: admin.figures(url, given.rounds, folder),
            "fairness": lambda: fairness.delays(folder),
            "media": lambda: media.saving(folder),
            "embeddings": lambda: embeddings.embedding(url, given.rounds, folder),
            "bridge": lambda: bridge.figures(library),
            "bulk": lambda: bulk.figures(folder, given.streams),
            "soak": lambda: soak.run(url, folder, given.streams),
        }
        for name in given.sections or SECTIONS:
            figures = list(sections[name]())
            print(report.table(figures), end="\n\n", flush=True)
            if given.write:
                report.write_section(name, report.table(figures))
                report.write_section("machine", machine())
                if name == "library":
                    report.write_chart(figures)


if __name__ == "__main__":
    main()
