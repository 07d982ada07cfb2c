"""What tools return, as a model or a step gets it."""

import asyncio
import collections
import datetime
import enum
import ipaddress
import itertools
import sqlite3
import uuid
from decimal import Decimal
from pathlib import PurePosixPath

import pydantic
import pytest

import runtime_support as rt
from runtime_support.tools import results
from tests.support import Replies, thread

AGENT = thread('step a { agent "m" { tools [f] "p" } }', "text { steps.a.output }")
Pair = collections.namedtuple("Pair", "n price")
Level = enum.Enum("Level", {"LOW": "low"})


class Item(pydantic.BaseModel):
    n: int = 1
    price: Decimal = Decimal("1.50")


def rows(query="select 1 as n, 1.5 as price"):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute(query)


async def streamed():
    await asyncio.sleep(0)
    yield Pair(1, 1.5)


async def later():
    return rows()


@pytest.fixture
def told(run):
    def told(function):
        client = Replies(rt.AgentTurn("", [rt.ToolCall("1", "f", {})]))
        return run(AGENT, llm_client=client, tools={"f": function}).output

    return told


def step(returns):
    before = f"type Line {{ n: int, price: float }} tool f() -> {returns}"
    return thread("step s { tool f { } }", "text { steps.s.output }", before=before)


@pytest.mark.parametrize(
    "function",
    [
        lambda: rows(),
        lambda: rows().fetchall(),
        lambda: map(Pair, [1], [1.5]),
        lambda: {"k": Pair(1, 1.5)}.values(),
        lambda: streamed(),
        streamed,
        later,
    ],
)
def test_rows_keep_their_names(run, told, function):
    expected = '[{"n":1,"price":1.5}]'
    assert told(function) == run(step("[Line]"), tools={"f": function}).output == expected


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"b", "c", "a"}, '["a","b","c"]'),
        ({1, "a", None}, '["a",1,null]'),
        ("é".encode(), "é"),
        (
            [Decimal("1.10"), Level.LOW, PurePosixPath("a/b"), range(2)],
            '["1.10","low","a/b",[0,1]]',
        ),
        ({datetime.date(2020, 1, 2): 1, 2: 2, None: 3}, '{"2020-01-02":1,"2":2,"null":3}'),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (ipaddress.ip_network("192.0.2.0/24"), "192.0.2.0/24"),
        ([Item()], '[{"n":1,"price":"1.50"}]'),
        ([float("nan"), float("-inf")], '["NaN","-Infinity"]'),
        (rows("select 1 as id, 2 as id").fetchone(), '{"id":1,"id:1":2}'),
    ],
)
def test_a_model_gets_json(told, value, text):
    assert told(lambda: value) == text


@pytest.mark.parametrize(
    ("returns", "value", "text"),
    [
        ("Line", Item(), '{"n":1,"price":1.5}'),
        ("Line", {"n": Decimal(1), "price": Decimal("1.5"), "x": object()}, '{"n":1,"price":1.5}'),
        ("[int]", Pair(1, 2), "[1,2]"),
        (
            "[string]",
            [Decimal("1.10"), datetime.date(2020, 1, 2), b"a"],
            '["1.10","2020-01-02","a"]',
        ),
    ],
)
def test_the_declared_type_settles_a_form(run, returns, value, text):
    assert run(step(returns), tools={"f": lambda: value}).output == text


@pytest.mark.parametrize("value", [float("nan"), Decimal("1.5"), object()])
def test_a_step_gets_no_guess(run, value):
    with pytest.raises(rt.ToolError, match="result"):
        run(step("int?"), tools={"f": lambda: value})


CLOSED = rows()
CLOSED.connection.close()
CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"a": [object()]}, "class object, with no JSON form"),
        (ValueError("no"), "class ValueError"),
        (print, "no JSON form"),
        (b"\xff", "not UTF-8"),
        (CLOSED, "ProgrammingError"),
        (CYCLE, "contains itself"),
    ],
)
def test_a_result_with_no_json_form_is_explained_and_a_write_is_not_denied(told, value, cause):
    unknown = told(lambda: value)
    assert unknown.startswith("error: UnusableResult: the tool ran to its end")
    written = told(rt.tool(side_effects=True)(lambda: value))
    assert written.startswith("The tool ran to its end, so do not repeat this call.")
    assert cause in unknown and cause in written and "0x" not in unknown + written


@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_endless_generator_is_closed_within_its_call(told, monkeypatch, asynchronous):
    monkeypatch.setattr(results, "MAX_ITEMS", 100)
    keys = []

    def plain():
        try:
            keys.append(rt.idempotency_key())
            yield from itertools.count()
        finally:
            keys.append(rt.idempotency_key())

    async def awaited():
        try:
            keys.append(rt.idempotency_key())
            while True:
                yield 0
        finally:
            keys.append(rt.idempotency_key())

    text = told(awaited if asynchronous else plain)
    assert "stopped partway" in text and "more than 100 items" in text
    assert keys == [keys[0]] * 2


def test_large_items_end_a_generator_early(told):
    assert "over the limit" in told(lambda: itertools.repeat("x" * 2**20))


def test_a_generators_error_is_the_tools_error(run, told):
    def f():
        yield 1
        raise ValueError("no such record")

    assert told(f) == "error: ValueError: no such record"
    with pytest.raises(rt.ToolError, match="ValueError: no such record"):
        run(step("[int]"), tools=[f])


def test_only_a_described_tool_is_known_to_have_no_effects(run):
    def f():
        return "called"

    def dry(tool, before=""):
        return run(before + AGENT, llm_client=rt.DryRunClient(), tools={"f": tool}).output

    with pytest.warns(UserWarning, match="dry run: f may have side effects"):
        told = dry(f)
    assert "f may have side effects, and was not called" in told
    assert "@rt.tool(side_effects=False)" in told
    assert dry(f, "tool f() -> string ") == "[dry-run:m] called"
    assert dry(rt.FunctionTool(rt.ToolSpec("f", "", {}), lambda _: f())) == "[dry-run:m] called"
    assert dry(rt.tool(side_effects=False)(f)) == "[dry-run:m] called"
