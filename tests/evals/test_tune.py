"""`threadlang tune`, on models whose accuracy is set."""

import json
from pathlib import Path

import pytest

from tests.evals.models import FIVE, Models, answer, five_cases
from threadlang import parse_program
from threadlang.cli.flags import BackendFlags
from threadlang.experiments.evals.choices import Editor

MODELS = "--models", "large,small,medium"


@pytest.fixture
def tune(command, write, monkeypatch):
    def tune(cases, reply, *flags, source=FIVE):
        write("flow.thread", source)
        write("cases.csv", "\n".join(map(json.dumps, five_cases(cases))))
        client = Models(reply)
        monkeypatch.setattr(BackendFlags, "client", lambda _: client)
        done = command("tune", *MODELS, "--json", *flags)
        assert done.code == 0, done.err
        report = json.loads(done.out)
        assert report["calls"] == len(client.requests)
        return report

    return tune


def test_each_step_gets_the_cheapest_model_that_will_do(tune):
    accuracy = {("small", "b"): 0.2, ("small", "c"): 0.1, ("medium", "c"): 0.2, ("small", "d"): 0.6}
    report = tune(70, lambda *call: answer(*call, accuracy, garbles="d"), "--tolerance", "0.08")
    assert report["models"] == dict.fromkeys("ade", "small") | {"b": "medium", "c": "large"}
    assert (report["fallbacks"], report["confirmed"]) == ({"d": "medium"}, True)
    assert report["score"] == pytest.approx(report["baseline"]["score"])
    assert report["cost_usd"] < report["baseline"]["cost_usd"] / 3
    assert report["calls"] < 2.6 * 5 * 70
    assert Path("flow.thread").read_text() == FIVE


def test_few_cases_give_a_pick_that_is_unconfirmed_and_write_keeps_the_rest(tune, command):
    source = "\ufeff# Mine.\r\n" + FIVE.replace("\n", "\r\n")
    report = tune(4, lambda *call: answer(*call, {}), "--write", source=source)
    assert (set(report["models"].values()), report["confirmed"]) == ({"small"}, False)
    assert Path("flow.thread").read_bytes().decode() == source.replace("large", "small")
    assert "no cheaper model" in command("tune", *MODELS).out


def test_a_pick_that_fails_on_unseen_cases_is_not_given(tune):
    seen = []

    def reply(model, prompt):
        case = prompt.split()[1]
        if model == "large" and case not in seen:
            seen.append(case)
        return answer(model, prompt, {} if case in seen[:6] else {("small", "a"): 0})

    report = tune(12, reply)
    assert (report["searched_all"], report["confirmed"]) == (True, False)
    assert report["models"]["a"] == "medium"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--models", "small,tiny"], "the price of"),
        (["--models", "small,,large"], "--models takes"),
        ([*MODELS, "--dry-run", "--write"], "--write cannot go with a dry run"),
        ([*MODELS, "--tolerance", "2"], "--tolerance must be"),
    ],
)
def test_mistakes_are_named_before_any_call(command, write, provider, flags, message):
    write("flow.thread", FIVE)
    write("cases.csv", "n,expected.a\n1,yes")
    done = command("tune", *flags)
    assert (done.code, provider.requests) == (2, [])
    assert message in done.err


def test_a_declared_model_keeps_its_provider_and_settings():
    declared = 'model big = openai "large" { temperature 0.5  fallback "spare" } # Ours.\n'
    body = 'thread T {{ steps {{ step a {{ llm {} {{ "x" }} }} }} emit llm {} {{ "y" }} }}'
    editor = Editor(parse_program(declared + body.format("big", '"large"')))
    text = editor.rewritten({"a": ("gpt-5.1", "big"), "<emit>": ("big",)})
    added = 'model gpt_5_1_then_big = openai "gpt-5.1" { temperature 0.5  fallback big }\n'
    assert text == declared + added + body.format("gpt_5_1_then_big", "big")
    text = editor.rewritten({"a": ("small",)})
    assert 'model small_model = openai "small" { temperature 0.5  fallback "spare" }' in text
    parse_program(text)


@pytest.mark.parametrize(
    ("above", "below"),
    [("# Licence.\n\n", "# What.\n"), ("", "# What.\n"), ("// Licence.\n\n", "// What.\n")],
)
def test_a_new_declaration_goes_between_the_header_and_the_threads_comment(above, below):
    thread = 'thread T {{ emit llm {} {{ "y" }} }}'
    editor = Editor(parse_program(above + below + thread.format('"b"')))
    added = 'model a_then_b = "a" { fallback "b" }\n\n'
    assert editor.rewritten({"<emit>": ("a", "b")}) == (
        above + added + below + thread.format("a_then_b")
    )


def test_the_steps_that_are_not_tuned_are_named(command, write):
    write(
        "part.thread", 'thread Part { steps { step p { llm "large" { "p" } } } emit text { "" } }'
    )
    steps = 'step c { call Part { } } if inputs.q == "" { step rare { llm "large" { "r" } } }'
    body = f'inputs {{ q: string }} steps {{ {steps} }} emit llm "large" {{ inputs.q }}'
    write("flow.thread", f'import "part.thread"\nthread T {{ {body} }}')
    write("cases.csv", "q,expected\na,yes\nb,yes")
    shown = command("tune", *MODELS).out
    assert "not tuned: c/p, which is in an imported workflow" in shown
    assert "not tuned: rare, which no searched case reaches" in shown


def test_a_copy_of_a_searched_case_is_not_held_out(command, write):
    write("flow.thread", 'thread T { emit llm "large" { inputs.q } }')
    write("cases.csv", "q,expected\n" + "a,yes\nb,yes\nc,yes\n" * 4)
    assert json.loads(command("tune", *MODELS, "--json").out)["held_out"]["cases"] == 4


def test_a_cheap_model_that_leads_to_an_unanswered_question_only_misses(command, write, provider):
    steps = (
        'step a { llm "large" { inputs.q } } if steps.a.output == "no" { step w { ask { "?" } } }'
    )
    write("flow.thread", f"thread T {{ steps {{ {steps} }} emit text {{ steps.a.output }} }}")
    write("cases.csv", "q,expected,steps.w\na,yes,\nb,yes,\nc,no,me")
    provider.script = [lambda r: "no" if r.body["model"] == "small" or r.prompt == "c" else "yes"]
    assert json.loads(command("tune", *MODELS, "--json").out)["models"] == {"a": "medium"}


def test_a_fallback_that_only_an_imported_file_can_name_is_copied(command, write):
    write("far.thread", 'model spare = "large" { temperature 0.2 }')
    write("near.thread", 'import "far.thread"\nmodel top = "large" { fallback spare }')
    write("flow.thread", 'import "near.thread"\nthread T { emit llm top { inputs.q } }')
    write("cases.csv", "q,expected\na,yes\nb,yes")
    assert command("tune", *MODELS, "--write").code == 0
    assert Path("flow.thread").read_text().splitlines()[2:4] == [
        'model spare_model = "large" { temperature 0.2 }',
        'model small_model = "small" { fallback spare_model }',
    ]
