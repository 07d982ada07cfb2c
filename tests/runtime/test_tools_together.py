"""The tool calls of one turn run together when they are known to have no effects."""

import asyncio
import threading

import pytest

import runtime_support as rt
from tests.support import load_module, thread

FLOW = load_module(thread('step act { agent "m" { tools [ look, save, vague ] "go" } }'))


def client(*calls):
    turn = [
        rt.ToolCall(f"c{n}", *call.split()[:1], {"x": call[-1]}) for n, call in enumerate(calls)
    ]
    return rt.ScriptedClient(
        {"act": lambda r: "done" if r.messages[1:] else rt.AgentTurn("", turn)}
    )


class Tools:
    """With `backwards`, the lookups `a`, `b` and `c` can only finish last first."""

    def __init__(self, backwards=False, crash=None):
        self.backwards, self.crash = backwards, crash
        self.done = {x: threading.Event() for x in "abc"}
        self.order, self.keys = [], []

    @rt.tool(side_effects=False)
    def look(self, x: str) -> str:
        if self.backwards and (later := {"a": "b", "b": "c"}.get(x)):
            assert self.done[later].wait(10)
        if x == self.crash:
            raise KeyboardInterrupt
        self.vague(x)
        self.done.get(x, threading.Event()).set()
        if x == "f":
            raise OSError("down")
        return x * 2

    @rt.tool(side_effects=True, idempotent=True)
    def save(self, x: str) -> str:
        return self.vague(x)

    def vague(self, x: str) -> str:
        self.order.append(x)
        self.keys.append((x, rt.idempotency_key()))
        return x


def run(how, llm, tools, **options):
    done = getattr(FLOW, how)({}, llm_client=llm, tools=tools, run_id="r", **options)
    return asyncio.run(done) if how == "arun" else done


@pytest.mark.parametrize("how", ["run", "arun"])
def test_lookups_overlap_with_the_trace_keys_and_messages_of_calls_in_order(how):
    calls = "save 1", "look a", "look b", "look c", "vague 2", "save 3", "look f", "look f"
    slow, slow_llm, fast, fast_llm = Tools(), client(*calls), Tools(backwards=True), client(*calls)
    heard = []
    in_order = run(how, slow_llm, slow, max_concurrency=1)
    together = run(how, fast_llm, fast, on_event=heard.append)
    assert ("".join(slow.order), "".join(fast.order)) == ("1abc23ff", "1cba23ff")
    assert together.trace == in_order.trace == heard
    assert sorted(fast.keys) == sorted(slow.keys) and fast.keys[-1] == fast.keys[-2]
    assert fast_llm.requests[-1].messages == slow_llm.requests[-1].messages


@pytest.mark.parametrize("how", ["run", "arun"])
def test_a_resume_makes_only_the_lookups_that_did_not_finish(how, tmp_path):
    calls = "look a", "look b", "look c", "save 1"
    with rt.RunStore(tmp_path / "runs.db") as store:
        with pytest.raises(KeyboardInterrupt):
            run("run", client(*calls), Tools(backwards=True, crash="a"), store=store)
        tools, llm = Tools(), client(*calls)
        run(how, llm, tools, store=store)
        bars = [bar.state for bar in store.timeline("r").bars if bar.attempt == 1]
    assert tools.order == ["a", "1"]
    (asked,) = llm.requests
    assert [message["content"] for message in asked.messages[2:]] == ["aa", "bb", "cc", "1"]
    assert sorted(bars) == ["done", "done", "done", "interrupted"]
