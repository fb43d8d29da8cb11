import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import deltaic
from tests.core.helpers import (
    KEY,
    MODEL,
    answer,
    chunk,
    collect,
    endless,
    every_client,
    serving,
    table,
)
from tests.support import ROOT, CannedServer


@pytest.fixture
def server():
    with CannedServer(answer()) as server:
        yield server


def key_sent(server, **settings):
    deltaic.Client(**settings).complete(MODEL, "Hi", protocol="openai-chat")
    return server.requests[-1].headers["authorization"].removeprefix("Bearer ")


def write(path, server, key="from-file"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'[providers.openai]\nbase_url = "{server.url}"\napi_key = "{key}"\n')
    return path


def test_arguments_win_over_variables_which_win_over_the_file(server, tmp_path, monkeypatch):
    monkeypatch.setenv("DELTAIC_CONFIG", str(write(tmp_path / "any.toml", server)))
    assert key_sent(server) == "from-file"
    monkeypatch.setenv("DELTAIC_PROVIDERS__OPENAI__API_KEY", "from-variable")
    assert key_sent(server) == "from-variable"
    assert key_sent(server, providers={"openai": {"api_key": "from-argument"}}) == "from-argument"


def test_the_vendors_usual_variables_work(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1/")
    monkeypatch.setenv("OPENAI_API_KEY", "from-vendor\n")
    assert key_sent(server) == "from-vendor"
    assert server.requests[0].path == "/v1/chat/completions"


def test_a_key_never_goes_to_an_address_that_it_was_not_set_with(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-vendor")
    elsewhere = {"openai": {"base_url": server.url + "/elsewhere"}}
    for config in (None, write(tmp_path / "any.toml", server)):
        with pytest.raises(deltaic.SettingsError, match="needs a key"):
            key_sent(server, providers=elsewhere, config=config)
    assert not server.requests


def test_the_users_config_folder_is_read_and_the_working_directory_is_not(
    server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("config.toml", "deltaic.toml"):
        write(tmp_path / name, server)
    assert deltaic.Client().settings.providers == {}
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    write(tmp_path / "deltaic/config.toml", server, "from-home")
    assert key_sent(server) == "from-home"


def test_a_second_instance_has_its_own_key_variable(server, monkeypatch):
    eu = {"type": "openai", "base_url": server.url, "api_key_env": "EU_KEY"}
    with pytest.raises(deltaic.SettingsError, match="EU_KEY"):
        deltaic.Client(providers={"eu": eu}).complete("eu/gpt-4.1", "Hi")
    monkeypatch.setenv("EU_KEY", "european")
    deltaic.Client(providers={"eu": eu}).complete("eu/gpt-4.1", "Hi", protocol="openai-chat")
    assert server.requests[0].headers["authorization"] == "Bearer european"


def test_a_file_as_windows_saves_it_reads_the_same(server, tmp_path):
    path = write(tmp_path / "any.toml", server)
    text = (
        path.read_text().replace("providers.openai", "Providers.OpenAI").replace("\n", "\r\n\r\n")
    )
    path.write_bytes(text.encode("utf-8-sig"))
    assert key_sent(server, config=path) == "from-file"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[providers.openai\n", "line 1"),
        ("retrys = 1", "Did you mean 'retries'"),
        ("[limits]\nidle_second = 1", "Did you mean 'idle_seconds'"),
        ("[limits]\nidle_seconds = -1", "limits.idle_seconds"),
        (f"providers = '{KEY}'", "providers"),
        ("[providers.opnai]\napi_key = 'k'", "Did you mean 'openai'"),
        (f"[providers.openai]\napikey = '{KEY}'", "Did you mean 'api_key'"),
        (f'[providers.openai]\napi_key = "{KEY}\\r\\nx: y"', "printable ASCII"),
        ("[providers.openai]\nbase_url = 'localhost:80'", "http://"),
        (f"[providers.openai]\nbase_url = 'http://me:{KEY}@localhost'", "Credentials belong"),
        ("[models.'openai/x']\nstreamin = 'unsupported'", "Did you mean 'streaming'"),
        ("[models.'openai/x']\nstreaming = 'unsuported'", "Did you mean 'unsupported'"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_quoted(tmp_path, text, message):
    (tmp_path / "any.toml").write_text(text)
    with pytest.raises(deltaic.SettingsError, match=message) as raised:
        deltaic.Client(config=tmp_path / "any.toml").plan(MODEL)
    assert KEY not in f"{raised.value} {raised.value.__context__}"


def test_a_named_file_that_is_absent_is_an_error(tmp_path):
    with pytest.raises(deltaic.SettingsError, match="absent"):
        deltaic.Client(config=tmp_path / "absent.toml")


def test_the_proxy_variables_are_honoured(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    with serving(answer("Direct")) as (target, settings):
        assert deltaic.Client(**settings).complete(MODEL, "Hi").text == "Hello"
        assert server.requests[0].path == f"{target.url}/chat/completions"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert deltaic.Client(**settings).complete(MODEL, "Hi").text == "Direct"


def test_settings_of_the_first_release_still_open():
    client = deltaic.Client(config=ROOT / "tests/core/stored/settings-1.toml")
    assert client.plan("eu/my-finetune").strategy("streaming") == "plain_request"
    assert (client.settings.retries, client.settings.limits.idle_seconds) == (1, 30)


@pytest.mark.parametrize(
    ("quirks", "message"),
    [
        ({"max_token_field": "max_tokens"}, r"openai\.quirks.*Did you mean 'max_tokens_field'"),
        ({"thinking_off": "disabled"}, "no quirk 'thinking_off'.*seed_field"),
        ({"seed_field": "sead"}, "`seed_field` is wrong"),
    ],
)
def test_a_mistake_in_a_quirk_is_named(quirks, message):
    with pytest.raises(deltaic.SettingsError, match=message):
        deltaic.Client(providers={"openai": {"quirks": quirks}}).plan(MODEL)


def test_a_quirk_from_a_variable_has_its_type(monkeypatch):
    monkeypatch.setenv("DELTAIC_PROVIDERS__OPENAI__QUIRKS__MISSING_REASON_IS_CUT", "False")
    assert deltaic.Client().capabilities(MODEL).quirks["missing_reason_is_cut"] is False


def certify(path, address):
    """Write a key and a self-signed certificate, and return a server's context for them."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@every_client
@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
def test_a_certificate_must_be_trusted_and_name_the_host(kind, address, tmp_path, monkeypatch):
    def failure():
        return collect(kind, settings, MODEL, "Hi")[-1].error

    stall = endless(b":\n\n", first=chunk(content="Half"), pause=30)
    with CannedServer(stall, tls=certify(tmp_path / "cert.pem", address)) as server:
        limits = {"idle_seconds": 0.05}
        settings = {"providers": {"openai": table(server)}, "retries": 0, "limits": limits}
        assert "CERTIFICATE_VERIFY_FAILED" in failure().detail
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        outcome = failure().type, len(server.requests)
    assert outcome == (("timeout", 1) if address == "127.0.0.1" else ("connection_failed", 0))


def test_certificates_that_cannot_be_read_are_named(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    providers = {"openai": table(server, base_url=server.url.replace("http", "https"))}
    with pytest.raises(deltaic.SettingsError, match=r"absent\.pem"):
        deltaic.Client(providers=providers).complete(MODEL, "Hi")
