"""A write that is not idempotent is never repeated unless a person says so."""

import asyncio
import os
import signal
from contextlib import nullcontext

import pytest

import runtime_support as rt
import threadlang
from tests.durable.processes import NEEDS_FORK, exit_code, fork
from tests.support import load_module, thread

pytestmark = NEEDS_FORK

MAIL = "tool mail(to: string) -> string writes"
STEP = thread('step send { tool mail { to = "ann" } }', "text { steps.send.output }", before=MAIL)
AGENT = thread(
    'step act { agent "m" { tools [ mail ] "go" } }', "text { steps.act.output }", before=MAIL
)


def stubborn_model():
    """It mails Bob and Ann, tries Ann again after an error, and reports what it was told."""

    def reply(request):
        told = [each["content"] for each in request.messages if each["role"] == "tool"]
        if not told:
            calls = [rt.ToolCall(to, "mail", {"to": to}) for to in ("bob", "ann")]
            return rt.AgentTurn("", calls)
        if len(told) == 2 and told[1].startswith("error"):
            return rt.ToolCall("again", "mail", {"to": "ann"})
        return "|".join(text[:8] for text in told)

    return rt.ScriptedClient({"act": reply})


class World:
    def __init__(self, folder, source, how):
        self.path, self.outbox = folder / "runs.db", folder / "outbox"
        self.source, self.how = source, how
        self.outbox.touch()

    @property
    def sent(self):
        return self.outbox.read_text().split()

    def run(self, then=lambda: None, **options):
        def mail(to: str) -> str:
            with self.outbox.open("a") as outbox:
                print(to, file=outbox)
            if to == "ann":
                then()
            return f"sent {to}"

        with rt.RunStore(self.path) as store:
            options |= {"store": store, "run_id": "r", "tools": [mail]}
            options["llm_client"] = stubborn_model()
            if self.how == "interpreter":
                return threadlang.run_program(threadlang.parse_program(self.source), {}, **options)
            done = getattr(load_module(self.source), self.how)({}, **options)
            return asyncio.run(done) if self.how == "arun" else done

    def crash(self):
        child = fork(lambda: self.run(lambda: os.kill(os.getpid(), signal.SIGKILL)))
        assert exit_code(child) == -signal.SIGKILL

    def question(self):
        with pytest.raises(rt.Suspended) as waits:
            self.run()
        ((site, question),) = waits.value.waiting.items()
        assert "'mail'" in question and '{"to":"ann"}' in question
        return site

    def answer(self, site, approved):
        with rt.RunStore(self.path) as store:
            store.approve("r", site=site, approved=approved)


@pytest.mark.parametrize("how", ["run", "arun", "interpreter"])
def test_each_crash_needs_a_yes_of_its_own(tmp_path, how):
    world = World(tmp_path, AGENT, how)
    world.crash()
    assert world.question() == world.question() == "act[turn1.call2.try2]"
    world.answer("act[turn1.call2.try2]", True)
    world.crash()
    world.answer("act[turn1.call2.try2]", True)  # As from a shell's history.
    assert world.question() == "act[turn1.call2.try3]"
    assert world.sent == ["bob", "ann", "ann"]
    world.answer("act[turn1.call2.try3]", True)
    assert world.run().output == "sent bob|sent ann"
    assert world.sent == ["bob", "ann", "ann", "ann"]


def test_after_a_no_the_agent_is_told_and_cannot_make_the_call_itself(tmp_path):
    world = World(tmp_path, AGENT, "run")
    world.crash()
    world.answer(world.question(), False)
    assert world.run().output == "sent bob|error: t|error: t"
    assert world.sent == ["bob", "ann"]


def test_nobody_is_asked_to_approve_a_call_that_a_no_has_ruled_out(tmp_path):
    world = World(tmp_path, AGENT.replace("[ mail ]", '[ mail approve if to == "ann" ]'), "run")
    with pytest.raises(rt.Suspended):
        world.run()
    world.answer("act[turn1.call2]", True)
    world.crash()
    assert world.question() == "act[turn1.call2.try2]"
    world.answer("act[turn1.call2.try2]", False)
    assert world.run().output == "sent bob|error: t|error: t"
    assert world.sent == ["bob", "ann"]


@pytest.mark.parametrize("again", [True, False])
def test_an_approver_decides_for_a_tool_step(tmp_path, again):
    world = World(tmp_path, STEP, "run")
    world.crash()
    with nullcontext() if again else pytest.raises(rt.ToolError, match="chose not to call"):
        assert world.run(approver=lambda request: again).output == "sent ann"
    assert world.sent == ["ann"] * (1 + again)


def test_a_tool_step_that_raised_may_have_written_too(tmp_path):
    world = World(tmp_path, STEP, "run")
    with pytest.raises(rt.ToolError):
        world.run(lambda: 1 / 0)
    assert world.question() == "send[call1.try2]"
    assert world.sent == ["ann"]


def test_an_idempotent_write_is_repeated_with_no_question(tmp_path):
    world = World(tmp_path, STEP.replace("writes", "writes idempotent"), "run")
    world.crash()
    assert world.run().output == "sent ann"


@pytest.mark.parametrize("said", ["no", "no to an approver", "nothing"])
def test_a_no_stands_after_the_tool_is_made_idempotent(tmp_path, said):
    world = World(tmp_path, STEP, "run")
    with pytest.raises(rt.ToolError):
        world.run(lambda: 1 / 0)
    site = world.question()
    if said == "no":
        world.answer(site, False)
    elif said == "no to an approver":
        with pytest.raises(rt.ToolError, match="chose not to call"):
            world.run(approver=lambda _: False)
    world.source = STEP.replace("writes", "writes idempotent")
    with nullcontext() if said == "nothing" else pytest.raises(rt.ToolError):
        world.run(upgrade=True)
    assert world.sent == ["ann"] * (1 + (said == "nothing"))
