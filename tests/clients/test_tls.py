"""Certificates and proxies, which every transport treats alike."""

import socketserver
import ssl
import threading

import pytest
import trustme

from runtime_support import LLMError
from tests.provider import KEY, Provider


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def provider(authority, monkeypatch, tmp_path):
    """A provider on https. The system's authorities, which are slow to load, are left out."""
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "other.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    server, context = Provider("ok"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.anthropic_url = f"https://127.0.0.1:{server.server_port}"
    server.openai_url = f"{server.anthropic_url}/v1"
    with server:
        yield server


def test_an_authority_is_trusted_once_it_is_named(provider, shape, ask, authority, tmp_path):
    with pytest.raises(LLMError, match=r"certificate was refused \(unable to get local") as caught:
        ask(provider.client(shape))
    assert caught.value.shared and "attempts" not in str(caught.value)
    authority.cert_pem.write_to_path(tmp_path / "other.pem", append=True)
    assert ask(provider.client(shape)).text == "ok"


def test_a_bad_certificate_file_is_named(provider, shape, ask, tmp_path):
    (tmp_path / "other.pem").write_text("no certificate")
    with pytest.raises(LLMError, match="SSL_CERT_FILE .*other.pem.*no PEM certificate"):
        ask(provider.client(shape))
    (tmp_path / "other.pem").unlink()
    with pytest.raises(LLMError, match="SSL_CERT_FILE .*No such file"):
        ask(provider.client(shape))


def test_a_proxy_that_wants_a_login_is_asked_once_and_sees_no_key(provider, shape, monkeypatch):
    seen = []

    class Refusing(socketserver.StreamRequestHandler):
        def handle(self):
            seen.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            self.wfile.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Refusing) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.005], daemon=True).start()
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{proxy.server_address[1]}")
        try:
            with pytest.raises(LLMError, match="HTTP 407: the proxy wants a user name") as caught:
                provider.client(shape, headers={"api-key": KEY}).complete("m", "hi")
        finally:
            proxy.shutdown()
    assert (len(seen), caught.value.status) == (1, 407) and KEY not in seen[0]
