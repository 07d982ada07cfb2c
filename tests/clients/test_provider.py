"""The simulated provider is what other tests and the benchmarks trust, so it is checked itself."""

import json

import pytest
from pydantic import TypeAdapter

from tests.account import Account, Bill
from tests.provider import Reply, Request

DOCUMENT = {"type": "text", "text": "word" * 2000}
MARKED = DOCUMENT | {"cache_control": {"type": "ephemeral"}}


def send(provider, shape, *blocks, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": list(blocks)}]} | fields
    path = "/v1/messages" if shape == "anthropic" else "/v1/chat/completions"
    return provider.answer(Request(path, {}, body, 0))


def test_replies_are_what_the_sdks_expect(provider, shape):
    if shape == "anthropic":
        from anthropic.types import Message as Whole
        from anthropic.types import RawMessageStreamEvent as Event
    else:
        from openai.types.chat import ChatCompletion as Whole
        from openai.types.chat import ChatCompletionChunk as Event
    provider.account = Account()
    provider.script = [Reply("hello", [("id", "echo", {"text": "x"})], thinking="hm")]
    assert Whole.model_validate(send(provider, shape, MARKED).body, strict=True).usage
    lines = send(provider, shape, MARKED, stream=True).body.decode().splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data: {")]
    read = TypeAdapter(Event).validate_python
    assert len([read(event, strict=True) for event in events if event != {"type": "ping"}]) > 5


def test_a_marked_prefix_is_written_once_and_then_read(provider):
    provider.account = account = Account()
    question = {"type": "text", "text": "why?"}
    for blocks in [DOCUMENT], [MARKED], [MARKED, question], [question, MARKED], [DOCUMENT]:
        send(provider, "anthropic", *blocks)
    assert [bill.input_cost for bill in account.bills] == [2000, 2500, 201, 2501.25, 2000]
    assert send(provider, "anthropic", *[MARKED] * 5).status == 400


def test_the_openai_shape_caches_unasked(provider):
    provider.account = account = Account()
    for question in "why?", "how?":
        send(provider, "openai", DOCUMENT, {"type": "text", "text": question})
    assert account.bill == Bill(input=2001 + 81, read=1920, output=4)


@pytest.mark.parametrize("limit", [{"requests_per_second": 0.02}, {"tokens_per_second": 40}])
def test_a_limit_refuses_until_it_is_raised(provider, shape, limit):
    provider.account = account = Account(**limit, window=100, headers=True)
    replies = [send(provider, shape, DOCUMENT) for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 429]
    assert int(replies[2].headers["retry-after"]) > 10
    account.window = 1000
    assert send(provider, shape, DOCUMENT).status == 200
