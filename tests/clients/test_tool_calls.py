import json
import re

import pytest

from runtime_support.clients.openai_compat import OpenAICompatClient
from runtime_support.core.calls import ModelRequest, ToolCall
from runtime_support.tools.calls import ToolSpec
from tests.provider import Reply, event_stream

USER = {"role": "user", "content": "hi"}
ECHO = ToolSpec("echo", "Repeats.", {"type": "object", "properties": {}})


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"text": "é"}, {"text": "é"}),
        ("", {}),
        (None, {}),
        ('{"text": ', '{"text": '),
        ('{"n": NaN}', '{"n": NaN}'),
        ([1], "[1]"),
    ],
)
def test_arguments_are_an_object_or_stay_text(provider, shape, ask, sent, received):
    provider.script = [Reply(tools=[("", "echo", sent)] * 2)]
    turn = ask(provider.client(shape), messages=[USER], tools=[ECHO])
    assert turn.tool_calls == (ToolCall("", "echo", received),) * 2


def second_request(provider, shape, ask):
    """The messages sent after a turn with thinking and two calls, which the run gave new ids."""
    calls = [("", "echo", {"a": 1}), ("", "echo", "{bad")]
    provider.script = [Reply("Looking.", calls, thinking="let me see"), "done"]
    client = provider.client(shape)
    turn = ask(client, messages=[USER], tools=[ECHO])
    assistant = {
        "role": "assistant",
        "text": turn.text,
        "tool_calls": [
            ToolCall(f"c{n}", c.name, c.arguments) for n, c in enumerate(turn.tool_calls)
        ],
        "provider_state": json.loads(json.dumps(turn.provider_state)),
    }
    results = [{"role": "tool", "tool_call_id": f"c{n}", "content": "r" * n} for n in range(2)]
    assert ask(client, messages=[USER, assistant, *results, USER], tools=[ECHO]).text == "done"
    return provider.requests[1].body["messages"][1:]


def test_an_openai_tool_loop(provider, ask):
    calls = [
        {"id": call_id, "type": "function", "function": {"name": "echo", "arguments": arguments}}
        for call_id, arguments in [("c0", '{"a": 1}'), ("c1", "{}")]
    ]
    assistant = {"role": "assistant", "content": "Looking.", "reasoning_content": "let me see"}
    assert second_request(provider, "openai", ask) == [
        assistant | {"tool_calls": calls},
        {"role": "tool", "tool_call_id": "c0", "content": ""},
        {"role": "tool", "tool_call_id": "c1", "content": "r"},
        USER,
    ]


def test_an_anthropic_tool_loop(provider, ask):
    assistant, user = second_request(provider, "anthropic", ask)
    assert assistant["content"] == [
        {"type": "thinking", "thinking": "let me see", "signature": "signed"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "c0", "name": "echo", "input": {"a": 1}},
        {"type": "tool_use", "id": "c1", "name": "echo", "input": {}},
    ]
    assert user["content"] == [
        {"type": "tool_result", "tool_use_id": "c0"},
        {"type": "tool_result", "tool_use_id": "c1", "content": "r"},
        {"type": "text", "text": "hi"},
    ]


def test_anthropic_gets_no_empty_message(provider):
    empty = {"role": "assistant", "text": " ", "tool_calls": []}
    provider.client("anthropic").agent_step("m", [USER, empty, USER], [])
    assert provider.requests[0].body["messages"] == [USER, USER]


def test_a_tool_name_that_providers_refuse_has_an_alias(provider, shape):
    def call_the_second(request):
        name = request.body["tools"][1].get("function", request.body["tools"][1])["name"]
        return Reply(tools=[("1", name if re.fullmatch(r"(?a)[\w-]{1,64}", name) else "?", {})])

    provider.script = [call_the_second]
    tools = [ToolSpec(name, "", ECHO.parameters) for name in ("查找", "搜索")]
    assert provider.client(shape).agent_step("m", [USER], tools).tool_calls[0].name == "搜索"


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_streamed_calls_without_their_own_index(provider, ask, index):
    signature = {"google": {"thought_signature": "s"}}
    entries = [
        {
            "id": "a",
            "function": {"name": "echo", "arguments": {"n": 1}},
            "extra_content": signature,
        },
        {"id": "b", "function": {"name": "echo", "arguments": '{"n"'}},
        {"id": "b", "function": {"name": "echo", "arguments": ": 2}"}},
    ]
    chunks = [{"choices": [{"delta": {"tool_calls": [entry | index]}}]} for entry in entries]
    provider.script = [event_stream(*chunks, "[DONE]")]
    turn = ask(provider.client("openai"), messages=[USER], tools=[ECHO])
    assert turn.tool_calls == (ToolCall("a", "echo", {"n": 1}), ToolCall("b", "echo", {"n": 2}))
    back = {
        "role": "assistant",
        "tool_calls": turn.tool_calls,
        "provider_state": turn.provider_state,
    }
    ask(provider.client("openai"), messages=[USER, back])
    assert provider.requests[1].body["messages"][1]["tool_calls"][0]["extra_content"] == signature


def test_a_schema_goes_with_tools_only_where_it_cannot_block_them(provider):
    request = ModelRequest("m", messages=[USER], tools=[ECHO], schema={"type": "integer"})
    provider.client("openai").respond(request)
    assert "response_format" not in provider.requests[0].body
    unsent = OpenAICompatClient("https://api.openai.com/v1")._wire(request).body()
    assert {"response_format", "max_completion_tokens"} <= set(unsent)
