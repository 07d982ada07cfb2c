import base64

import pytest

from runtime_support.clients.anthropic import AnthropicClient
from runtime_support.clients.openai_compat import OpenAICompatClient
from runtime_support.errors import LLMError
from tests.provider import KEY, Provider, Raw


def test_anthropic_needs_a_key(provider):
    with pytest.raises(LLMError, match="set ANTHROPIC_API_KEY"):
        AnthropicClient(base_url=provider.anthropic_url)


def test_settings_come_from_the_environment(provider, monkeypatch):
    monkeypatch.setenv("THREADLANG_BASE_URL", provider.openai_url + "/?version=2")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.anthropic_url)
    monkeypatch.setenv("THREADLANG_API_KEY", " key-one\r\n")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-two")
    assert OpenAICompatClient().complete("m", "") == AnthropicClient().complete("m", "") == "ok"
    first, second = provider.requests
    assert first.path == "/v1/chat/completions?version=2"
    assert first.headers["Authorization"] == "Bearer key-one" and "key-two" in str(second.headers)


def test_openais_key_is_for_openai_alone(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.script = [Raw(401)]
    with pytest.raises(LLMError, match="no API key was sent; set THREADLANG_API_KEY"):
        OpenAICompatClient(provider.openai_url).complete("m", "hi")
    assert "Authorization" not in provider.requests[0].headers
    # Constructing a client connects to nothing.
    ends = ["/v1", ":443", ".example/v1", ":8443/v1"]
    keys = [OpenAICompatClient(f"https://api.openai.com{end}")._endpoint.key for end in ends]
    assert keys == [KEY, KEY, "", ""]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"base_url": "http://models.invalid/v1"}, "plain HTTP"),
        ({"base_url": "http://127.0.0.1.invalid"}, "plain HTTP"),
        ({"base_url": "localhost:11434"}, "must be http"),
        ({"base_url": "http://localhost:port"}, "must be http"),
        ({"base_url": f"https://me:{KEY}@localhost"}, "user name or password"),
        ({"api_key": f"{KEY}\nX: y"}, "line break"),
        ({"api_key": f"“{KEY}”"}, "outside ASCII"),
        ({"max_tokens": 0}, "positive integer"),
        ({"timeout": float("nan")}, "positive number"),
    ],
)
def test_bad_settings_are_refused_at_construction(provider, shape, options, cause):
    with pytest.raises(LLMError, match=cause) as caught:
        provider.client(shape, **options)
    assert KEY not in str(caught.value)


def test_a_redirect_is_not_followed(provider, shape, ask):
    with Provider("elsewhere") as other:
        provider.script = [Raw(307, headers={"Location": other.openai_url})]
        with pytest.raises(LLMError, match="redirects are not followed"):
            ask(provider.client(shape))
        assert not other.requests


def test_the_environments_proxy_is_used(provider, ask, monkeypatch):
    with Provider("proxied") as proxy:
        monkeypatch.setenv("http_proxy", f"me:p%40ss@127.0.0.1:{proxy.server_port}")
        assert ask(provider.client("openai", api_key="")).text == "proxied"
        login = proxy.requests[0].headers["Proxy-Authorization"]
        assert base64.b64decode(login.split()[1]) == b"me:p@ss"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert ask(provider.client("openai", api_key="")).text == "ok"


def test_a_key_in_plain_http_goes_round_the_proxy(provider, shape, ask, monkeypatch):
    with Provider("proxied") as proxy:
        monkeypatch.setenv("http_proxy", proxy.anthropic_url)
        assert ask(provider.client(shape)).text == "ok"
