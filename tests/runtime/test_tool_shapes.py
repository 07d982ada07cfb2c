"""The callables that applications hand over as tools."""

import functools
import types
from dataclasses import dataclass
from typing import TypedDict
from unittest.mock import AsyncMock, Mock

import jsonschema
import pydantic
import pytest

import runtime_support as rt
from tests.support import Replies, load_module, thread

AGENT = thread('step a { agent "m" { tools [f] "p" } }', "text { steps.a.output }")


def calling(**arguments):
    return Replies(rt.AgentTurn("", [rt.ToolCall("1", "f", arguments)]))


def search(index, query: str, key: str = "none"):
    """Search."""
    return f"{index} {query} {key}"


@dataclass
class Searcher:  # Not hashable.
    index: str

    def __call__(self, query: "str"):
        """Search."""
        return search(self.index, query, "secret")

    @classmethod
    def anywhere(cls, query: str, /):
        """Search."""
        return search("docs", query, "secret")


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(search, "docs", key="secret"),
        functools.partial(functools.cache(search), "docs", key="secret"),
        Searcher("docs"),
        Searcher.anywhere,
    ],
)
def test_a_model_sees_and_sets_only_what_is_not_bound(run, function):
    client = calling(query="q")
    assert run(AGENT, llm_client=client, tools={"f": function}).output == "docs q secret"
    (spec,) = client.tools
    assert spec.description == "Search."
    assert spec.parameters["properties"] == {"query": {"type": "string"}}
    refused = run(AGENT, llm_client=calling(query="q", key="mine"), tools={"f": function})
    assert "no parameter `key`" in refused.output


class Mailer:
    @rt.tool(side_effects=True)
    def method(self, to: str = ""):
        raise AssertionError

    __call__ = method

    @rt.tool(side_effects=True)
    @staticmethod
    def static():
        raise AssertionError

    @rt.tool(side_effects=True)
    @classmethod
    def of_class(cls):
        raise AssertionError


@pytest.mark.parametrize(
    "function",
    [Mailer(), Mailer.static, Mailer.of_class, functools.partial(Mailer().method, to="all")],
)
def test_side_effects_survive_wrapping(run, function):
    result = run(AGENT, llm_client=rt.DryRunClient(), tools={"f": function})
    assert "was not called" in result.output


@pytest.mark.parametrize("kind", [Mock, AsyncMock])
def test_a_mock_gets_the_models_arguments(run, kind):
    mock = kind(return_value="found")
    assert run(AGENT, llm_client=calling(query="q"), tools={"f": mock}).output == "found"
    mock.assert_called_once_with(query="q")


def test_a_list_of_functions_and_a_generator_result(run):
    def f():
        yield from "ab"

    assert run(AGENT, llm_client=calling(), tools=[f]).output == '["a","b"]'


def test_a_registry_names_a_partial_and_keeps_order():
    registry = rt.default_registry()
    registry.register(functools.partial(search, "docs"))
    assert registry.names() == ["echo", "calculator", "search"]


def test_misplaced_tools_are_explained(run):
    with pytest.raises(rt.SetupError, match="pass an instance"):
        run(AGENT, llm_client=calling(), tools=type("Tools", (), {"f": Mailer.method}))
    module = types.ModuleType("mine")
    module.f = search
    with pytest.raises(rt.SetupError, match=r"mine\.__all__"):
        run(AGENT, llm_client=calling(), tools=module)


class LineModel(pydantic.BaseModel):
    count: int


class Order(pydantic.BaseModel):
    line: LineModel


def test_the_schema_of_a_nested_pydantic_model_resolves(run):
    def f(order: Order):
        return order.line.count

    client = calling(order={"line": {"count": 2}})
    assert run(AGENT, llm_client=client, tools=[f]).output == "2"
    validator = jsonschema.Draft202012Validator(client.tools[0].parameters)
    assert validator.is_valid({"order": {"line": {"count": 2}}})
    assert not validator.is_valid({"order": {"line": {"count": "two"}}})


@dataclass
class LineClass:
    count: int
    from_: str | None = None


class LineDict(TypedDict):
    count: int


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (LineClass, LineClass(2, "here")),
        (LineModel, LineModel(count=2)),
        (LineDict, {"count": 2}),
        (dict, {"count": 2, "from": "here"}),
    ],
)
def test_a_record_arrives_as_the_class_that_the_hint_names(run, hint, expected):
    def f(lines: list[hint], /):
        return lines == [expected]

    before = "type Line { count: int, from: string? } tool f(lines: [Line]) -> bool"
    step = 'step a { tool f { lines = [Line(count = 2, from = "here")] } }'
    assert run(thread(step, "value { steps.a.output }", before=before), tools=[f]).output is True


def test_a_mock_client_is_told_which_method_gave_no_text():
    module = load_module(thread('step a { route "m" { "p" on "x" -> end } }'))
    with pytest.raises(rt.LLMError, match=r"route\(\) returned Mock"):
        module.run({}, llm_client=Mock(**{"complete.return_value": "x"}))
