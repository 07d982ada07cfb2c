"""The generated module, under `run` and `arun`, does exactly what the interpreter does."""

import json
import random
import tempfile
from collections import Counter
from pathlib import Path

import jinja2
import pytest
from hypothesis import given
from hypothesis import strategies as st

import runtime_support as rt
from tests.equivalence.engines import engines, outcome, parsed
from tests.equivalence.programs import cases_from, v1_case
from tests.equivalence.typed_programs import typed_case
from tests.equivalence.world import Crash, PlainWorld, World
from tests.support import effort, examples, mypy_errors
from threadlang import codegen
from threadlang.codegen.files import Location

SEEDS = st.integers(0, 999)
MAKERS = pytest.mark.parametrize("make", [v1_case, typed_case])


def assert_agree_in_order(case, seed, wrap=lambda world: world, **options):
    seen = {}
    for name, engine in engines(case).items():
        world = World(case, seed)
        keywords = world.keywords() | {"llm_client": wrap(world)} | options
        seen[name] = outcome(engine, **keywords) | {"calls": world.calls}
        assert seen[name] == seen["interpreter"], f"{name} differs on\n{case.source}"
    return seen["interpreter"]


@examples(25)
@given(cases_from(v1_case), SEEDS, st.booleans())
def test_v1_programs_make_the_same_calls(case, seed, plain_client):
    def engine_keywords(world):
        return PlainWorld(world) if plain_client else world

    assert_agree_in_order(case, seed, engine_keywords, approver=None, max_concurrency=1)


@examples(10)
@given(cases_from(v1_case), SEEDS)
def test_the_shortcut_for_a_plain_client_changes_nothing(case, seed):
    run = engines(case)["run"]
    worlds = World(case, seed), World(case, seed)
    bare, with_options = ({"llm_client": PlainWorld(w), "tools": w.tools()} for w in worlds)
    assert outcome(run, **bare) == outcome(run, **with_options, max_concurrency=1)
    assert Counter(worlds[0].calls) == Counter(worlds[1].calls)  # Lookups of a turn may overlap.


@examples(25)
@given(cases_from(typed_case), SEEDS)
def test_typed_programs_make_the_same_calls(case, seed):
    assert_agree_in_order(case, seed, max_concurrency=1)


@MAKERS
@examples(15)
@given(data=st.data(), seed=SEEDS, latency=SEEDS)
def test_parallel_and_overlapped_work_ends_as_if_in_order(make, data, seed, latency):
    case = data.draw(cases_from(make))
    runners, reference = engines(case), World(case, seed)
    expected = outcome(runners["interpreter"], **reference.keywords(), max_concurrency=1)
    for name, engine in runners.items():
        world = World(case, seed, latency=latency, concurrent=True)
        found = outcome(engine, **world.keywords())
        extra = Counter(world.calls) - Counter(reference.calls)
        # The trace also has the cost of each reply to a call that was in flight at a failure.
        wasted = Counter(json.loads(call)[0] for call in extra.elements())
        for event in [each for each in found["trace"] if each.phase == "usage"]:
            if wasted[site := event.data.get("site", event.data.get("step", rt.EMIT))]:
                wasted[site] -= 1
                found["trace"].remove(event)
        assert found == expected, f"{name} differs on\n{case.source}"
        assert not Counter(reference.calls) - Counter(world.calls)
        failed = "error" in expected or any(each.phase == "catch" for each in expected["trace"])
        assert failed or not extra  # Only a failure wastes calls that were in flight.


@MAKERS
@examples(8)
@given(data=st.data(), seed=SEEDS, concurrent=st.booleans())
def test_a_run_interrupted_at_any_call_resumes_on_any_engine(make, data, seed, concurrent):
    case = data.draw(cases_from(make))
    runners, reference = engines(case), World(case, seed, faults=False)
    expected = outcome(runners["interpreter"], **reference.keywords(), max_concurrency=1)
    dice = random.Random(seed)
    limit = {} if concurrent else {"max_concurrency": 1}
    with tempfile.TemporaryDirectory() as folder, rt.RunStore(Path(folder, "runs.db")) as store:
        for call in range(min(len(reference.calls), 25)):
            first, second = dice.choices([*runners.values()], k=2)
            world = World(case, seed, crash_at=call, concurrent=concurrent, faults=False)
            keywords = world.keywords() | limit | {"store": store, "run_id": f"run-{call}"}
            with pytest.raises(Crash):
                first(**keywords)
            resumed = outcome(second, **keywords)
            assert resumed.get("error") == expected.get("error"), case.source
            assert resumed.get("output") == expected.get("output"), case.source
            assert "error" in resumed or outcome(first, **keywords) == resumed, case.source
            if not concurrent:  # Else calls in flight may repeat, and failures may waste some.
                assert world.calls == reference.calls, case.source


@MAKERS
def test_generated_modules_pass_mypy(make, tmp_path):
    for seed in range(effort(15)):
        program = parsed(make(random.Random(seed)))
        package = tmp_path / f"case_{seed}"
        package.mkdir()
        (package / "__init__.py").touch()
        programs = [program, *(imported.program for imported in program.imports)]
        places = {p.name: Location(".", Path(f"{codegen.module_name(p)}.py")) for p in programs}
        for each in programs:
            code = codegen.generate(each, formatted=False, imports=places)
            (package / f"{codegen.module_name(each)}.py").write_text(code, "utf-8")
    assert mypy_errors(tmp_path) == []


def test_the_suite_notices_a_broken_template(monkeypatch):
    environment = codegen._template().environment
    text, _, _ = environment.loader.get_source(environment, "statements.j2")
    assert "block(s.cases," in text
    broken = jinja2.DictLoader(
        {"statements.j2": text.replace("block(s.cases,", "block(s.cases[-1:],")}
    )
    loader = jinja2.ChoiceLoader([broken, environment.loader])
    template = environment.overlay(loader=loader, cache_size=0).get_template("module.py.j2")
    monkeypatch.setattr(codegen, "_template", lambda: template)
    with pytest.raises(AssertionError, match="run differs"):
        for seed in range(100):
            assert_agree_in_order(v1_case(random.Random(seed)), seed)
