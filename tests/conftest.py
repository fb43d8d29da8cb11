"""Every test runs with no keys, no settings of the user's, and no way out of this machine."""

import ipaddress
import os
import re
import socket

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

_OUTSIDE = re.compile(
    r"^(DELTAIC|AWS|AZURE|GOOGLE|GEMINI|OPENAI|ANTHROPIC|OLLAMA|CO|FAL)_|_(API_KEY|TOKEN|PROXY)$",
    re.IGNORECASE,
)


def _check_host(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        local = host in (None, "", "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if not local:
        pytest.fail(f"A test tried to reach {host}")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    connect, getaddrinfo = socket.socket.connect, socket.getaddrinfo

    def guarded_connect(self, address):
        if isinstance(address, tuple):
            _check_host(address[0])
        return connect(self, address)

    def guarded_getaddrinfo(host, *args, **kwargs):
        _check_host(host)
        return getaddrinfo(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        for name in filter(_OUTSIDE.search, list(os.environ)):
            patch.delenv(name)
        patch.setenv(
            "UV_CACHE_DIR", os.environ.get("UV_CACHE_DIR", os.path.expanduser("~/.cache/uv"))
        )
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("XDG_DATA_HOME", str(home / "data"))
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG"):
            patch.setenv(name, str(home / "absent"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setattr(socket.socket, "connect", guarded_connect)
        patch.setattr(socket, "getaddrinfo", guarded_getaddrinfo)
        yield


@pytest.fixture
def anyio_backend():
    return "asyncio"
