"""A run goes the way that its source says: jumps, conditions, loops, parallel work and calls."""

import random

import pytest

from tests.equivalence.engines import loaded, outcome, parsed
from tests.equivalence.programs import Case, v1_case
from tests.equivalence.typed_programs import typed_case
from tests.equivalence.walk import Fails, Walk
from tests.equivalence.world import World
from tests.support import effort, thread

FAILS = "the run fails"


def read(trace):
    """What each site was first asked and what it gave, in the order of the trace."""
    asked, outputs, was_asked = {}, {}, False
    for event in trace:
        site = event.data.get("site", event.data.get("step", "<emit>"))
        if site and "[turn" in site:  # The question about one call of an agent.
            was_asked = True
            continue
        if "tool" in event.data and "InvalidArguments" not in str(event.data.get("result")):
            call = event.data["tool"], event.data["arguments"], was_asked
            outputs.setdefault((site, "calls"), []).append(call)
            was_asked = False
        for key in event.data.keys() & {"prompt", "question", "arguments", "inputs"}:
            asked.setdefault(site, event.data[key])
        for key in event.data.keys() & {"output", "label"}:
            outputs[site] = event.data[key]
        if event.phase == "catch":
            outputs[site, "problem"] = {key: event.data[key] for key in ("step", "kind", "message")}
    return asked, outputs


def asks_the_same(seen, expected):
    if isinstance(expected, str):  # A contract adds its instructions as a last paragraph.
        return seen == expected or seen.startswith(f"{expected}\n\n")
    return all(seen.get(name) == expected.get(name) for name in {*seen, *expected})


def assert_follows_its_source(case, seeds):
    program = parsed(case)
    module = loaded(program)
    inputs = dict.fromkeys(module.Inputs.__annotations__ if not program.inputs else [], "left out")
    inputs |= case.inputs
    for seed in seeds:
        world = World(case, seed, faults=False, concurrent=True)
        seen = outcome(lambda **keywords: module.run(inputs, **keywords), **world.keywords())
        (asked, outputs), expected = read(seen["trace"]), []
        try:
            output = Walk.output_of(program, inputs, outputs, expected)
        except Fails:
            output = FAILS
        assert [*asked] == [site for site, _ in expected], case.source
        for site, value in expected:
            assert asks_the_same(asked[site], value), f"{site}: {value!r} in\n{case.source}"
        assert (FAILS if "error" in seen else outputs["<emit>"]) == output, case.source


@pytest.mark.parametrize("make", [v1_case, typed_case])
def test_runs_follow_a_plain_walk_of_the_source(make):
    for number in range(effort(80)):
        assert_follows_its_source(make(random.Random(number)), range(3))


DENSE = """
thread Dense {
  inputs { limit: int }
  steps {
    step numbers { llm "m" { "Numbers?"  returns [int]  retries 5 } }
    let last = null
    let kept = for number in steps.numbers.output limit 2 {
      step sort { route "m" { "" + number  on "yes" -> note  on "no" -> end  else -> end } }
      step note { llm "m" { "Note " + number + " after " + last } }
      let last = number
      yield steps.note.output ?? "none" if number < inputs.limit
    }
    parallel {
      step seen { llm "m" { "Kept " + kept + steps.note.output? } }
      let rows = parallel for row in [1, 2] {
        let cells = parallel for cell in kept {
          step vote { approve { row + cell } }
          yield cell if steps.vote.output
        }
        yield cells if len(cells) > 0
      }
    }
    let again = true
    while again limit 3 {
      step more { approve { "More than " + rows } }
      if steps.more.output { step extra { llm "m" { "Extra" } } } else if last == 0 { return "" }
      let again = steps.more.output || len(rows) == 2
    }
  }
  emit text { steps.seen.output + steps.extra.output? + rows }
}
"""


def test_a_program_in_which_every_result_is_read():
    """Random programs seldom read what a loop collects, or pass a loop's limit."""
    assert_follows_its_source(Case(DENSE, {"limit": 1}), range(effort(60)))


@pytest.mark.parametrize("number", [0, 39, 40, 85, 90])
def test_a_long_chain_of_conditions_takes_its_first_true_clause(number):
    """The lowering cuts such a chain into pieces."""
    clauses = (f'if inputs.n <= {n} {{ let taken = "{n}" }}' for n in range(90))
    steps = " else ".join([*clauses, '{ let taken = "none" }'])
    source = thread(steps, "text { taken }", inside="inputs { n: int }")
    assert_follows_its_source(Case(source, {"n": number}), [0])


APPROVING = """
tool pay(amount: int, note: string?) -> string writes
thread Approving {
  steps {
    let amount = 0
    for most in [0, 1] {
      step act { agent "m" {
        "Pay."  tools [ lookup, pay approve if amount > most || note == null ]
      } }
    }
  }
  emit text { "done" }
}
"""


def test_a_person_is_asked_about_just_the_calls_that_meet_the_condition():
    assert_follows_its_source(Case(APPROVING, {}, tools={"pay": "string"}), range(40))
