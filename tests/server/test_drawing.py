"""The path that a run is drawn to have taken, and where the boxes go."""

import runpy
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest

import runtime_support as rt
from tests.support import thread
from threadlang import compile_source, run_program
from threadlang.analysis.graph import Chart
from threadlang.apps.support_triage import triage_flow
from threadlang.engine import workflow_of
from threadlang.frontend import analyze_file, parse_program
from threadlang.server.drawing import draw
from threadlang.server.layout import Layout


class Echo:
    def complete(self, model, prompt):
        return prompt


def step(name, rest=""):
    return f'step {name} {{ llm "m" {{ "{name}" {rest} }} }} '


A, B, C = map(step, "abc")
FAILS = step("bad", 'expect { one_of "x", "y" }')
PICKY, WORDS = 'step picky { llm "m" { x expect { matches "(?s)ok.*" } } }', '["ok", "no"]'


def stored_run(steps, emit='text { "end" }'):
    source = f"thread T {{ steps {{ {steps} }} emit {emit} }}"
    with rt.RunStore(":memory:") as store:
        with suppress(rt.WorkflowError):
            workflow_of(parse_program(source)).run(
                {}, Echo(), None, {"store": store, "run_id": "r"}
            )
        return store.get_run("r"), store.timeline("r")


def arrows_taken(drawing):
    def name(node):
        return drawing.nodes[node].lines[0].split()[0]

    return {f"{name(arrow.tail)}>{name(arrow.head)}" for arrow in drawing.path.arrows}


@pytest.mark.parametrize(
    ("steps", "taken"),
    [
        (f"if true {{ {A} }} {B}", "T>if if>a a>b b>emit"),
        (f"if false {{ {A} }} {B}", "T>if if>b b>emit"),
        (f'{A} if true {{ return "x" }} {B}', "T>a a>if if>return"),
        (f'{A} if false {{ return "x" }}', "T>a a>if if>emit"),
        (f'{A} if true {{ return "x" }} else {{ if true {{ return "y" }} }}', "T>a a>if"),
        (f"while true limit 2 {{ {A} }} {B}", "T>while while>a a>while while>b b>emit"),
        (f"while false limit 2 {{ {A} }} {B}", "T>while while>b b>emit"),
        (
            f"parallel for n in [1, 2] {{ if n == 1 {{ {A} }} {B} }}",
            "T>parallel parallel>if if>a a>b if>b b>join join>emit",
        ),
        (f"parallel {{ {A} {B} }}", "T>parallel parallel>a parallel>b a>join b>join join>emit"),
        (
            f"try {{ {FAILS} {A} }} catch {{ {B} }} {C}",
            "T>try try>bad try>catch catch>b b>c c>emit",
        ),
        (f"try {{ {A} }} catch {{ {B} }} {C}", "T>try try>a a>c c>emit"),
        (f'try {{ {FAILS} }} catch {{ return "x" }}', "T>try try>bad try>catch catch>return"),
        (
            f"try {{ if true {{ {FAILS} }} }} catch {{ }} {C}",
            "T>try try>if if>bad try>catch catch>c c>emit",
        ),
        (
            f"parallel for x in {WORDS} {{ try {{ {PICKY} }} catch {{ let y = 1 }} }}",
            "T>parallel parallel>try try>picky picky>join try>catch catch>let let>join join>emit",
        ),
        (
            f"try {{ for x in {WORDS} {{ {PICKY} }} }} catch {{ }} {C}",
            "T>try try>for for>picky picky>for try>catch catch>c c>emit",
        ),
        (f"{A} {FAILS} {B}", "T>a a>bad"),
    ],
)
def test_only_the_arrows_that_the_run_took_are_marked(steps, taken):
    assert arrows_taken(draw(*stored_run(steps), None)) == set(taken.split())


def test_a_route_marks_the_arm_that_it_chose():
    class Chooses:
        def complete(self, model, prompt):
            return "two"

    route = 'step r { route "m" { "?" on "one" -> b on "two" -> b on "three" -> a } }'
    with rt.RunStore(":memory:") as store:
        workflow = workflow_of(
            parse_program(f'thread T {{ steps {{ {route} {A} {B} }} emit text {{ "" }} }}')
        )
        workflow.run({}, Chooses(), None, {"store": store, "run_id": "r"})
        drawing = draw(store.get_run("r"), store.timeline("r"), None)
    assert {arrow.label for arrow in drawing.path.arrows} == {"", '"two"'}
    assert arrows_taken(drawing) == {"T>r", "r>b", "b>emit"}


def test_a_compiled_module_is_drawn_from_the_source_beside_it_or_else_from_its_trace():
    run, timeline = stored_run(f"{A} if false {{ {B} }} {C}")
    run = replace(run, source=None, definition_json=None)
    assert arrows_taken(draw(run, timeline, None)) == {"T>a", "a>c", "c>end"}
    served = triage_flow.WORKFLOW
    assert not draw(run, timeline, served).whole
    assert draw(replace(run, definition_sha256=served.fingerprint), timeline, served).whole


@pytest.mark.parametrize(("beside", "whole"), [(A, True), (A + B, False), ("step {", False)])
def test_a_source_that_was_edited_since_it_was_compiled_is_not_drawn(tmp_path, beside, whole):
    run, timeline = stored_run(A)
    (tmp_path / "t_flow.py").write_text(compile_source(run.source), "utf-8")
    (tmp_path / "t.thread").write_text(run.source.replace(A, beside), "utf-8")
    served = runpy.run_path(str(tmp_path / "t_flow.py"))["WORKFLOW"]
    drawing = draw(replace(run, source=None, definition_json=None), timeline, served)
    assert drawing.whole == whole
    assert [node.step for node in drawing.nodes.values() if node.step] == ["a"]


def test_a_failed_write_that_asks_to_be_repeated_is_drawn_as_waiting():
    def send() -> str:
        raise OSError

    source = thread("step s { tool send {} }", before="tool send() -> string writes")
    with rt.RunStore(":memory:") as store:
        for error in rt.ToolError, rt.Suspended:
            with pytest.raises(error):
                run_program(parse_program(source), {}, tools=[send], store=store, run_id="r")
        run, timeline = store.get_run("r"), store.timeline("r")
    assert [visit.state for visit in draw(run, timeline, None).path.visits.values()][
        -1
    ] == "waiting"
    assert run.metrics.duration_ms == pytest.approx(timeline.duration_ms, abs=0.002)


def test_no_boxes_of_an_example_overlap():
    examples = [*(Path(__file__).parents[2] / "examples").glob("*.thread")]
    programs = [program for path in examples if (program := analyze_file(path).program)]
    assert programs
    for chart in map(Chart, programs):
        boxes = Layout(chart.nodes, chart.arrows).boxes.values()
        for one, other in combinations(boxes, 2):
            assert one.y != other.y or abs(one.x - other.x) > (one.width + other.width) / 2
