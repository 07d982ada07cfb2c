from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from runtime_support.core.calls import AgentTurn, ModelRequest, ToolCall
from runtime_support.errors import LLMError
from runtime_support.testing.scripted import ScriptedClient


@dataclass
class Finding:
    note: str
    lines: list


def ask(client, step="s", site=None, **fields):
    return client.respond(ModelRequest("m", "prompt", step, site or step, **fields))


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("as is", "as is"),
        (None, "null"),
        ({"a": 1}, '{"a": 1}'),
        (Finding("é", [1]), '{"note": "é", "lines": [1]}'),
        (("a", "b"), '["a", "b"]'),
        ([["a", "b"]], '["a", "b"]'),
        (lambda request: [request.prompt], '["prompt"]'),
        (AgentTurn("done"), "done"),
    ],
)
def test_kinds_of_reply(reply, text):
    assert ask(ScriptedClient({"s": reply})).text == text


def test_a_series_is_used_in_order_and_runs_out():
    call = ToolCall("1", "echo", {"text": "x"})
    client = ScriptedClient({"s": [call, LLMError("down"), TimeoutError, "ok"]})
    assert ask(client).tool_calls == (call,)
    for error in (LLMError, TimeoutError):
        with pytest.raises(error):
            ask(client)
    assert ask(client).text == "ok"
    with pytest.raises(LLMError, match="step 's': this is call 5 and the list has 4"):
        ask(client)


def test_the_most_exact_key_wins():
    client = ScriptedClient({"x": "name", "sub/x": "path", "sub[1]/x": "site"})
    sites = ["sub[1]/x", "sub[2]/x", "x[0]"]
    assert [ask(client, "x", site).text for site in sites] == ["site", "path", "name"]
    assert [request.site for request in client.requests] == sites


def test_mistakes_name_the_step():
    with pytest.raises(LLMError, match="no reply for step 's', only for 'other'"):
        ask(ScriptedClient({"other": "x"}))
    with pytest.raises(LLMError, match="step 's' is no JSON.*type set"):
        ask(ScriptedClient({"s": {1}}))


def test_requests_keep_the_messages_as_they_were():
    client, messages = ScriptedClient({"s": "x"}), [{"role": "user", "content": "hi"}]
    ask(client, messages=messages)
    messages.append({})
    assert len(client.requests[0].messages) == 1


def test_threads_each_get_their_own_reply():
    client = ScriptedClient({"s": list(range(200))})
    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(lambda _: int(ask(client).text), range(200))) == [*range(200)]
