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
