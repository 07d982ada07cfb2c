"""The interpreter's control flow alone, against a recording stub."""

import asyncio
import threading

import pytest

from runtime_support import LimitError
from threadlang.execir import (
    BinOp,
    Branch,
    Fork,
    ForkBranch,
    Interp,
    InvokeModel,
    InvokeTool,
    InvokeWorkflow,
    Leaf,
    Let,
    Lit,
    Loop,
    Not,
    Program,
    Ref,
    Return,
    Yield,
)


class Stub:
    def __init__(self, before=lambda: None):
        self.calls = []
        self.before = before

    def invoke_tool(self, ctx, step, target, args):
        self.before()
        self.calls.append((ctx.site(step), target, args))
        return f"{target}({', '.join(map(str, args.values()))})"

    invoke_agent = invoke_tool

    async def invoke_workflow(self, ctx, step, target, args):
        return self.invoke_tool(ctx, step, target, args)


@pytest.fixture(params=["run", "arun"])
def run(request):
    def run(body, invoker=None, settings=None, **inputs):
        interp, program = Interp(invoker or Stub(), **settings or {}), Program("W", [*inputs], body)
        if request.param == "run":
            return interp.run(program, inputs)
        return asyncio.run(interp.arun(program, inputs))

    return run


def test_results_flow_through_bindings(run):
    body = [
        InvokeTool("a", "fetch", {"n": Ref(["pr", "number"])}),
        Let("alias", Ref(["a"])),
        InvokeModel("b", "writer", {"text": Ref(["alias"])}),
        InvokeWorkflow("c", "Publish", {"text": Ref(["b"])}),
        Return(Ref(["c"])),
        InvokeTool("", "never"),
    ]
    stub = Stub()
    assert run(body, stub, pr={"number": 7}) == "Publish(writer(fetch(7)))"
    assert len(stub.calls) == 3
    assert run([]) is None


@pytest.mark.parametrize(("n", "taken"), [(1, "else"), (2, "then"), (3, "else")])
def test_a_branch_takes_one_side_and_short_circuits(run, n, taken):
    between = BinOp("&&", BinOp(">", Ref(["n"]), Lit(1)), Not(BinOp(">=", Ref(["n"]), Lit(3))))
    cond = BinOp("&&", BinOp("||", Leaf(Lit(True)), Ref(["unbound"])), between)
    assert run([Branch(cond, [Return(Lit("then"))], [Return(Lit("else"))])], n=n) == taken


def test_a_sequential_loop_shares_its_scope_and_can_return(run):
    keep = [Loop("x", Ref(["xs"]), [Let("last", Ref(["x"]))]), Return(Ref(["last"]))]
    assert run(keep, xs=[1, 2, 3]) == 3
    assert run([Loop("x", Ref(["xs"]), [Return(Ref(["x"]))])], xs=[1, 2]) == 1


def test_a_parallel_loop_lets_only_its_yields_out(run):
    stub = Stub()
    body = [InvokeTool("y", "f", {"x": Ref(["x"])}), Yield(Ref(["y"]))]
    loop = Loop("x", Ref(["xs"]), body, parallel=True, bind="ys")
    assert run([loop, Return(Ref(["ys"]))], stub, xs=[1, 2]) == ["f(1)", "f(2)"]
    assert sorted(site for site, _, _ in stub.calls) == ["y[0]", "y[1]"]
    with pytest.raises(NameError, match="y is unbound"):
        run([loop, Return(Ref(["y"]))], xs=[1])
    with pytest.raises(ValueError, match="cannot return"):
        run([Loop("x", Ref(["xs"]), [Return(Lit(1))], parallel=True)], xs=[1])


def test_a_fork_runs_its_branches_together_and_publishes_them(run):
    stub = Stub(threading.Barrier(2, timeout=10).wait)
    fork = Fork([ForkBranch(name, [InvokeTool(name, name)]) for name in "ab"])
    assert run([fork, Return(BinOp("!=", Ref(["a"]), Ref(["b"])))], stub) is True


def test_a_list_over_the_cap_fails_before_its_first_pass(run):
    stub, loop = Stub(), Loop("x", Ref(["xs"]), [InvokeTool("", "f")])
    with pytest.raises(LimitError, match="limit of 2"):
        run([loop], stub, {"max_loop_iterations": 2}, xs=[1, 2, 3])
    assert stub.calls == []


def test_nested_loops_make_eight_calls_at_a_time(run):
    eight, slots = threading.Barrier(8, timeout=10), threading.Semaphore(8)

    def call():
        assert slots.acquire(blocking=False)
        eight.wait()
        slots.release()

    stub = Stub(call)
    inner = Loop("y", Ref(["xs"]), [InvokeTool("", "f")], parallel=True)
    run([Loop("x", Ref(["xs"]), [inner], parallel=True)], stub, xs=range(8))
    assert len(stub.calls) == 64
