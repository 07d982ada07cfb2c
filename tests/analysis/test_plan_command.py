"""`threadlang plan`: its output, its budget and its comparison."""

import json

import pytest

OLD = """
tool send(body: string) -> string writes idempotent
thread Mail {
  inputs { text: string, tone: "calm" | "curt" = "calm" }
  context { sign = "Bye" }
  steps {
    step draft { llm "small" { inputs.text + context.sign expect { nonempty } } }
    step gate { approve { steps.draft.output } }
    if steps.gate.output { step out { tool send { body = steps.draft.output } } }
  }
  emit text { steps.draft.output }
}
"""


@pytest.fixture(autouse=True)
def _source(write):
    write("old.thread", OLD)


def test_json(cli):
    plan = json.loads(cli("plan", "old.thread", "--json").out)
    assert plan["inputs"] == {
        "text": {"type": "string", "required": True},
        "tone": {"type": '"calm" | "curt"', "required": False, "default": "calm"},
    }
    assert plan["tools"] == {
        "send": {"effects": "writes idempotent", "steps": ["out"], "unapproved_steps": []}
    }
    assert (plan["models"], plan["max_model_calls"], plan["max_tool_calls"]) == (["small"], 2, 1)


def test_the_budget(cli):
    assert cli("plan", "old.thread", "--max-calls", 2).code == 0
    over = cli("plan", "old.thread", "--max-calls", 1)
    assert over.code == 1 and "2 model calls" in over.err and "Critical path" in over.out


@pytest.mark.parametrize("kind", ["source", "ir", "plan", "plan from PowerShell"])
def test_against(cli, write, kind):
    plan = cli("plan", "old.thread", "--json").out
    ir = cli("run", "old.thread", "--emit-ir", "-").out
    write("saved", {"source": OLD, "ir": ir, "plan": plan}.get(kind, plan.encode("utf-16")))
    write("same.thread", "# A comment.\n" + OLD.replace("  ", " "))
    assert "Stored runs can resume" in cli("plan", "same.thread", "--against", "saved").out

    write("new.thread", OLD.replace('"small"', '"large"').replace("if steps", "if !steps"))
    found = json.loads(cli("plan", "new.thread", "--against", "saved", "--json").out)["against"]
    assert not found["can_resume"]
    assert found["changes"] == [
        "model large added",
        "model small removed",
        "write without approval send in out added",
        "step draft changed",
        "the conditions, loops, variables or order of Mail changed",
    ]


def test_a_changed_context_value_is_named(cli, write):
    write("new.thread", OLD.replace("Bye", "Regards"))
    out = cli("plan", "new.thread", "--against", "old.thread").out
    assert "context value sign changed" in out and "cannot resume" in out


def test_another_digest_matters_only_to_temporal(cli, write):
    plan = json.loads(cli("plan", "old.thread", "--json").out)
    write("saved.json", json.dumps(plan | {"digest": "0"}))
    out = cli("plan", "old.thread", "--against", "saved.json").out
    assert "can resume" in out and "Temporal" in out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "not a valid workflow"),
        ("[1]", "neither"),
        ('{"format": ', "not valid JSON"),
        ('{"format": "threadlang.plan/v1"}', "damaged"),
        ('{"ir_version": 3}', "not a valid workflow"),
        (b"\xff\x00\xfe", "not a valid workflow"),
    ],
)
def test_a_bad_old_file(cli, write, content, cause):
    if content is not None:
        write("saved", content)
    done = cli("plan", "old.thread", "--against", "saved")
    assert (done.code, done.out) == (2, "") and cause in done.err


def test_json_of_an_emit_that_calls_a_model(cli, write):
    done = cli("plan", write("e.thread", 'thread T { emit llm "m" { "x" } }'), "--json")
    assert json.loads(done.out)["critical_path"]["stages"] == [{"steps": ["<emit>"], "times": 1}]
