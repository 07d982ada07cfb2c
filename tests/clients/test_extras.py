"""`headers=` and `extra_body=`."""

import pytest

import runtime_support as rt
from tests.provider import Provider, Raw

SECRET = "a-secret-of-azure"


@pytest.fixture(params=["openai", "responses", "anthropic"])
def shape(request):
    return request.param


def test_they_go_with_every_request(provider, shape):
    headers, extra = {"X-Team": "a", "User-Agent": "ours"}, {"top_k": 3}
    client = provider.client(shape, headers=headers, extra_body=extra)
    headers.clear()
    extra.clear()
    provider.script = [Raw(503), "ok"]
    assert client.complete("m", "hi") == "ok"
    for request in provider.requests:
        assert (request.headers["X-Team"], request.body["top_k"]) == ("a", 3)
        assert request.headers.get_all("User-Agent") == ["ours"]


def test_a_step_keeps_its_schema_and_tools(provider):
    extra = {"text": {"verbosity": "low"}, "tools": [{"type": "web_search"}]}
    request = rt.ModelRequest("m", schema={"type": "object"}, tools=[rt.ToolSpec("t", "", {})])
    provider.client("responses", extra_body=extra).respond(request)
    body = provider.requests[0].body
    assert set(body["text"]) == {"format", "verbosity"}
    assert [tool["type"] for tool in body["tools"]] == ["function", "web_search"]


def test_a_new_key_in_a_header_is_the_same_client(provider, shape):
    def identity(key, team):
        headers = {"Authorization": f"Bearer {key}", "X-Team": team}
        return provider.client(shape, headers=headers).identity

    assert identity(SECRET, "a") == identity("another-key", "a") != identity(SECRET, "b")


def test_a_key_in_a_header_follows_the_keys_rules(provider, shape, monkeypatch):
    for name in ("ANTHROPIC", "THREADLANG", "OPENAI"):
        monkeypatch.setenv(f"{name}_API_KEY", "for-another-provider")
    options = {"api_key": None, "headers": {"Api-Key": SECRET}}
    with pytest.raises(rt.LLMError, match="plain HTTP.*the header api-key"):
        provider.client(shape, base_url="http://models.invalid", **options)
    provider.script = [Raw(401, {"error": {"message": f"bad key {SECRET}"}})]
    with Provider("proxied") as proxy:
        monkeypatch.setenv("http_proxy", proxy.anthropic_url)
        with pytest.raises(rt.LLMError, match="check the header api-key") as caught:
            provider.client(shape, **options).complete("m", "hi")
    assert caught.value.provider_message == "bad key [hidden]"
    sent = provider.requests[0].headers
    assert (sent["api-key"], sent["authorization"], sent["x-api-key"]) == (SECRET, None, None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"headers": {"api-key": f"{SECRET}\nX: y"}}, "line break"),
        ({"headers": {f"api-key: {SECRET}": ""}}, "a name that HTTP does not allow"),
        ({"headers": {"api-key": None}}, "must be a string"),
        ({"headers": {"Content-Length": "1"}}, "leave it out"),
        ({"headers": [SECRET]}, "must map names"),
        ({"extra_body": {"seed": {1}}}, "must be JSON"),
        ({"extra_body": {"stream": True}}, "cannot set 'stream'"),
    ],
)
def test_bad_ones_are_refused_at_construction(provider, options, cause):
    with pytest.raises(rt.LLMError, match=cause) as caught:
        provider.client("openai", **options)
    assert SECRET not in str(caught.value)


def test_a_misspelt_keyword_is_refused(provider, shape):
    with pytest.raises(TypeError, match="unexpected keyword argument 'header'"):
        provider.client(shape, header={})
