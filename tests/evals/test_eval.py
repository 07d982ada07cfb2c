"""`threadlang eval` and `threadlang.evaluate`."""

import itertools
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import runtime_support as rt
import threadlang
from runtime_support.clients import pacer
from tests.evals.models import FIVE, PRICES, Models, answer, five_cases
from tests.provider import Raw, Reply
from tests.support import ROOT
from threadlang.experiments.evals import replies

ASK = """thread Ask {
  inputs { q: string }
  steps { step a { llm "small" { inputs.q  expect { one_of "yes", "no" } } } }
  emit text { steps.a.output }
}"""
TYPED = """type Out {
  team: "billing" | "bug", total: float, paid: bool, note: string?, tags: [int]
}
thread Typed {
  inputs { q: string }
  steps { step a { llm "small" { inputs.q  returns Out } } }
  emit value { steps.a.output }
}"""
OUT = json.dumps({"team": "bug", "total": 1.5, "paid": True, "note": None, "tags": [1, 2]})
CALL_USD = (11 * 0.25 + 7 * 1.25) / 1e6


@pytest.fixture
def run(command, write):
    """The report of an eval that must succeed. Twelve cases expect `yes`."""
    write("flow.thread", ASK)
    write("cases.csv", "q,expected\n" + "".join(f"q{n},yes\n" for n in range(12)))

    def run(*flags, code=0):
        done = command("eval", "--json", *flags)
        assert done.code == code, done.err
        return json.loads(done.out)

    return run


def evaluate(source, cases, reply, **options):
    client = Models(reply) if callable(reply) else reply
    return threadlang.evaluate(
        threadlang.parse_program(source), cases, llm_client=client, **options
    )


def test_the_report(run, provider, cli):
    wrong = {"q0": "no", "q1": "maybe"}
    provider.script = [lambda request: wrong.get(request.prompt.split()[0], "yes")]
    report = run()
    assert report["score"] == pytest.approx(10 / 12)
    assert report["interval"] == pytest.approx([0.54, 0.965], abs=0.001)
    assert report["cost_usd"] == pytest.approx(13 * CALL_USD)
    assert report["checks"]["expected"]["confusion"] == {
        "yes": {"yes": 10, "(none)": 1, "(other)": 1}
    }
    assert (report["steps"]["a"]["calls"], report["steps"]["a"]["retries"]) == (13, 2)
    assert [miss["line"] for miss in report["worst"]] == [2, 3]
    (failed,) = report["failed"]
    assert "rejected all 2 replies" in failed["error"]
    assert failed["error"] in cli("show", failed["run_id"], "--store", ".threadlang/evals.db").out
    assert run("--min", "0.84", code=1)["score"] == run("--min", "0.83")["score"]


def test_a_reply_is_paid_for_once_and_counted_as_a_real_run(run, provider):
    provider.script = [Reply("yes", seconds=0.02)]
    first, again = run(), run("--max-cost", "0")
    assert (first["calls"], first["reused"], again["calls"], again["reused"]) == (12, 0, 0, 12)
    assert (again["cost_usd"], again["spent_usd"]) == (first["cost_usd"], 0)
    assert again["steps"]["a"]["median_ms"] == first["steps"]["a"]["median_ms"] >= 20
    with rt.RunStore(".threadlang/evals.db") as store:
        assert store.aggregate_metrics().cost_usd == pytest.approx(first["cost_usd"])
    assert len(provider.requests) == 12


def test_what_makes_a_call_new(run, provider, write):
    assert run("--dry-run")["dry"]
    assert run()["calls"] == 12
    assert run("--repeat", "3")["calls"] == 24
    for flags in ["--max-tokens", "9"], ["--model", "large"], ["--fresh"]:
        assert run(*flags)["calls"] == 12
    assert run("--base-url", f"{provider.openai_url}/other")["calls"] == 12
    write("flow.thread", ASK.replace("inputs.q ", "temperature 0.5 inputs.q "))
    assert run()["calls"] == 12
    write("flow.thread", ASK.replace("step a", "step b").replace("steps.a", "steps.b"))
    assert run()["calls"] == 0


def test_an_edit_of_the_last_step_pays_for_that_step_alone(provider, folder):
    provider.script = [lambda request: answer("large", request.prompt, {})]
    with provider.client("openai") as client:
        evaluate(FIVE, five_cases(4), client, store="s.db")
        edited = FIVE.replace('e ${inputs.n}"', 'e ${inputs.n}?"')
        report = evaluate(edited, five_cases(4), client, store="s.db")
    assert (report.calls, report.reused, len(provider.requests)) == (4, 16, 24)


def test_the_same_question_twice_in_a_run_is_two_samples():
    source = """thread Twice {
      steps { step a { llm "small" { inputs.q } } step b { llm "small" { inputs.q } } }
      emit text { steps.a.output + steps.b.output }
    }"""
    numbers = itertools.count()
    assert evaluate(source, [{"q": "", "expected": "01"}], lambda *_: str(next(numbers))).score == 1


def test_a_client_with_no_endpoint_is_never_taken_for_another(folder):
    for reply, score in ("yes", 1), ("no", 0):
        client = Models(lambda *_, reply=reply: reply)
        assert evaluate(ASK, [{"q": "", "expected": "yes"}], client, store="s.db").score == score


def test_an_agent_and_a_cut_off_reply_are_reused(run, provider, write):
    agent = 'step a { agent "small" { tools [ calculator ] inputs.q } }'
    write("flow.thread", f"thread A {{ steps {{ {agent} }} emit text {{ steps.a.output }} }}")

    def reply(request):
        if request.prompt == "q0":
            return Reply("ye", stop="length")
        first = len(request.body["messages"]) == 1
        return Reply(tools=[("id", "calculator", {"expression": "1+1"})]) if first else "yes"

    provider.script = [reply]
    first, again = run(), run()
    assert (first["calls"], again["calls"]) == (23, 0)
    assert first["score"] == again["score"] == pytest.approx(11 / 12)


@pytest.mark.parametrize(
    "source",
    [
        ASK,
        'model m = "small" { fallback "large" }\n' + ASK.replace('llm "small"', "llm m"),
        'thread T { steps { try { step a { llm "small" { inputs.q } } } catch problem { } }'
        ' emit text { "yes" } }',
        'thread T { steps { parallel { step a { llm "small" { inputs.q } } } }'
        ' emit text { "yes" } }',
    ],
)
def test_a_refused_key_is_no_score_and_the_eval_goes_on_later(
    run, command, provider, write, source
):
    write("flow.thread", source)
    provider.script = ["yes", "yes", Raw(401, {"error": {"message": "bad key"}})]
    done = command("eval", "--json", "--concurrency", "1")
    assert (done.code, done.out, len(provider.requests)) == (1, "", 3)
    assert "stopped with no score" in done.err
    provider.script = ["yes"]
    assert run()["calls"] == 10


def test_a_refused_prompt_is_a_failed_run(run, provider):
    provider.script = [lambda r: Raw(400, {"error": {}}) if r.prompt.startswith("q3") else "yes"]
    assert [miss["line"] for miss in run()["failed"]] == [5]


def test_a_budget_stops_it(run, command, provider):
    done = command("eval", "--max-cost", 2.5 * CALL_USD, "--concurrency", "1")
    assert (done.code, done.out, len(provider.requests)) == (1, "", 3)
    assert run()["calls"] == 9


@pytest.mark.parametrize(("worse", "code"), [(2, 0), (8, 1)])
@pytest.mark.parametrize("other", ["old.thread", "old.json"])
def test_against(run, provider, write, worse, code, other):
    write("old.thread", ASK)
    write("old.json", json.dumps(run()))
    write("flow.thread", ASK.replace("inputs.q ", '"! " + inputs.q '))
    wrong = [f"q{n}" for n in range(worse)]
    provider.script = [lambda request: "no" if request.prompt.split()[1] in wrong else "yes"]
    report = run("--against", other, code=code)
    against = report["against"]
    assert against["difference"] == pytest.approx(-worse / 12)
    assert (against["interval"][1] < 0) == against["regression"] == bool(code)
    assert [each["line"] for each in against["worse"]] == [*range(2, worse + 2)]
    assert (against["better"], report["calls"]) == ([], 12)


def test_a_saved_report_is_paired_by_inputs_and_expected_values(run, command, write):
    write("old.json", json.dumps(run()))
    write("dry.json", json.dumps(run("--dry-run")))
    write("cases.csv", "q,expected\nnew,no\nq5,no\nq4,yes\nq3,yes\n")
    against = run("--against", "old.json")["against"]
    assert (against["cases"], against["difference"]) == (2, 0)
    assert "is of made-up replies" in command("eval", "--against", "dry.json").err
    assert "is not a report" in command("eval", "--against", "prices.json").err
    write("cases.csv", "q,expected\nother,no\n")
    assert "no case with the same inputs" in command("eval", "--against", "old.json").err


def test_a_saved_report_that_matches_few_cases_passes_no_gate(run, command, write, provider):
    write("old.json", json.dumps(run()))
    write("cases.csv", "q,expected\nq0,yes\nq1,no\nnew,yes\n")
    calls = len(provider.requests)
    refused = command("eval", "--against", "old.json")
    assert refused.code == 2 and "only 1 of 3 cases" in refused.err and "line 3" in refused.err
    assert len(provider.requests) == calls


def test_an_earlier_version_may_lack_a_step():
    old = threadlang.parse_program(ASK.replace("step a", "step b").replace("steps.a", "steps.b"))
    cases = [{"q": "", "expected": "yes", "steps.a": "no"}]
    report = evaluate(ASK, cases, lambda *_: "yes", against=old)
    assert (report.score, report.against.difference) == (0.5, 0)
    assert report.against.left_out == ["steps.a"]


@pytest.mark.parametrize(
    "cases",
    [
        "q,expected.team,expected.total,expected.paid,expected.note,expected.tags\n"
        'x,bug,1.50,true,null,"[1,2]"',
        "\ufeffQ;Expected.Team;expected.total;expected.paid;Why\r\n"
        "x; bug ;1,5;TRUE;a note\r\n;;;;\r\n",
        "q,steps.a.team,expected.total\nx,bug,\n",
        f'{{"q": "x", "expected": {OUT}, "steps.a": {{"paid": true}}}}',
    ],
)
def test_values_are_compared_by_type(run, provider, write, cases):
    provider.script = [OUT]
    write("flow.thread", TYPED)
    write("cases.csv", cases)
    assert run()["score"] == 1


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ("question,expected.team\nx,bug", "has no column for 'q'"),
        ('{"expected.team": "bug"}', "cases.csv:1: missing input: q"),
        ("q,expected.taem\nx,bug", "'expected.taem' names no field; did you mean 'team'?"),
        ('{"q": "x", "expected": {"taem": "bug"}}', "names no field"),
        ("q,expcted.team\nx,bug", "should start with 'expected.'"),
        ("q,steps.b\nx,bug", "'steps.b' names no step"),
        ("q,expected.team\nx,bug\ny,bgu", "cases.csv:3: the value 'bgu' of expected.team is not"),
        ("q,expected.total\nx,lots", "is not a plain number"),
        ('{"q": "x", "expected.paid": 1}', "Expected 'bool', got 'int'"),
        ("q,label\nx,bug", "nothing to score"),
        ("q,expected.team\n", "holds no cases"),
    ],
)
def test_bad_cases_are_named_before_any_call(command, provider, write, cases, message):
    write("flow.thread", TYPED)
    write("cases.csv", cases)
    done = command("eval")
    assert (done.code, provider.requests) == (2, [])
    assert message in done.err.replace("`", "'")


def test_scorers_and_judges(run, provider, write, command):
    write(
        "scorers.py",
        "def short(case, result):\n    print('noise')\n    return len(result.output) < 9\n"
        "async def first(case, result):\n    return 0.5 if case['q'] == 'q0' else None\n"
        "def helper(text): ...\n",
    )
    write(
        "judge.thread",
        """thread Judge {
          inputs { q: string, output: string, expected: string }
          steps { step fair { llm "large" { "judge " + inputs.q + inputs.output  returns bool } } }
          emit value { steps.fair.output }
        }""",
    )
    verdicts = {"judge q1yes": "false", "judge q2yes": "what?"}
    provider.script = [
        lambda r: verdicts.get(r.prompt.split("\n")[0], "true") if "judge" in r.prompt else "yes"
    ]
    report = run("--score", "scorers.py", "--judge", "judge.thread")
    scores = {name: (check["score"], check["cases"]) for name, check in report["checks"].items()}
    assert scores == {"short": (1, 12), "first": (0.5, 1), "Judge": (pytest.approx(10 / 12), 12)}
    assert report["cost_usd"] == pytest.approx(12 * CALL_USD)
    assert report["judge_cost_usd"] > report["cost_usd"]
    assert "the judge Judge failed" in report["failed"][0]["error"]
    write("broken.py", "def big(case, result):\n    return 5\n")
    done = command("eval", "--score", "broken.py")
    assert (done.code, done.out) == (2, "")
    assert "the scorer big, on the case of line 2, gave 5" in done.err


def test_only_tools_without_effects_run():
    source = """tool look() -> string
    tool pay() -> string writes
    thread T {
      steps { step a { tool look { } } step b { tool pay { } } }
      emit text { steps.a.output }
    }"""
    tools = {"look": lambda: "seen", "pay": lambda: pytest.fail("it was called")}
    report = evaluate(source, [{"expected": "seen"}], None, tools=tools)
    assert (report.score, report.tools_left_out) == (1, ["pay"])
    agent = 'thread T { steps { step a { agent "m" { tools [ look ] "go" } } } emit text { "" } }'
    with pytest.raises(rt.SetupError, match="look"):
        evaluate(agent, [{"expected": ""}], lambda *_: pytest.fail("a call"), tools=tools)


PEOPLE = """thread People {
  inputs { big: bool }
  steps {
    step amount { ask { "How much?"  returns int } }
    if inputs.big { step gate { approve { "Sure?" } } }
  }
  emit value { steps.amount.output }
}"""


def test_people_answer_from_the_cases():
    small = {"big": False, "steps.amount": 3, "expected": 3}
    big = {"big": True, "steps.amount": 9, "steps.gate": True, "expected": 8}
    report = evaluate(PEOPLE, [small, big], None)
    assert (report.score, [*report.checks]) == (0.5, ["expected"])
    for cases, column in [
        ([small], "steps.gate"),
        ([big, {"big": False, "expected": 1}], "steps.amount"),
        ([big, small | {"big": True}], "steps.gate"),
    ]:
        with pytest.raises(rt.SetupError, match=f"{column}. must give the answer"):
            evaluate(PEOPLE, cases, None)


def test_the_approval_of_an_agents_tool():
    source = """tool look() -> string
    thread T { steps { step a { agent "m" { tools [ look approve ] "go" } } }
    emit text { steps.a.output } }"""
    looks = []
    tools = {"look": lambda: looks.append(1) or "seen"}
    cases = [{"steps.a.look": each, "expected": "[dry-run:m] seen"} for each in (True, False)]
    assert evaluate(source, cases, rt.DryRunClient(), tools=tools).score == 0.5
    assert looks == [1]


def test_the_page_and_the_terminal_keep_text_as_text(run, command, provider, write):
    write("flow.thread", 'thread T { emit llm "small" { inputs.q } }')
    provider.script = ["<script>alert(1)</script>\x1b[2J"]
    done = command("eval", "--html", "report.html", "--against", "flow.thread")
    page = Path("report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<svg" in page
    assert not any(text in page for text in ("<script", "http:", "https:", "src="))
    assert "score 0.000" in done.out
    assert "\x1b" not in done.out
    assert "would replace --cases" in command("eval", "--html", "cases.csv").err


def test_the_example_as_a_generated_module():
    from generated import sort_ticket_flow

    client = rt.ScriptedClient({"team": '"bug"', "urgent": True})
    cases = ROOT / "examples/sort_ticket_cases.csv"
    report = threadlang.evaluate(sort_ticket_flow, cases, llm_client=client, prices=PRICES)
    assert report.score == pytest.approx((4 + 6) / 24)
    assert report.checks["expected.team"].confusion["billing"]["bug"] == 4
    assert "dry run" in str(report)


def test_an_earlier_version_may_lack_a_field_or_a_label():
    old = threadlang.parse_program(TYPED.replace("paid: bool, ", "").replace('"billing"', '"pay"'))
    cases = [{"q": "", "expected": {"paid": True, "team": "billing", "total": 1.5}}]
    against = evaluate(TYPED, cases, lambda *_: OUT, against=old).against
    assert (against.score, against.difference, against.left_out) == (0.5, 0, ["expected.paid"])


def test_a_union_and_a_step_in_a_loop():
    source = """type Yes { n: int }
    type No { why: string }
    thread T {
      inputs { qs: [string] }
      steps {
        for q in inputs.qs { step echo { llm "m" { q } } }
        step last { llm "m" { "last"  returns Yes | No } }
      }
      emit value { steps.last.output }
    }"""
    client = rt.ScriptedClient({"echo": lambda r: r.prompt, "last": {"type": "Yes", "n": 1}})
    case = {"qs": [*"abcdefghijkl"], "steps.echo": "l", "expected": {"type": "Yes", "n": 1}}
    report = evaluate(source, [case | {"expected.type": "Yes", "expected.why": ""}], client)
    assert [*report.worst[0].wrong] == ["expected.why"]
    assert report.score == 0.75


def test_each_pass_of_a_loop_can_be_scored_and_answered():
    source = """thread T {
      inputs { qs: [string] }
      steps {
        let all = parallel for q in inputs.qs {
          step echo { llm "m" { q } }
          step who { ask { q } }
          yield steps.who.output
        }
      }
      emit value { all }
    }"""
    steps = {"echo[0]": "a", "echo[1]": "a", "echo[2]": "c", "who": "any", "who[1]": "me"}
    case = {"qs": ["a", "b"], "steps": steps, "expected": ["any", "me"]}
    report = evaluate(source, [case], lambda _, prompt: prompt)
    assert (report.score, [*report.worst[0].wrong]) == (0.5, ["steps.echo[1]", "steps.echo[2]"])
    with pytest.raises(rt.SetupError, match=r"steps.echo\[0\] is the step's first pass"):
        evaluate(source, [case | {"steps.echo": ["a", "b"]}], lambda _, prompt: prompt)
    with pytest.raises(rt.SetupError, match=r"ran as steps.echo\[0\]$"):
        evaluate(source, [case | {"steps.echo[0][0]": "a"}], lambda _, prompt: prompt)


def test_a_pass_of_a_step_that_is_in_no_loop_is_refused():
    source = 'thread T { steps { step a { llm "m" { inputs.q } } } emit text { steps.a.output } }'
    with pytest.raises(rt.SetupError, match=r"column steps.a\[0\] .* ran as steps.a$"):
        evaluate(source, [{"q": "x", "steps.a[0]": "x"}], lambda _, prompt: prompt)


def test_cases_that_a_saved_report_lacks_or_answers_otherwise_are_named():
    source = """thread T {
      inputs { q: string }
      steps { step who { ask { inputs.q } } }
      emit text { steps.who.output }
    }"""

    def cases(**answers):
        return [{"q": q, "steps.who": who, "expected": "me"} for q, who in answers.items()]

    saved = evaluate(source, cases(a="me", b="me", d="me"), None).to_dict()
    report = evaluate(source, cases(a="me", b="you", c="me", d="me"), None, against=saved)
    assert (report.against.cases, report.against.worse, report.against.unpaired) == (2, [], [2, 3])
    assert "2 cases (line 2, 3)" in repr(report)


def test_one_field_that_breaks_in_many_of_few_cases_is_a_regression():
    def reply(model, prompt):
        wrong = re.match(r"a \d\?", prompt)
        return answer(model, prompt, {(model, prompt[0]): 0 if wrong else 1})

    edited = FIVE.replace('a ${inputs.n}"', 'a ${inputs.n}?"')
    report = evaluate(edited, five_cases(20), reply, against=threadlang.parse_program(FIVE))
    assert (report.against.regression, len(report.against.worse)) == (True, 10)
    assert "too many cases got worse for chance" in repr(report)


def test_latency_leaves_out_the_wait_for_a_turn(provider, monkeypatch):
    enter, hours = pacer.Pacer.enter, []

    async def an_hour_later(*arguments):
        await enter(*arguments)
        hours.append(3600)

    monkeypatch.setattr(pacer.Pacer, "enter", an_hour_later)
    monkeypatch.setattr(replies, "time", SimpleNamespace(monotonic=lambda: sum(hours)))
    with provider.client("openai") as client:
        report = evaluate(ASK, [{"q": "", "expected": "yes"}], client)
    assert hours
    assert 0 < report.steps["a"].median_ms < 3600_000


def test_two_evals_that_race_on_one_store_keep_the_first_reply(provider, folder):
    cases, scores = [{"q": "", "expected": "yes"}], []

    def score():
        with provider.client("openai") as client:
            scores.append(evaluate(ASK, cases, client, store="s.db").score)

    provider.script = [lambda _: score() or "no", "yes"]
    score()
    score()
    assert (scores, len(provider.requests)) == ([1, 1, 1], 2)


def test_one_id_at_two_providers_is_two_models():
    new, old = (f'model m = {name} "m" thread T {{ emit llm m {{ inputs.q }} }}' for name in "ab")
    clients = {"a": Models(lambda *_: "yes"), "b": Models(lambda *_: "no")}
    cases = [{"q": "", "expected": "yes"}]
    report = evaluate(new, cases, clients, against=threadlang.parse_program(old))
    assert (report.score, report.against.score) == (1, 0)


def test_a_fresh_eval_that_stops_does_not_offer_to_pay_again(run, command, provider):
    provider.script = [Raw(401)]
    done = command("eval", "--fresh")
    assert (done.code, "continue with" in done.err) == (1, False)
    assert "with --fresh it would start again" in done.err


@pytest.mark.parametrize("prices", [PRICES, None])
def test_a_scorer_sees_the_same_usage_when_the_calls_are_reused(provider, folder, prices):
    provider.script, seen = ["maybe", "yes"], []

    def usage(case, result):
        seen.append([event.data["usage"] for event in result.trace if "usage" in event.data])
        return True

    with provider.client("openai") as client:
        for _ in range(2):
            evaluate(ASK, [{"q": ""}], client, store="s.db", scorers=[usage], prices=prices)
    assert [each["output_tokens"] for each in seen[1]] == [7, 7]
    assert (seen[0], len(provider.requests)) == (seen[1], 2)


def test_rejected_replies_are_counted_in_called_workflows_and_failed_runs(write):
    step = 'step p { llm "m" { inputs.q expect { one_of "yes", "no" } } }'
    write("part.thread", f"thread Part {{ steps {{ {step} }} emit text {{ steps.p.output }} }}")
    loop = "for n in [1, 2] { step c { call Part { q = inputs.q } } }"
    path = write(
        "flow.thread", f'import "part.thread" thread T {{ steps {{ {loop} }} emit text {{ "" }} }}'
    )
    client = rt.ScriptedClient({"p": ["?", "yes", "?", "?"]})
    report = threadlang.evaluate(path, [{"q": "", "steps.c": "yes"}], llm_client=client)
    assert (report.steps["c/p"].retries, len(report.failed)) == (3, 1)
    assert report.failed[0].run_id


def test_a_judge_gets_cells_as_the_types_of_its_inputs(write):
    judge = threadlang.parse_program(
        "thread J { inputs { least: float, strict: bool } "
        "emit value { inputs.strict && inputs.least > 1 } }"
    )
    cases = write("cases.csv", "q;least;strict\na;1,5;TRUE\nb;0,5;TRUE\n")
    report = evaluate(ASK, cases, rt.ScriptedClient({"a": "yes"}), judges=[judge])
    assert [each.scores["J"] for each in report.results] == [1, 0]
    cases = write("cases.csv", "q,least,strict\na,1,true\nb,1,maybe\n")
    with pytest.raises(rt.SetupError, match="csv:3: for the judge J, the cell `maybe` of strict"):
        evaluate(ASK, cases, rt.ScriptedClient({}), judges=[judge])


def test_cases_from_python_may_hold_files_and_paths(write):
    source = "thread F { inputs { docs: [file] } emit value { first(inputs.docs).name } }"
    docs = rt.File(b"abc", name="a.txt"), Path(write("b.txt", "abc"))
    cases = [{"docs": [doc], "expected": doc.name} for doc in docs]
    assert evaluate(source, cases, None).score == 1
    with pytest.raises(rt.SetupError, match="a case holds a set"):
        evaluate(source, [{"docs": [], "why": {1}}], None)


def test_the_case_of_a_heading_does_not_matter_for_a_pass_either():
    source = """thread L { steps { for n in [1, 2] {
      step ok { approve { "?" } }
      step said { llm "small" { "" + steps.ok.output } }
    } } emit text { "" } }"""
    case = {"steps.ok": True, "Steps.OK[1]": False, "Steps.Said[1]": "false"}
    client = rt.ScriptedClient({"said": lambda request: request.prompt})
    assert evaluate(source, [case], client).results[0].scores == {"steps.said[1]": 1}


def test_a_field_that_is_other_text_in_each_record_of_a_union_is_read_as_text(write):
    source = """type Yes { why: "stock" | "price" }  type No { why: string? }
    thread U { steps { step a { llm "small" { inputs.q  returns Yes | No } } }
      emit value { steps.a.output } }"""
    client = rt.ScriptedClient({"a": {"type": "No", "why": "12"}})
    report = evaluate(source, write("cases.csv", "q,expected.why\na,12\nb,stock\n"), client)
    assert [each.scores["expected.why"] for each in report.results] == [1, 0]
