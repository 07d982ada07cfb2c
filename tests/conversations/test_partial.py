import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runtime_support as rt
from tests.provider import Provider, Reply
from tests.support import examples, load_module, texts, thread

TYPES = """
type Line { item: string, count: int, price: float, kind: "goods" | "good", note: string? }
type Bill { lines: [Line], paid: bool }
type Refusal { reason: string }
type Box { value: int }
"""
LINE = {"item": 'a "b"\n😀é', "count": 1234, "price": -1.5e-7, "kind": "goods", "note": None}
BILL = {"lines": [LINE, LINE | {"kind": "good", "note": ""}], "paid": True}


def flow_of(returns, kind="llm", more=""):
    step = f'step a {{ {kind} "m" {{ "?"  {more}  returns {returns} }} }}'
    return load_module(thread(step, before=TYPES))


class Pieces(rt.ModelClient):
    def __init__(self, *replies, size=1):
        self.replies, self.size = [*replies], size

    def respond(self, request):
        reply = self.replies.pop(0)
        turn = rt.AgentTurn(reply) if isinstance(reply, str) else reply
        for at in range(0, len(turn.text), self.size):
            request.stream.write(turn.text[at : at + self.size])
        return turn


def stream(flow, client, partial=True):
    async def read():
        return [each async for each in flow.astream({}, llm_client=client, partial=partial)]

    return asyncio.run(read())


def values(events):
    return [each.value for each in events if isinstance(each, rt.Partial)]


def leads_to(part, whole, key=None):
    if isinstance(part, dict):
        return all(name in whole and leads_to(part[name], whole[name], name) for name in part)
    if isinstance(part, list):
        return len(part) <= len(whole) and all(map(leads_to, part, whole))
    is_text = isinstance(part, str) and key not in ("kind", "type")
    return whole.startswith(part) if is_text else part == whole


BILLS = flow_of("Bill")
LINES = st.fixed_dictionaries(
    {
        "item": texts(6),
        "count": st.integers(-(10**6), 10**6),
        "price": st.floats(-1e9, 1e9),
        "kind": st.sampled_from(["good", "goods"]),
        "note": st.none() | st.sampled_from(["\\u", '"}', "😀😀"]),
    }
)


@examples(40)
@given(st.lists(LINES, max_size=3), st.integers(1, 9), st.booleans(), st.sampled_from([None, 1]))
def test_each_value_leads_to_the_next_and_the_last_is_the_output(lines, size, escape, indent):
    bill = {"lines": lines, "paid": False}
    text = json.dumps(bill, ensure_ascii=escape, indent=indent)
    found = values(stream(BILLS, Pieces(text, size=size)))
    assert found[-1] == bill
    assert len(found) > len(lines)
    assert all(leads_to(a, b) and a != b for a, b in zip(found, found[1:], strict=False))


@pytest.mark.parametrize(
    ("returns", "reply", "expected"),
    [
        ("[int]", '{"value": [12, 345]}', [[], [12], [12, 345]]),
        ("[int]", "```json\n[12, 345]\n```", [[12], [12, 345]]),
        ("int", "123", [123]),
        ("Box", '<think>{"value": 1}</think>{"value": 23}', [{"value": 23}]),
        ("Box", 'Sure: {"extra": {"value": [1]}, "value": "23"}', [{}, {"value": 23}]),
        ("Box", "{'value': 23}", [{"value": 23}]),
        ("string", '{"value": "ab"}', ["a", "ab"]),
        ('"low" | "lower"', '"lower"', ["lower"]),
        (
            "Box | Refusal",
            '{"value_": {"type": "Refusal", "reason": "no"}}',
            [{}, *({"type": "Refusal"} | more for more in ({}, {"reason": "n"}, {"reason": "no"}))],
        ),
    ],
)
def test_any_type_and_any_dress(returns, reply, expected):
    assert values(stream(flow_of(returns), Pieces(reply))) == expected


@pytest.mark.parametrize("shape", ["openai", "anthropic", "responses"])
def test_a_rejected_reply_is_withdrawn_and_the_next_starts_afresh(shape):
    with Provider('{"lines": [{"item": "wrong"}]}', Reply(json.dumps(BILL))) as provider:
        events = stream(BILLS, provider.client(shape))
    (at,) = [n for n, each in enumerate(events) if isinstance(each, rt.Withdrawn)]
    assert values(events[:at])[-1] == {"lines": [{"item": "wrong"}]}
    assert len(later := values(events[at:])) > 10
    assert all(leads_to(each, BILL) for each in later)


def test_what_an_agent_wrote_beside_a_tool_call_is_withdrawn():
    aside = rt.AgentTurn('{"value": 1}', [rt.ToolCall("1", "echo", {"text": "x"})])
    events = stream(flow_of("Box", "agent", "tools [ echo ]"), Pieces(aside, '{"value": 2}'))
    shown = [getattr(e, "value", None) for e in events if isinstance(e, rt.Partial | rt.Withdrawn)]
    assert shown == [{"value": 1}, None, {"value": 2}]


def test_only_typed_steps_give_them_and_only_when_asked():
    assert values(stream(BILLS, Pieces(json.dumps(BILL)), partial=False)) == []
    assert values(stream(load_module(thread('step a { llm "m" { "?" } }')), Pieces("{}"))) == []


def test_the_values_of_a_long_reply_hold_no_more_than_a_multiple_of_it():
    text = "x" * 200_000
    found = values(stream(flow_of("string"), Pieces(json.dumps(text), size=50)))
    assert found[-1] == text
    assert sum(map(len, found)) < 300 * len(text)


@pytest.mark.parametrize("size", [1, 100])
def test_half_of_a_surrogate_pair_is_shown_as_a_replacement_character(size):
    client = Pieces(r'{"reason": "a\ud800b"}', '{"reason": "no"}', size=size)
    assert {"reason": "a\ufffdb"} in values(stream(flow_of("Refusal"), client))
