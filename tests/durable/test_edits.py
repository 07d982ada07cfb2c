"""A stored run goes on under an edited workflow only if what it has done still stands."""

import itertools
import json
import shutil

import pytest

import runtime_support as rt
from tests.equivalence.world import Crash
from tests.support import ROOT, Replies, load_module, thread
from threadlang import parse_program, run_program

SOURCE = """
model writer = "m" { max_tokens 50 }
tool reserve(item: string) -> int writes idempotent
tool ship(item: string) -> string writes idempotent
tool long_enough(text: string) -> string
thread Order {
  inputs { item: string, note: string = "" }
  steps {
    step kind { route "m" { "Kind of " + inputs.item  on "big" -> name  else -> name } }
    step name { llm writer { system { "Be brief." } "Name " + inputs.item } }
    step hold { tool reserve { item = steps.name.output } }
    step gate { approve { "Ship " + steps.name.output + "?" } }
    step sent { tool ship { item = inputs.item } }
    step mail { llm "m" { "Tel the customer" } }
  }
  emit text { steps.mail.output }
}"""
TYPO = SOURCE.replace("Tel ", "Tell ")
INPUTS = {"item": "desk"}


class Client(rt.ModelClient):
    def __init__(self):
        self.steps = []

    def respond(self, request):
        self.steps.append(request.step)
        return rt.AgentTurn("no label" if request.options else request.prompt)


class Tools:
    def __init__(self):
        self.keys, self.crash = [], False

    def reserve(self, item):
        self.keys.append(rt.idempotency_key())
        return 1

    def ship(self, item):
        self.keys.append(rt.idempotency_key())
        if self.crash:
            raise Crash
        return "shipped"

    def long_enough(self, text):
        return "too short" if len(text) < 5 else ""


@pytest.fixture
def store(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as store:
        yield store


@pytest.fixture
def go(store):
    """The interpreter and the module take turns, since each resumes the other's runs."""
    engines = itertools.cycle(
        [
            lambda source, *rest, **more: run_program(parse_program(source), *rest, **more),
            lambda source, *rest, **more: load_module(source).run(*rest, **more),
        ]
    )

    def go(source, inputs=INPUTS, **keywords):
        keywords = {"llm_client": go.client, "tools": go.tools, **keywords}
        return next(engines)(source, inputs, store=store, run_id="r", **keywords)

    go.client, go.tools = Client(), Tools()
    return go


@pytest.fixture
def waiting(go):
    with pytest.raises(rt.Suspended):
        go(SOURCE)
    go.client.steps.clear()
    return go


@pytest.mark.parametrize(
    "edit",
    [
        ("", ""),
        ("step sent {", 'step more { llm "m" { "x" } } step sent {'),
        ('"Name " + inputs.item', '"""Name ${inputs.item}""" retries 3 timeout 9'),
        ('"Name " + inputs.item', '"Name " + inputs.item expect { check long_enough }'),
        ("-> int", "-> float"),
        (', note: string = ""', ", rush: bool = false"),
    ],
)
def test_an_edit_that_leaves_finished_work_alone_is_taken(waiting, store, edit):
    source = TYPO.replace(*edit)
    store.approve("r")
    with pytest.raises(rt.RunMismatch, match="--upgrade"):
        waiting(source)
    assert waiting(source, upgrade=True).output == "Tell the customer"
    assert set(waiting.client.steps) <= {"more", "mail"} and len(waiting.tools.keys) == 2
    assert waiting(source).output == "Tell the customer"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"Name "', '"Title "', "'name' .* its prompt changed"),
        ("Be brief.", "Be kind.", "'name' .* its system text changed"),
        ('writer = "m"', 'writer = "n"', "'name' .* its model changed"),
        ("max_tokens 50", "max_tokens 60", "'name' .* its max_tokens changed"),
        ('on "big"', 'on "large"', "'kind' .* its prompt changed"),
        ("  else -> name", "", "'kind' .* none of its labels"),
        ("item = steps.name.output", "item = inputs.item", "'hold' .* same arguments"),
        ("-> int", "-> bool", "'hold' .* does not fit its new type"),
        ("step hold", "step keep", "'hold' has run, but"),
        ("step hold", 'step ok { approve { "?" } } step hold', "'hold' has run, but"),
    ],
)
def test_any_other_edit_is_refused_and_changes_nothing(waiting, store, old, new, cause):
    before = store.get_run("r"), store.load_events("r"), waiting.tools.keys[:]
    with pytest.raises(rt.RunMismatch, match=cause):
        waiting(SOURCE.replace(old, new), upgrade=True)
    assert (store.get_run("r"), store.load_events("r"), waiting.tools.keys) == before
    assert waiting.client.steps == []


def test_a_finished_output_must_pass_a_new_check(waiting):
    waiting.tools.long_enough = lambda text: "too short"
    source = SOURCE.replace(
        '"Name " + inputs.item', '"Name " + inputs.item expect { check long_enough }'
    )
    with pytest.raises(rt.RunMismatch, match="'name' .* breaks its new contract: too short"):
        waiting(source, upgrade=True)


def test_an_answer_does_not_carry_over_to_a_changed_question(waiting, store):
    store.approve("r")
    with pytest.raises(rt.Suspended) as waits:
        waiting(SOURCE.replace('"Ship "', '"Ship 100 of "'), upgrade=True)
    assert waits.value.waiting == store.get_run("r").waiting == {"gate": "Ship 100 of Name desk?"}


def test_a_write_in_flight_keeps_its_key_and_its_arguments(go):
    go.tools.crash = True
    with pytest.raises(Crash):
        go(SOURCE, approver=lambda _: True)
    go.tools.crash = False
    for old, new in ("ship { item = inputs.item", 'ship { item = "x"'), ("step sent", "step out"):
        with pytest.raises(rt.RunMismatch, match="'sent'"):
            go(SOURCE.replace(old, new), upgrade=True)
    go(TYPO, upgrade=True)
    assert go.tools.keys[1:] == go.tools.keys[1:2] * 2


def test_a_completed_run_gives_its_result_only_if_that_would_be_the_same(go):
    go(SOURCE, approver=lambda _: True)
    assert go(SOURCE.replace("-> int", "-> float"), upgrade=True).output == "Tel the customer"
    for source in TYPO, SOURCE.replace("emit text { ", 'emit text { "!" + '):
        with pytest.raises(rt.RunMismatch):
            go(source, upgrade=True)


LOOP = """thread Loop { inputs { xs: [string] } steps {
  parallel for x in inputs.xs {
    try { step read { llm "m" { "Read " + x } } } catch { step note { llm "m" { "Bad " + x } } }
    step gate { approve { x } }
  }
  step act { agent "m" { tools [echo] max_iters 1 "Act" } }
} emit text { steps.act.output } }"""


def test_loops_caught_failures_and_conversations_are_compared_too(go):
    refusal = rt.LLMError("refused")
    refusal.shared = False
    replies = {"read[0]": refusal, "read": "ok", "note": "noted"}
    replies["act"] = [rt.ToolCall("1", "echo", {"text": "x"}), "done"]
    keywords = {"inputs": {"xs": ["a", "b"]}, "llm_client": rt.ScriptedClient(replies)}
    with pytest.raises(rt.ContractError, match="max_iters"):
        go(LOOP, approver=lambda _: True, **keywords)
    for old, new, site in ('"Read "', '"See "', r"read\[0"), ('"Act"', '"Do"', "act"):
        with pytest.raises(rt.RunMismatch, match=site):
            go(LOOP.replace(old, new), upgrade=True, **keywords)
    assert go(LOOP.replace("max_iters 1", "max_iters 5"), upgrade=True, **keywords).output == "done"
    assert len(keywords["llm_client"].requests) == 5


def test_a_run_of_the_first_release_is_upgraded(tmp_path):
    folder = ROOT / "tests" / "fixtures" / "1.0.0"
    source = (folder / "order.thread").read_text("utf-8")
    edited = load_module(
        source.replace("\n  }\n  emit", '\n step last { llm "m" { "Bye" } } }\n  emit')
    )
    with rt.RunStore(shutil.copy(folder / "store.sqlite", tmp_path)) as store:
        assert store.get_run("waiting").definition_sha256 != edited.FINGERPRINT
        assert store.upgrade_problem("waiting", edited.WORKFLOW) is None
        keywords = {"tools": {"stock": lambda item: 1 / 0}, "approver": lambda _: True}
        client = Replies()
        edited.run(
            {"text": "Two chairs"},
            llm_client=client,
            store=store,
            run_id="waiting",
            upgrade=True,
            **keywords,
        )
        assert client.prompts == ["Bye"]


def test_the_commands_say_which_runs_can_go_on_and_take_them_further(cli, write):
    old = thread('step a { llm "m" { inputs.x } } step g { approve { "Ok?" } }', 'text { "old" }')
    write("t.thread", old)
    common = "--store", "runs.db", "--dry-run"
    assert cli("run", "t.thread", "--input", "x=1", *common)[0] == 3
    write("bad.thread", old.replace("inputs.x", '"y" + inputs.x'))
    write("t.thread", old.replace("old", "new"))
    assert "cannot be upgraded: step 'a'" in cli("plan", "bad.thread", "--store", "runs.db")[1]
    (run,) = json.loads(cli("plan", "t.thread", "--store", "runs.db", "--json")[1])["runs"]
    assert (run["status"], run["upgradable"]) == ("waiting", True)
    cli("approve", run["run_id"], "--store", "runs.db")
    resume = "--resume", run["run_id"], *common
    assert (
        cli("run", "t.thread", *resume)[0] == cli("run", "bad.thread", *resume, "--upgrade")[0] == 2
    )
    assert cli("run", "t.thread", *resume, "--upgrade")[:2] == (0, "new\n")


def test_a_loop_that_is_no_longer_parallel_leaves_the_output_of_its_last_pass(go, store):
    loop = 'for n in [1, 2] { step a { approve { "" + n } } } step b { approve { "?" } }'
    for site, answer in ("a[1]", True), ("a[0]", False), ("b", True):
        with pytest.raises(rt.Suspended):
            go(thread(f"parallel {loop}"), {})
        store.answer("r", site, answer)
    for _ in "run", "looked up":
        assert go(thread(loop), {}, upgrade=True).step_outputs == {"a": True, "b": True}
