"""`try` and `catch`: what is caught, what the `catch` sees, and that a resume goes the same way."""

import threading
from dataclasses import replace

import pytest

import runtime_support as rt
from tests.frontend.support import errors, llm, only_error, plain, warnings
from tests.support import load_module, thread
from threadlang import compile_program, load_ir_bytes, parse_program
from threadlang.analysis.graph import mermaid
from threadlang.analysis.plan import plan_of
from threadlang.syntax.formatter import format_source

PAY = "tool pay() -> string writes idempotent"


class Model(rt.ModelClient):
    """Repeats each prompt, but refuses those in `refused` and is down for those in `down`."""

    concurrent = True

    def __init__(self, refused=("bad",), down=()):
        self.refused, self.down, self.asked = refused, down, []

    def respond(self, request):
        self.asked.append(request.prompt)
        if request.prompt in self.down:
            raise rt.LLMError("down", shared=True)
        if request.prompt in self.refused:
            error = rt.LLMError("refused")
            error.usage = {"input_tokens": 7, "output_tokens": 0}
            raise error
        return rt.AgentTurn(request.prompt)


@pytest.fixture
def store(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as opened:
        yield opened


def ask(*prompts):
    """A step for each prompt, named after it."""
    return "".join(llm(prompt, f'"{prompt}"') for prompt in prompts)


def broken():
    raise ValueError("no such record")


@pytest.mark.parametrize(
    ("body", "kind", "said"),
    [
        ('llm "m" { "bad" }', "model", "refused"),
        ('llm "m" { "p" returns int }', "contract", "rejected all 2 replies"),
        ('route "m" { "p" on "yes" -> end }', "contract", "none of its labels"),
        ("tool pay { }", "tool", "no such record"),
    ],
)
def test_each_kind_of_failure_is_caught_and_counted(run, body, kind, said):
    steps = f"try {{ step a {{ {body} }} }} catch problem {{ return problem }}"
    source = thread(steps, "value { null }", before=PAY)
    result = run(source, llm_client=Model(), tools={"pay": broken})
    problem, metrics = result.output, rt.compute_metrics(result.trace)
    assert problem == rt.Problem("a", kind, problem.message)
    assert said in problem.message
    assert (metrics.caught_failures, metrics.tool_errors) == (1, kind == "tool")
    assert metrics.input_tokens == (7 if kind == "model" else None)


def test_a_record_outside_its_bounds_is_caught_with_no_step_to_blame(run, store):
    def source(last):
        handler = f'step gate {{ approve {{ "Go?" }} }} return problem.kind + problem.step + {last}'
        steps = f"try {{ {ask('a')} let r = R(n = len(steps.a.output)) }} catch problem"
        return thread(f"{steps} {{ {handler} }}", before="type R { n: int max 0 }")

    options = {"llm_client": Model(), "store": store, "run_id": "r"}
    with pytest.raises(rt.Suspended):
        run(source('"?"'), **options)
    result = run(source('"!"'), **options, upgrade=True, approver=lambda _: True)
    assert result.output == "contract!" and options["llm_client"].asked == ["a"]
    assert ["step" in event.data for event in result.trace if event.phase == "catch"] == [False]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (ask("down"), rt.LLMError),
        (f"for x in [1, 2] limit 1 {{ {ask('a')} }}", rt.LimitError),
        ('step gate { approve { "Go?" } }' + ask("a"), rt.Suspended),
    ],
)
def test_what_a_resume_can_mend_is_not_caught(run, store, body, error):
    with pytest.raises(error):
        run(thread(f"try {{ {body} }} catch {{ }}"), llm_client=Model(down=["down"]), store=store)


@pytest.mark.parametrize("raised", [rt.SetupError("x"), rt.LimitError("x"), ConnectionError()])
def test_a_client_that_cannot_work_at_all_is_not_caught(raised):
    class Unable:
        def complete(self, model, prompt):
            raise raised

    with pytest.raises(rt.WorkflowError):
        load_module(thread(f"try {{ {ask('a')} }} catch {{ }}")).run({}, llm_client=Unable())


def test_the_message_holds_nothing_that_a_provider_said():
    class SdkError(Exception):
        status_code = 400

    class Sdk:
        def complete(self, model, prompt):
            raise SdkError("key sk-secret may not send this")

    source = thread(f"try {{ {ask('a')} }} catch problem {{ return problem.message }}")
    result = load_module(source).run({}, llm_client=Sdk())
    assert "400" in result.output
    assert "secret" not in repr(result.trace)


@pytest.mark.parametrize("body", ['llm "m" { "p" }', "tool pay { }"])
def test_the_message_holds_no_key(monkeypatch, body):
    class Careless:
        def complete(self, model, prompt):
            self.pay()

        def pay(self):
            raise ValueError("GET /?key=sk-0123456789abcdef failed")

    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    steps = f"try {{ step a {{ {body} }} }} catch problem {{ return problem.message }}"
    flow = load_module(thread(steps, before=PAY))
    result = flow.run({}, llm_client=Careless(), tools=Careless())
    assert result.output.endswith("GET /?key=<SOME_API_KEY> failed")


@pytest.mark.parametrize("around", ["%s", "parallel { %s }"])
def test_the_catch_sees_only_the_steps_before_the_failure(run, around):
    steps = f"try {{ {around % ask('a', 'bad', 'c')} }} catch {{ }}"
    source = thread(steps, "text { steps.a.output? + steps.bad.output? + steps.c.output? }")
    assert run(source, llm_client=Model()).output == "a"


def test_a_loop_that_fails_leaves_no_half_made_list(run):
    steps = f"""
        let all = for round in [1, 2] {{
          let kept = ["old"]
          try {{
            let kept = for x in ["a", "bad"] {{ {llm("s", "x")} yield x }}
          }} catch {{ {ask("after")} }}
          yield kept
        }}"""
    result = run(thread(steps, "value { all }"), llm_client=Model())
    assert result.output == [["old"], ["old"]]
    assert "after[1]" in [event.data.get("site") for event in result.trace]


def test_a_failure_in_a_catch_goes_to_the_try_around_it(run):
    inner = f"try {{ {ask('bad')} }} catch {{ {ask('worse')} }}"
    source = thread(f"try {{ {inner} }} catch problem {{ return problem.step }}")
    assert run(source, llm_client=Model(["bad", "worse"])).output == "worse"


def test_a_resumed_run_takes_the_same_way(run, store):
    steps = f"""try {{ {ask("a", "bad")} return "passed" }}
        catch problem {{ {ask("last")} return problem.message }}"""
    keywords = {"store": store, "run_id": "r"}
    with pytest.raises(rt.LLMError, match="down"):
        run(thread(steps), llm_client=Model(down=["last"]), **keywords)
    result = run(thread(steps), llm_client=(mended := Model(refused=())), **keywords)
    assert result.output.endswith("refused")
    assert mended.asked == ["last"]
    assert store.run_metrics("r").caught_failures == 1
    assert [*store.load_step_outputs("r")] == ["a", "last"]


def test_branches_that_raced_are_not_run_again(store):
    class Racing(Model):
        later_failed = threading.Event()

        def respond(self, request):
            if request.prompt == "early":
                assert self.later_failed.wait(5)
            try:
                return super().respond(request)
            finally:
                self.later_failed.set()

    work = f'parallel for x in ["early", "late"] {{ {llm("s", "x")} }}'
    steps = f"try {{ {work} }} catch problem {{ {ask('last')} return problem.message }}"
    flow, keywords = load_module(thread(steps)), {"store": store, "run_id": "r"}
    with pytest.raises(rt.LLMError, match="down") as first:
        flow.run({}, llm_client=Racing(["early", "late"], ["last"]), **keywords)
    result = flow.run({}, llm_client=(mended := Model(refused=())), **keywords)
    for trace in first.value.trace, result.trace:
        assert [event.data["site"] for event in trace if event.phase == "catch"] == ["s[0]"]
    assert mended.asked == ["last"]


@pytest.mark.parametrize("resumed", [False, True])
def test_a_finished_run_is_looked_up_with_the_trace_that_it_returned(run, store, resumed):
    all_asked = threading.Barrier(4, timeout=30)

    class Together(Model):
        def respond(self, request):
            if request.prompt != "last":
                all_asked.wait()
            return replace(super().respond(request), usage={"input_tokens": 1, "output_tokens": 0})

    work = f'parallel for x in ["first", "bad", "late", "later"] {{ {llm("s", "x")} }}'
    source = thread(f"try {{ {work} }} catch {{ }} parallel {{ {ask('last')} }}")
    keywords = {"store": store, "run_id": "r"}
    if resumed:
        with pytest.raises(rt.LLMError, match="down"):
            run(source, llm_client=Together(down=["last"]), **keywords)
    trace = run(source, llm_client=Together(), **keywords).trace
    assert run(source, llm_client=Model(), **keywords).trace == trace
    late = [event.phase for event in trace if event.data.get("site") in ("s[2]", "s[3]")]
    assert late == ([] if resumed else ["usage", "usage"])
    assert "later" in [event.data.get("output") for event in store.load_events("r")]


def test_a_question_before_the_failure_is_still_answered(run, store):
    work = f'parallel {{ step gate {{ approve {{ "Go?" }} }} {ask("bad")} }}'
    source = thread(f"try {{ {work} }} catch {{ }}", "text { steps.gate.output? }")
    keywords = {"llm_client": Model(), "store": store, "run_id": "r"}
    with pytest.raises(rt.Suspended):
        run(source, **keywords)
    assert run(source, approver=lambda request: True, **keywords).output == "true"


def test_a_replay_fails_where_the_run_did(store):
    flow = load_module(thread(f"try {{ {ask('bad')} }} catch problem {{ return problem.message }}"))
    output = flow.run({}, llm_client=Model(), store=store, run_id="r").output
    assert flow.run({}, llm_client=rt.ReplayClient(store, "r")).output == output


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        (f"try {{ {ask('a')} let x = 1 }} catch {{ }} let y = x", "may be unbound"),
        (f"try {{ {ask('a')} }} catch {{ let y = steps.a.output }}", "may not have run"),
        (f"try {{ {ask('a')} }} catch {{ }} let y = steps.a.output", "may not have run"),
        (f"try {{ {ask('a')} }} catch e {{ }} let y = e", "may be unbound"),
        (f'try {{ {ask("a")} }} catch e {{ if e.kind == "llm" {{ }} }}', "is not one of"),
        (f"try {{ {llm('a', '1 then -> b')} }} catch {{ {ask('b')} }}", "cannot jump"),
        (f"try {{ {ask('a')} }} except {{ }}", "catch problem"),
        (f"try {{ {ask('a')} }} catch (e) {{ }}", "catch problem"),
        (f"try {{ {ask('a')} }} catch {{ }} finally {{ }}", "either way"),
        (f"try {{ {ask('a')} }}", "catch problem"),
        ("try {" * 7 + ask("a") + "} catch { }" * 7, "12"),
    ],
)
def test_mistakes(steps, said):
    assert said in str(only_error(plain(steps)))


def test_what_every_way_has_can_be_read():
    assert not errors(plain(f"try {{ {ask('a')} let x = 1 }} catch {{ let x = 2 }} let y = x"))
    assert not errors(plain(f'try {{ {ask("a")} }} catch {{ return "" }} let y = steps.a.output'))
    assert "never runs" in warnings(plain("try { let x = 1 } catch { }"))[0].message


def test_the_deepest_tries_compile(run):
    steps = "try {" * 6 + ask("bad") + '} catch e { return "caught" }' * 6
    assert run(thread(steps), llm_client=Model()).output == "caught"


def test_the_words_are_still_names(run):
    steps = 'let try = true  let catch = try  if try { return "" + catch }'
    assert run(thread(steps)).output == "true"


def test_a_released_program_with_these_names_keeps_its_fingerprint():
    source = """type first { sum: int }
tool join(try: string) -> string
tool ok(t: string) -> string
thread Old { inputs { xs: [string] } steps {
  let try = true
  let catch = first(sum = 1)
  if try { step j { tool join { try = "" + catch } } }
  for numbered in inputs.xs { step try { agent "m" { numbered tools [ join ] } }
    step catch { llm "m" { try expect { check ok } } } }
} emit text { try } }
"""
    released = "95378b21edcf6f71d8ed30daddab51162ec39d60d47316d07f61ae4437ffd37f"
    assert plan_of(parse_program(source)).fingerprint == released


def test_layout_ir_and_graph():
    source = format_source(thread(f"try{{{ask('a')}}}catch e{{return e.step}}"))
    assert "    } catch e { return e.step }\n" in source
    program = parse_program(source)
    assert load_ir_bytes(compile_program(program).canonical).program == program
    assert '-.->|"fails"|' in mermaid(program)


GATE = 'step gate { approve { "Pay?" } } if !steps.gate.output { return "no" }'
PAYS = "step send { tool pay { } }"


@pytest.mark.parametrize(
    ("steps", "unapproved"),
    [
        (f"try {{ {ask('a')} {GATE} }} catch {{ }} {PAYS}", ["pay"]),
        (f"try {{ {ask('a')} {GATE} }} catch {{ {PAYS} }}", ["pay"]),
        (f"try {{ {GATE} {ask('a')} }} catch {{ {PAYS} }}", []),
        (f'try {{ {ask("a")} {GATE} }} catch {{ return "no" }} {PAYS}', []),
        (
            f"let ok = false try {{ let ok = true {ask('a')} let ok = false }} catch {{ }}"
            f"if ok {{ {PAYS} }}",
            ["pay"],
        ),
    ],
)
def test_plan_follows_a_failure_past_an_approval(steps, unapproved):
    assert plan_of(parse_program(thread(steps, before=PAY))).unapproved_writes == unapproved


def test_plan_counts_the_calls_of_both_blocks():
    steps = f'try {{ {ask("a", "b")} return "" }} catch {{ {ask("c")} }} {ask("d")}'
    assert plan_of(parse_program(thread(steps))).max_model_calls == 4
