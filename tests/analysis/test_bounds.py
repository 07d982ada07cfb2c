"""The worst cases of a plan: no run exceeds them, and a v1 program can reach them."""

import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runtime_support as rt
from tests.analysis import shapes
from tests.equivalence.engines import parsed
from tests.equivalence.programs import cases_from, v1_case
from tests.equivalence.typed_programs import typed_case
from tests.equivalence.world import World
from tests.support import examples, thread
from threadlang import parse_program, run_program
from threadlang.analysis.plan import plan_of
from threadlang.syntax import nodes as n
from threadlang.syntax.jumps import successors

TOOLS = "tool look(q: string) -> string\ntool vet(text: string) -> string"
INPUTS = "inputs { b: bool, xs: [string] }"


def llm(name, extra="", prompt='"p"'):
    return f'step {name} {{ llm "m" {{ {prompt} {extra} }} }} '


def planned(steps, emit='text { "" }'):
    return plan_of(parse_program(thread(steps, emit, inside=INPUTS, before=TOOLS)))


@pytest.mark.parametrize(
    ("steps", "calls"),
    [
        ("", 0),
        (llm("a", "retries 4 returns int"), 5),
        (llm("a", "retries 0 expect { nonempty }"), 1),
        ('step a { agent "m" { "p" max_iters 4 } }', 4),
        ('step a { agent "m" { "p" max_iters 4 returns int retries 2 } }', 6),
        (llm("a", "then -> c") + llm("b") + llm("c"), 2),
        (f"if inputs.b {{ {llm('a')} }} else {{ {llm('b')}{llm('c')} }}", 2),
        (f'if inputs.b {{ {llm("a")}{llm("b")} return "" }} {llm("c")}', 2),
        (f"for x in inputs.xs {{ {llm('a')} }}", 1000),
        (f"for x in [1, 2, 3] {{ while inputs.b limit 5 {{ {llm('a')} }} }}", 15),
        (f'for x in inputs.xs limit 9 {{ {llm("a")} return "" }}', 1),
        (f'while inputs.b limit 4 {{ {llm("a")} if inputs.b {{ {llm("b")} return "" }} }}', 5),
        (f"parallel {{ {llm('a')} let y = for x in [1, 2] {{ {llm('b')} yield x }} }}", 3),
    ],
)
def test_model_calls(steps, calls):
    assert planned(steps).max_model_calls == calls


@pytest.mark.parametrize(
    ("items", "calls"),
    [
        ("inputs.few", 5),
        ("inputs.few limit 4", 4),
        ("inputs.some", 1000),
        ("inputs.short.tasks", 3),
        ("inputs.either.tasks", 8),
        ("inputs.nested.inner.tasks", 3),
        ("inputs.open.tasks", 1000),
    ],
)
def test_a_loop_makes_no_more_passes_than_its_list_may_have_items(items, calls):
    types = """
        type Short { tasks: [string] max 3 }
        type Long { tasks: [string] max 8 }
        type Endless { tasks: [string] }
        type Outer { inner: Short }"""
    inputs = """inputs {
        few: [string] max 5, some: [string] min 1, short: Short, nested: Outer
        either: Short | Long, open: Short | Endless
    }"""
    source = thread(
        f"for x in {items} {{ {llm('a')} }}", 'text { "" }', inside=inputs, before=types
    )
    assert plan_of(parse_program(source)).max_model_calls == calls


def test_a_return_skips_the_emit():
    steps = f'if inputs.b {{ {llm("a")} return "" }}'
    assert planned(steps, 'llm "m" { "p" }').max_model_calls == 1


def test_tool_calls_have_no_bound_once_an_agent_has_tools():
    direct = 'step t { tool look { q = "" } }' + llm("a", "expect { check vet } retries 2")
    assert planned(direct).max_tool_calls == 4
    plan = planned(direct + 'step g { agent "m" { "p" tools [look] max_iters 3 } }')
    assert plan.max_tool_calls is None
    assert (plan.max_direct_tool_calls, plan.max_agent_tool_turns) == (4, 3)


def test_the_critical_path_counts_what_runs_together_once():
    plan = planned(
        llm("a")
        + llm("b", "expect { nonempty }")
        + llm("c", prompt="steps.a.output + steps.b.output")
        + f"parallel for x in inputs.xs {{ {llm('d')} }} for x in [1, 2] {{ {llm('e')} }}"
    )
    stages = [(stage.steps, stage.times) for stage in plan.critical_path.stages]
    assert stages == [(["a", "b"], 1), (["c"], 1), (["d"], 1), (["e"], 2)]
    assert (plan.critical_path.model_calls, plan.max_model_calls) == (6, 1006)


@pytest.mark.parametrize(
    ("shape", "calls"), [(shapes.chained, 2000), (shapes.branching, 999), (shapes.tangled, 1000)]
)
def test_a_thousand_steps(shape, calls):
    assert plan_of(parse_program(shape(1000))).max_model_calls == calls


@pytest.mark.parametrize("make", [v1_case, typed_case])
@examples(10)
@given(data=st.data())
def test_no_run_goes_beyond_the_plan(make, data):
    case = data.draw(cases_from(make))
    program = parsed(case)
    plan = plan_of(program)
    for seed in range(4):
        events, keywords = [], World(case, seed).keywords()
        keywords |= {"approver": lambda _: False} if seed % 2 else {}
        with contextlib.suppress(rt.WorkflowError):
            run_program(program, case.inputs, on_event=events.append, **keywords)
        named = [event for event in events if "tool" in event.data]
        used = [event for event in named if event.phase not in ("approval", "denial")]
        assert rt.compute_metrics(events).model_calls <= plan.max_model_calls
        assert sum(event.phase == "tool" for event in used) <= plan.max_direct_tool_calls
        assert {event.data["model"] for event in events if "model" in event.data} <= {*plan.models}
        for name in {event.data["tool"] for event in used}:
            harmless = plan.tools[name].effects == "reads"
            assert harmless or seed % 2 == 0 or name in plan.unapproved_writes


class Wasteful(rt.ModelClient):
    """Takes the given arms, and as many calls over each step as it can."""

    def __init__(self, program, arms):
        self.steps = {step.name.text: step for step in program.steps}
        self.arms, self.asked = arms, []

    def respond(self, request):
        step = self.steps.get(request.step)
        self.asked.append(request.step)
        call = self.asked.count(request.step)
        if isinstance(step, n.AgentStep) and call < step.max_iters:
            return rt.AgentTurn("", [rt.ToolCall("", "unlisted")])
        return rt.AgentTurn("" if call == 1 else self.arms.get(request.step, "fine"))


def paths(steps, index=0):
    """The arms of every path."""
    if index == len(steps):
        yield {}
        return
    step = steps[index]
    labels = [arm.label.text for arm in getattr(step, "arms", ())]
    for target, label in zip(successors(steps)[index], [*labels, "fine"], strict=False):
        yield from ({step.name.text: label, **rest} for rest in paths(steps, target))


@examples(50)
@given(cases_from(v1_case))
def test_some_run_of_a_v1_program_reaches_the_bound(case):
    # Every contract can both fail and pass, and no read of a skipped step ends a run early.
    source = re.sub(r"expect \{ .* \}(?= \} \}$)", "expect { nonempty }", case.source, flags=re.M)
    program = parse_program(re.sub(r"\.output\??", ".output?", source))
    plan = plan_of(program)
    inputs, tools = dict.fromkeys(plan.inputs, ""), World(case, 0).tools()
    counts = []
    for arms in paths(program.steps):
        client = Wasteful(program, arms)
        run_program(program, inputs, client, tools)
        counts.append(len(client.asked))
    assert max(counts) == plan.max_model_calls
