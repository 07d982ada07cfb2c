"""How tools are found, described, checked and called."""

import datetime
import types

import pytest

import runtime_support as rt
from runtime_support.tools.builtin import calculator
from tests.support import Replies, thread


def agent(*tools, before=""):
    step = f'step a {{ agent "m" {{ tools [{", ".join(tools)}] "p" }} }}'
    return thread(step, "text { steps.a.output }", before=before)


def calling(name, *arguments):
    return Replies(rt.AgentTurn("", [rt.ToolCall("", name, each) for each in arguments]))


class Tools:
    def __init__(self):
        self.calls = []

    def add(self, a: int, b: int = 1) -> int:
        """Add two numbers."""
        self.calls.append((a, b))
        return a + b

    async def today(self):
        return datetime.date(2027, 1, 2)

    def nothing(self):
        return None

    def record(self):
        return {"é": [datetime.date(2027, 1, 2)]}

    @rt.tool(side_effects=True)
    def send(self, to: str) -> str:
        self.calls.append(to)
        return rt.idempotency_key()


@pytest.mark.parametrize("arguments", [{}, "", None, "null"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("today", "2027-01-02"), ("nothing", "null"), ("record", '{"é":["2027-01-02"]}')],
)
def test_any_result_becomes_text(run, name, text, arguments):
    assert run(agent(name), llm_client=calling(name, arguments), tools=Tools()).output == text


def test_a_schema_comes_from_hints_and_the_docstring(run):
    client = calling("add", {"a": 2})
    assert run(agent("add"), llm_client=client, tools=Tools()).output == "3"
    (spec,) = client.tools
    assert (spec.description, spec.parameters["required"]) == ("Add two numbers.", ["a"])
    assert spec.parameters["properties"]["b"]["type"] == "integer"


@pytest.mark.parametrize("declaration", ["", "tool add(a: int) -> int"])
@pytest.mark.parametrize("arguments", [{"a": "abc"}, '{"a": ', {}, {"a": 1, "c": 2}])
def test_bad_arguments_are_explained_to_the_model(run, arguments, declaration):
    tools, client = Tools(), calling("add", arguments, {"a": 1})
    run(agent("add", before=declaration), llm_client=client, tools=tools)
    bad, good = client.messages[2:]
    assert bad["content"].startswith("error: InvalidArguments: ")
    assert (good["content"], tools.calls) == ("2", [(1, 1)])
    assert "" != bad["tool_call_id"] != good["tool_call_id"] != ""
    assert [call.id for call in client.messages[1]["tool_calls"]][0] == bad["tool_call_id"]


def test_a_registered_schema_is_enforced(run):
    registry = rt.ToolRegistry()
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    registry.register(rt.FunctionTool(rt.ToolSpec("f", "", schema), lambda arguments: 1 / 0))
    output = run(agent("f"), llm_client=calling("f", {"n": "abc"}), tools=registry).output
    assert output == "error: InvalidArguments: 'abc' is not of type 'integer' - at `$.n`"
    with pytest.raises(ValueError, match="registered already"):
        registry.register(registry.get("f"))


def test_a_module_offers_what_it_defines_or_lists(run):
    module = types.ModuleType("my_tools")
    exec("from os.path import basename\ndef mine(): return 'ok'\ndef _own(): pass", vars(module))
    assert run(agent("mine", "echo"), llm_client=calling("mine", {}), tools=module).output == "ok"
    with pytest.raises(rt.SetupError, match="not given: basename, _own"):
        run(agent("basename", "_own"), llm_client=Replies(), tools=module)
    module.__all__ = ["basename"]
    with pytest.raises(rt.SetupError, match="not given: mine;"):
        run(agent("basename", "mine"), llm_client=Replies(), tools=module)


def test_a_tool_that_is_not_listed_is_denied(run):
    tools = Tools()
    result = run(agent("today"), llm_client=calling("add", {"a": 1}), tools=tools)
    assert "tool-not-allowed" in result.output
    assert tools.calls == []


SEND = "tool send(to: string) -> string"
SENDING = thread('for x in ["a", "a"] { step s { tool send { to = x } } }', before=SEND)


def test_a_declaration_cannot_weaken_effects(run, tmp_path):
    tools = Tools()
    result = run(SENDING, llm_client=rt.DryRunClient(), tools=tools)
    assert result.trace[0].data["placeholder"] is True
    assert tools.calls == []
    failing = {"send": rt.tool(side_effects=True)(lambda **arguments: 1 / 0)}
    with rt.RunStore(tmp_path / "runs.db") as store:
        for ending in (rt.ToolError, rt.Suspended):  # It is not repeated without a person.
            with pytest.raises(ending):
                run(SENDING, tools=failing, store=store, run_id="r")


def test_each_call_has_its_own_key_which_the_run_id_fixes(run):
    def keys(**keywords):
        trace = run(SENDING, tools=Tools(), **keywords).trace
        return [event.data["result"] for event in trace if event.phase == "tool"]

    assert keys(run_id="r") == keys(run_id="r")
    assert len({*keys(), *keys(), *keys(run_id="r"), *keys(run_id="s")}) == 8
    with pytest.raises(RuntimeError, match="only inside a tool"):
        rt.idempotency_key()


def test_a_tool_step_checks_signature_and_result(run):
    with pytest.raises(rt.SetupError, match="does not fit its declaration"):
        run(SENDING, tools={"send": lambda address: ""})
    with pytest.raises(rt.ToolError, match="Expected `str`, got `int`") as failure:
        run(SENDING, tools={"send": lambda to: 1})
    assert (failure.value.step, failure.value.site) == ("s", "s[0]")


def test_names_that_python_reserves_get_an_underscore(run):
    source = thread(
        'step s { tool import { from = "x" } }',
        "text { steps.s.output }",
        before="tool import(from: string) -> string",
    )
    assert run(source, tools={"import_": lambda from_: from_ * 2}).output == "xx"


def test_the_calculator_does_arithmetic_and_no_more():
    assert [*map(calculator, [" 2 * (3 + 4)", "7 // 2 - 7 % 2", "-8 / 2"])] == ["14", "2", "-4.0"]
    for expression in ["9 ** 9", "x", "'a' * 3", "True + 1", "1+" * 5000 + "1"]:
        with pytest.raises(ValueError):
            calculator(expression)


def test_a_dry_run_gives_each_argument_a_value_of_its_type(run):
    @rt.tool(side_effects=False)
    def pick(name: str, count: int, sure: bool, tags: list[str]):
        return [name, count, type(sure).__name__, type(tags).__name__]

    result = run(agent("pick"), llm_client=rt.DryRunClient(), tools={"pick": pick})
    assert result.output == '[dry-run:m] ["dry-run",0,"bool","list"]'
