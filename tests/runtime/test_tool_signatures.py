"""A tool's signature means what pydantic makes of it."""

import enum
import functools
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NotRequired, Protocol, TypedDict, Unpack
from uuid import UUID

import jsonschema
import msgspec
import pydantic
import pytest
from pydantic import AfterValidator, Field

import runtime_support as rt
from tests.support import Replies, thread


@pytest.fixture
def ask(run):
    """What a model is told when it calls the function, and the schema that it was shown."""

    def ask(function, arguments, before=""):
        client = Replies(rt.AgentTurn("", [rt.ToolCall("1", "f", arguments)]))
        told = run(agent(before), llm_client=client, tools={"f": function}).output
        return told, client.tools[0].parameters

    return ask


def agent(before=""):
    return thread(
        'step a { agent "m" { tools [f] "p" } }', "text { steps.a.output }", before=before
    )


def taking(hint):
    @rt.tool(side_effects=False)
    def f(x: hint):
        f.got.append(x)
        return "ok"

    f.got = []
    return f


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel, strict=True):
    kind: Literal["dog"]
    born: date


class Level(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Tree(TypedDict):
    size: Annotated[int, Field(gt=0)]
    below: NotRequired[list["Tree"]]


@dataclass
class Forest:
    trees: list[Tree]


class Point(msgspec.Struct):
    x: Annotated[int, msgspec.Meta(ge=3)]


DOG = Dog(kind="dog", born=date(2020, 1, 2))
KEY = "12345678-1234-4234-8234-123456789012"
HINTS = [
    (Annotated[int, Field(ge=1, le=8)], 3.0, 3, 500),
    (int, 3.0, 3, 3.7),
    (Annotated[float, Field(gt=0, lt=1)], 0.5, 0.5, 1),
    (Annotated[int, Field(lt=-7, multiple_of=5)], -15, -15, -11),
    (Annotated[int, Field(gt=10**6)], 10**7, 10**7, 10**6),
    (Annotated[str, Field(min_length=9, max_length=9)], "123456789", "123456789", "1"),
    (Annotated[str, Field(pattern=r"^[A-Z]{3}-\d", min_length=7)], "ABC-123", "ABC-123", "abc"),
    (Annotated[str, AfterValidator(str.upper)], "a", "A", 1),
    (Annotated[set[int], Field(min_length=2)], [1, 2], {1, 2}, [1, 1]),
    (Annotated[dict[str, int], Field(min_length=1)], {"a": 1}, {"a": 1}, {}),
    (Annotated[int | None, Field(ge=2)], None, None, 1),
    (tuple[int, date], [1, "2020-01-02"], (1, DOG.born), [1]),
    (Cat | Dog, {"kind": "dog", "born": "2020-01-02"}, DOG, {"kind": "fish"}),
    (Annotated[Dog | Cat, Field(discriminator="kind")], {"kind": "cat"}, Cat(kind="cat"), {}),
    (Level, "high", Level.HIGH, "middle"),
    (Path, "a/b", Path("a/b"), 1),
    (datetime, "2020-01-02T03:04:05", datetime(2020, 1, 2, 3, 4, 5), "noon"),
    (Annotated[Decimal, Field(gt=0)], 19.99, Decimal("19.99"), "-1"),
    (UUID, KEY, UUID(KEY), "key"),
    (Tree | None, {"size": 1}, {"size": 1}, {"size": 1, "below": [{"size": 0}]}),
    (Forest, {"trees": [{"size": 1}]}, Forest([{"size": 1}]), {"trees": [{"size": 0}]}),
    (list[Point], [{"x": 3}], [Point(3)], [{"x": 2}]),
]


@pytest.mark.parametrize(("hint", "sent", "meant", "wrong"), HINTS, ids=range(len(HINTS)))
def test_a_hint_is_shown_enforced_and_met_by_a_dry_run(run, ask, hint, sent, meant, wrong):
    f = taking(hint)
    told, schema = ask(f, {"x": sent})
    assert (told, f.got, type(f.got[0])) == ("ok", [meant], type(meant))
    jsonschema.validate({"x": sent}, schema)
    assert ask(f, {"x": wrong})[0].startswith("error: InvalidArguments: ")
    assert len(f.got) == 1
    assert run(agent(), llm_client=rt.DryRunClient(), tools=[f]).output == "[dry-run:m] ok"


@pytest.mark.parametrize("before", ["", "tool f(x: int) -> string"])
def test_a_model_is_told_a_limit_before_and_after(run, ask, before):
    f = taking(Annotated[int, Field(ge=1, le=8, description="Seats.")])
    told, schema = ask(f, {"x": 500}, before)
    assert told == "error: InvalidArguments: Input should be less than or equal to 8 - at `$.x`"
    limits = {"type": "integer", "minimum": 1, "maximum": 8, "description": "Seats."}
    assert schema["properties"] == {"x": limits}
    run(agent(before), llm_client=rt.DryRunClient(), tools=[f])
    assert f.got == [1]


def test_defaults_and_aliases(ask):
    log = []

    def f(
        from_: Annotated[str, Field(alias="from")],
        /,
        _n: int = Field(default=2, le=8),
        schema: list[str] = Field(default_factory=list),  # noqa: B008
        key: str = "secret",
        into: list = log,
    ):
        into.append([from_, _n, schema, key])

    _, schema = ask(f, {"from": "here"})
    assert log == [["here", 2, [], "secret"]]
    assert schema["required"] == ["from"]
    assert "secret" not in str(schema)


def test_keyword_arguments_are_typed_and_let_nothing_else_in(ask):
    def f(n: Annotated[int, Field(alias="N", le=8)] = 1, key="", **days: date):
        return [n, key, {name: day.year for name, day in days.items()}]

    bound = functools.partial(f, key="mine")
    assert ask(bound, {"due": "2020-01-02"})[0] == '[1,"mine",{"due":2020}]'
    for arguments in ({"due": "soon"}, {"key": "2020-01-02"}, {"n": "2020-01-02"}):
        assert "InvalidArguments" in ask(bound, arguments)[0]

    def unpacking(**tree: Unpack[Tree]):
        return tree

    assert ask(unpacking, {"size": 1.0})[0] == '{"size":1}'
    assert "greater than 0" in ask(unpacking, {"size": 0})[0]


@pytest.mark.parametrize("before", ["", "tool f(n: int) -> int"])
def test_a_function_that_validates_itself_is_validated_once(ask, before):
    @pydantic.validate_call
    def f(n: Annotated[int, AfterValidator(lambda n: n * 2)]):
        return n

    assert ask(f, {"n": 2}, before)[0] == "4"


def test_a_hint_that_json_cannot_give_is_refused_before_the_run(ask):
    with pytest.raises(rt.SetupError, match="tool 'f' has hints that give no schema.*Popen"):
        ask(taking(subprocess.Popen), {})


@pytest.mark.parametrize(
    ("given", "expected"),
    [("", [5, 6, 7, None, 9]), ("a = null, b = null, c = null", [5, None, 7, None, 9])],
)
def test_an_argument_that_is_left_out_takes_the_functions_default(run, given, expected):
    def f(d, a: int = 5, b: int | None = 6, c: int = Field(default=7), e: int = Field(default=9)):
        return [a, b, c, d, e]

    before = "tool f(a: int?, b: int?, c: int?, d: int?) -> [int?]"
    source = thread(f"step s {{ tool f {{ {given} }} }}", "value { steps.s.output }", before=before)
    assert run(source, tools=[f]).output == expected


def test_a_declared_tool_gets_what_its_hints_name(ask):
    class Sized(Protocol):
        size: int

    def f(
        day: date,
        level: Level,
        trees: list[Tree],
        like: Sized,
        plain: Sequence,
        user_id: Annotated[UUID, Field(alias="userId")],
    ):
        return f"{day.year} {level.name} {trees} {like.size} {plain[0].size} {user_id.version}"

    before = (
        "type A { size: int } type B { size: int } tool f(day: string, level: string, "
        "trees: [A]?, like: B, plain: [B], userId: string) -> string"
    )
    one = {"size": 1}
    sent = {"day": "2020-01-02", "level": "low", "like": one, "plain": [one], "userId": KEY}
    told, schema = ask(f, {**sent, "trees": [one]}, before)
    assert told == "2020 LOW [{'size': 1}] 1 1 4"
    assert schema["properties"]["level"]["enum"] == ["low", "high"]
    tree = schema["properties"]["trees"]["anyOf"][0]["items"]
    assert tree["properties"]["size"]["exclusiveMinimum"] == 0


def test_tools_that_need_no_pydantic_do_not_load_it():
    code = """
import sys, threadlang, runtime_support as rt
def f(n: int, tags: list[str], note: str | None = None) -> int: return n
def g(): return "x"
program = threadlang.parse_program('''tool f(n: int, tags: [string], note: string?) -> int
thread T { steps { step a { agent "m" { tools [f, g, calculator] "p" } } } emit text { "" } }''')
threadlang.run_program(program, {}, rt.DryRunClient(), [f, g])
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("before", ["", "tool f(x: string) -> string"])
def test_a_limit_that_cannot_be_enforced_is_refused(ask, before):
    with pytest.raises(rt.SetupError, match="regex"):
        ask(taking(pydantic.constr(pattern="(?=a)a")), {"x": "b"}, before)


def test_a_dry_run_unfolds_a_recursive_type_once(run):
    f = taking(Tree)
    run(agent(), llm_client=rt.DryRunClient(), tools=[f])
    assert f.got == [{"size": 1, "below": [{"size": 1}]}]


class Seat(pydantic.BaseModel):
    row: int
    deck: Literal[0, 1] = 0


class Berth(pydantic.BaseModel):
    row: int = Field(validation_alias=pydantic.AliasChoices("row", "line"))


class Stars(enum.IntEnum):
    ONE = 1
    TWO = 2


class Dimmer(pydantic.BaseModel):
    kind: Literal["dimmer"]
    on: int


class Switch(pydantic.BaseModel):
    kind: Literal["switch"]
    on: bool


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (Stars, True),
        (Literal[1, 2], True),
        (Literal[1, "all"] | None, True),
        (dict[str, tuple[bool, Stars]], {"a": [True, True]}),
        (Seat, {"row": 1, "deck": False}),
        (Dimmer | Switch, {"kind": "dimmer", "on": True}),
        (int | str, True),
        (Berth, {"line": True}),
        (int, True),
        (float | None, False),
        (Annotated[int, Field(le=8)], True),
        (list[int], ["2", True]),
        (Seat | None, {"row": True}),
        (Seat | Switch, {"row": True}),
        (list[int] | Literal["all", 0], [True]),
        (Literal[True] | int, False),
    ],
)
def test_a_bool_is_no_number(ask, hint, given):
    f = taking(hint)
    assert "at `$.x" in ask(f, {"x": given})[0]
    assert f.got == []


def test_a_bool_is_taken_where_the_hint_allows_one(ask):
    f = taking(tuple[int | bool, int])
    ask(f, {"x": [True, 3.0]})
    assert repr(f.got) == "[(True, 3)]"


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (Literal[True, 2], True),
        (Stars | bool, False),
        (Annotated[int, pydantic.BeforeValidator(int)], True),
        (dict[str, object], {"a": [True]}),
        (Dimmer | Switch, {"kind": "switch", "on": True}),
        (Seat, {"row": 1, "window": True}),
        (Seat | dict[str, object], {"row": True}),
        (Seat | pydantic.JsonValue, {"row": True}),
        (Seat | Cat, {"kind": "cat", "row": True}),
        (list[int] | object, [True]),
    ],
)
def test_a_bool_beside_a_number_is_not_refused(ask, hint, given):
    f = taking(hint)
    ask(f, {"x": given})
    assert f.got == [pydantic.TypeAdapter(hint).validate_python(given)]
