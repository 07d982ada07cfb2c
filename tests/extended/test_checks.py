"""A `check` with arguments, and `expect` on an agent."""

import pytest

import runtime_support as rt
from tests.frontend.support import only_error
from tests.support import Replies, thread
from threadlang import compile_program, load_ir_bytes, parse_program
from threadlang.analysis.plan import plan_of

AVOID = "tool avoid(reply: string, words: [string], why: string?) -> string"


def avoid(reply, words, why=None):
    return "".join(f"do not say {word}" for word in words if word in reply)


def source_of(body):
    return thread(f"step a {{ {body} }}", "text { steps.a.output }", before=AVOID)


def test_each_pass_has_its_own_arguments(run):
    step = 'step a { llm "m" { "cat" retries 0 expect { check avoid(words = [word]) } } }'
    body = f"let ok = true  try {{ {step} }} catch {{ let ok = false }}  yield ok"
    steps = f'let all = parallel for word in ["dog", "cat"] {{ {body} }}'
    source = thread(steps, "value { all }", before=AVOID)
    assert run(source, llm_client=Replies(), tools=[avoid]).output == [True, False]


AGENT = source_of(
    'agent "m" { tools [ echo ] "p" retries 2 expect { max_chars 5 check avoid(words = ["no"]) } }'
)


def test_an_agent_is_told_what_its_answer_broke(run):
    model = Replies(*map(rt.AgentTurn, ["far too long", "no", " yes "]))
    assert run(AGENT, llm_client=model, tools=[avoid]).output == "yes"
    told = [message["content"] for message in model.messages if message["role"] == "user"]
    assert "at most 5" in told[0]
    assert "max_chars is 5" in told[1]
    assert "do not say no" in told[2]
    assert [tool.name for tool in model.tools] == ["echo"]


def test_an_agent_cannot_call_its_check(run):
    call = rt.AgentTurn("", [rt.ToolCall("1", "avoid", {"reply": "", "words": []})])
    result = run(AGENT, llm_client=Replies(call, rt.AgentTurn("yes")), tools=[avoid])
    assert rt.compute_metrics(result.trace).denials == 1


@pytest.mark.parametrize(
    ("rule", "output"), [('one_of "a", "b"', "a"), ('one_of ["b"]', "b"), ('matches "x{3}"', "xxx")]
)
def test_a_dry_agent_keeps_its_contract(run, rule, output):
    source = source_of(f'agent "m" {{ "p" expect {{ {rule} }} }}')
    assert run(source, llm_client=rt.DryRunClient()).output == output


def test_plan_and_ir():
    program = parse_program(AGENT)
    plan = plan_of(program)
    assert (plan.max_model_calls, plan.max_direct_tool_calls) == (8, 3)
    assert plan.tools.keys() == {"avoid", "echo"}
    assert load_ir_bytes(compile_program(program).canonical).program == program


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("avoid", "needs the parameter `words`"),
        ("avoid(words = 1)", "must be `[string]`"),
        ("avoid(word = [])", "did you mean `words`"),
        ('avoid(reply = "", words = [])', "gets the step's output"),
        ('avoid(["a"])', "check tool(name = value)"),
    ],
)
def test_mistakes(rule, said):
    assert said in str(only_error(source_of(f'llm "m" {{ "p" expect {{ check {rule} }} }}')))
