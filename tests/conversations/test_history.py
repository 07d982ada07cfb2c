import dataclasses
import json
import re

import pytest

import runtime_support as rt
from tests.account import Account
from tests.provider import Provider, Reply
from tests.support import Replies, load_module, module_from_code, mypy_errors, thread
from threadlang import ParseError, compile_source, parse_program, run_program
from threadlang.syntax.formatter import format_source
from threadlang.verify import verify

CHAT = """
type Turn { text: string, messages: [Message] }
tool lookup(order: string) -> string
thread Chat {
  inputs { past: [Message], text: string }
  steps {
    step reply { agent "m" { history inputs.past  tools [ lookup ]  inputs.text } }
  }
  emit value { Turn(text = steps.reply.output, messages = steps.reply.messages) }
}"""
PAST = "inputs { past: [Message] }"
ASK = thread(
    'step a { llm "m" { history inputs.past  system { "Be brief." }  "And now?" } }',
    "value { steps.a.messages }",
    inside=PAST,
)
HELLO = [rt.Message(role="user", text="Hello"), rt.Message(role="assistant", text="Hi")]
SHAPES = ["openai", "anthropic", "responses"]


def looked_up(call_id):
    return [
        rt.Message("user", "Where is A1?"),
        rt.Message("assistant", "", [rt.ToolUse(call_id, "lookup", '{"order":"A1"}')]),
        rt.Message("tool", "A1 is in Oslo", tool_call_id=call_id),
        rt.Message("assistant", "In Oslo."),
    ]


def through_json(messages):
    return json.loads(json.dumps([dataclasses.asdict(each) for each in messages]))


def said(messages):
    return [(each.role, each.text) for each in messages]


def tools_of(user, calls):
    def lookup(order: str) -> str:
        calls.append((user, order))
        return f"{user}'s {order} is in Oslo"

    return [lookup]


@pytest.mark.parametrize("second", SHAPES)
@pytest.mark.parametrize("first", SHAPES)
def test_a_second_turn_uses_the_first_turns_lookup_on_any_provider(first, second):
    flow, calls = load_module(CHAT), []
    script = Reply(tools=[("fn.lookup:0", "lookup", {"order": "A1"})], thinking="Hm"), "Oslo."
    with Provider(*script, "Still Oslo.") as provider:
        tools = tools_of("ann", calls)
        inputs = {"past": [], "text": "Where is A1?"}
        one = flow.run(inputs, llm_client=provider.client(first), tools=tools).output
        inputs = {"past": through_json(one.messages), "text": "Where again?"}
        two = flow.run(inputs, llm_client=provider.client(second), tools=tools).output
    assert calls == [("ann", "A1")]
    assert two.messages[:4] == one.messages
    assert said(two.messages[2:]) == [
        ("tool", "ann's A1 is in Oslo"),
        ("assistant", "Oslo."),
        ("user", "Where again?"),
        ("assistant", "Still Oslo."),
    ]
    body = provider.requests[-1].body
    turns = body.get("messages") or body["input"]
    assert (turns[0]["content"], turns[-1]["content"]) == ("Where is A1?", "Where again?")
    sent = json.dumps(turns)
    assert sent.count("call00000") == 2
    assert "fn.lookup:0" not in sent
    assert "ann's A1 is in Oslo" in sent
    assert "Hm" not in sent or first == second


def test_thinking_goes_back_only_to_the_model_that_wrote_it():
    flow, tools = load_module(CHAT), tools_of("ann", [])
    with Provider(Reply(tools=[("a", "lookup", {"order": "1"})], thinking="Hm"), "x") as provider:
        given = {"llm_client": provider.client("anthropic"), "tools": tools}
        past = flow.run({"past": [], "text": "?"}, **given).output.messages
        flow.run({"past": past, "text": "?"}, **given)
        flow.run({"past": past, "text": "?"}, **given, models={"m": "other"})
    assert ["Hm" in json.dumps(each.body) for each in provider.requests[2:]] == [True, False]


def test_a_message_survives_json():
    assert [rt.Message(**each) for each in through_json(looked_up("a"))] == looked_up("a")


def test_a_plain_client_gets_turns(run):
    client = Replies(rt.AgentTurn("Fine"))
    past = [{"role": "user", "text": "Hello"}, HELLO[1]]
    messages = run(ASK, {"past": past}, llm_client=client).output
    assert messages == [*HELLO, rt.Message("user", "And now?"), rt.Message("assistant", "Fine")]
    assert client.messages == [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "text": "Hi", "tool_calls": ()},
        {"role": "user", "content": "Be brief.\n\nAnd now?"},
    ]


def test_a_client_that_cannot_take_turns_is_refused():
    class OnlyComplete:
        def complete(self, model, prompt):
            raise AssertionError

    with pytest.raises(rt.SetupError, match=r"agent_step\(\).*`history`"):
        load_module(ASK).run({"past": []}, llm_client=OnlyComplete())


def test_a_wrapper_hands_on_the_history_and_the_system_text():
    inner = rt.ScriptedClient({"a": "Fine"})

    class LastTwo:
        def agent_step(self, model, messages, tools):
            return inner.agent_step(model, messages[-2:], tools)

    load_module(ASK).run({"past": HELLO}, llm_client=LastTwo())
    (request,) = inner.requests
    assert (request.system, request.prompt, len(request.history)) == ("Be brief.", "And now?", 1)


def test_anthropic_gets_files_with_the_prompt_and_tools_for_old_calls():
    source = thread(
        'step a { llm "m" { history inputs.past  attach inputs.note  "Read." } }',
        inside="inputs { past: [Message], note: file }",
    )
    inputs = {"past": [*looked_up("a"), *looked_up("a")[:3]], "note": rt.File(b"x", "text/plain")}
    with Provider("ok") as provider:
        load_module(source).run(inputs, llm_client=provider.client("anthropic"))
    body = provider.requests[0].body
    assert ([t["name"] for t in body["tools"]], body["tool_choice"]) == (
        ["lookup"],
        {"type": "none"},
    )
    assert body["messages"][0]["content"] == "Where is A1?"
    result, _, prompt = body["messages"][-1]["content"]
    assert (result["tool_use_id"], prompt["text"]) == ("call00000", "Read.")


@pytest.mark.parametrize(
    ("text", "marks"), [("Short", 0), ("Long " * 2000, 2)], ids=["short", "long"]
)
def test_a_long_history_is_marked_for_the_cache(text, marks):
    with Provider("ok") as provider:
        past = [rt.Message("user", text), HELLO[1]]
        load_module(ASK).run({"past": past}, llm_client=provider.client("anthropic"))
    assert json.dumps(provider.requests[0].body["messages"]).count("cache_control") == marks


@pytest.mark.parametrize("kind", ["llm", "agent"])
def test_later_turns_read_the_history_from_the_cache(kind):
    steps = f'step a {{ {kind} "m" {{ history inputs.past  "Count."  returns int }} }}'
    flow, account = load_module(thread(steps, "value { steps.a.messages }", inside=PAST)), Account()
    past = [rt.Message("user", "Long " * 4000), HELLO[1]]
    with Provider("3", account=account) as provider:
        for _ in range(4):
            past = flow.run({"past": past}, llm_client=provider.client("anthropic")).output
    assert all(bill.read > 0.9 * bill.prompt for bill in account.bills[1:])


@pytest.mark.parametrize(
    ("past", "fault"),
    [
        (looked_up("a")[2:], "message 1 of the history is the result of 'a', but no such"),
        (looked_up("a")[:2], "the history ends before the result of the tool call 'a'"),
        (looked_up("a")[:2] + HELLO, "message 3 of the history comes before the result"),
        ([rt.Message("tool", "x")], "has no tool_call_id"),
        ([rt.Message("assistant", "x", provider_state="{")], "not a JSON object"),
        ([{"role": "system", "text": "x"}], r"'system' - at `past\[0\].role`"),
        ([{"role": "user", "content": "x"}], "unknown field `content`"),
    ],
)
def test_a_malformed_history_is_named_before_the_call(past, fault):
    client = rt.ScriptedClient({"a": "x"})
    with pytest.raises(rt.InputError, match=fault):
        load_module(ASK).run({"past": past}, llm_client=client)
    assert client.requests == []


@pytest.mark.parametrize("kind", ["llm", "agent"])
def test_messages_leave_out_rejected_replies_and_the_contract(run, kind):
    steps = f'step a {{ {kind} "m" {{ history inputs.past  "Count."  returns int }} }}'
    client = rt.ScriptedClient({"a": ["many", "3"]})
    source = thread(steps, "value { steps.a.messages }", inside=PAST)
    messages = run(source, {"past": HELLO}, llm_client=client).output
    assert said(messages[2:]) == [("user", "Count."), ("assistant", "3")]
    assert client.requests[1].messages[0]["content"] == "Hello"
    assert "violated" in client.requests[1].messages[-1]["content"]


BRANCHES = thread(
    """
    step first { llm "m" { "one" } }
    step other { llm "m" { "other" } }
    let lengths = parallel for word in ["a", "b"] {
      step inner { llm "m" { history steps.first.messages  word } }
      yield steps.inner.messages
    }
    parallel {
      step left { llm "m" { history steps.first.messages  "left" } }
      step right { llm "m" { "right" } }
    }
    let history = steps.left.messages
    for word in ["x", "y"] {
      step again { llm "m" { history history  word } }
      let history = steps.again.messages
    }
    step pick { route "m" { history history  "?"  on "go" -> end  on "stay" -> never } }
    step never { llm "m" { "never" } }
    """,
    """value {
      flatten([
        flatten(lengths), steps.never.messages? ?? [], steps.never.messages ?? steps.pick.messages
      ])
    }""",
)


def test_messages_pass_through_loops_and_parallel_work(run):
    asked = [each.text for each in run(BRANCHES, llm_client=rt.DryRunClient()).output[::2]]
    assert asked == ["one", "a", "one", "b", "one", "left", "x", "y", "?"]


def test_modules_with_conversations_pass_mypy(tmp_path):
    for name, source in {"chat": CHAT, "branches": BRANCHES}.items():
        (tmp_path / f"{name}.py").write_text(compile_source(source))
    assert mypy_errors(tmp_path) == []


TWO_STEPS = """
tool lookup(order: string) -> string
thread T {
  inputs { past: [Message] }
  steps {
    step a { agent "m" { history inputs.past  tools [ lookup ]  "Go." } }
    step b { llm "m" { history steps.a.messages  "More." } }
  }
  emit value { steps.b.messages }
}"""


def test_a_resumed_run_has_the_same_messages_and_repeats_nothing(run, tmp_path):
    call, down, calls = rt.ToolCall("c", "lookup", {"order": "B2"}), rt.LLMError("down"), []
    inputs, tools = {"past": looked_up("a")}, tools_of("ann", calls)
    straight = rt.ScriptedClient({"a": [call, "Found."], "b": "Done."})
    expected = run(TWO_STEPS, inputs, llm_client=straight, tools=tools).output
    client = rt.ScriptedClient({"a": [call, down, "Found."], "b": [down, "Done."]})
    with rt.RunStore(tmp_path / "runs.db") as store:
        given = {"llm_client": client, "tools": tools, "store": store, "run_id": "r"}
        for _ in range(2):
            with pytest.raises(rt.LLMError):
                run(TWO_STEPS, inputs, **given)
        assert run(TWO_STEPS, inputs, **given).output == expected
        assert run(TWO_STEPS, inputs, **given).output == expected
        assert [*store.load_step_outputs("r")] == ["a", "b"]
    assert (len(calls), len(client.requests)) == (2, 5)


@pytest.mark.parametrize("reply", ['{"n":1.0}', '{\n  "n": 1\n}', 'Here: {"n": 1}'])
def test_a_replay_continues_from_a_typed_reply_as_it_was_spelled(tmp_path, reply):
    flow = load_module("""type Count { n: float }
    thread T {
      steps {
        step a { llm "m" { "Count." returns Count } }
        step b { llm "m" { "Why?" history steps.a.messages } }
      }
      emit value { steps.b.messages }
    }""")
    with rt.RunStore(tmp_path / "runs.db") as store:
        client = rt.ScriptedClient({"a": reply, "b": "So."})
        flow.run({}, llm_client=client, store=store, run_id="r")
        replayed = flow.run({}, llm_client=rt.ReplayClient(store, "r")).output
    assert [message.text for message in replayed] == ["Count.", reply, "Why?", "So."]


def test_a_replay_notices_another_history(tmp_path):
    flow = load_module(ASK)
    with rt.RunStore(tmp_path / "runs.db") as store:
        client = rt.ScriptedClient({"a": "Fine"})
        first = flow.run({"past": HELLO}, llm_client=client, store=store, run_id="r").output
        assert flow.run({"past": HELLO}, llm_client=rt.ReplayClient(store, "r")).output == first
        with pytest.raises(rt.LLMError, match="the history has changed"):
            flow.run({"past": looked_up("a")}, llm_client=rt.ReplayClient(store, "r"))


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("More.", "Go on.", None),
        ("history inputs.past", "history take(inputs.past, 1)", "its history changed"),
        ("history inputs.past", "", "its history changed"),
    ],
)
def test_an_upgrade_compares_the_history(tmp_path, old, new, fault):
    client = rt.ScriptedClient({"a": ["Found."], "b": [rt.LLMError("down"), "Done."]})
    with rt.RunStore(tmp_path / "runs.db") as store:
        given = {"llm_client": client, "tools": tools_of("", []), "store": store, "run_id": "r"}
        with pytest.raises(rt.LLMError):
            load_module(TWO_STEPS).run({"past": HELLO}, **given)
        edited = load_module(TWO_STEPS.replace(old, new))
        if fault:
            with pytest.raises(rt.RunMismatch, match=fault):
                edited.run({"past": HELLO}, **given, upgrade=True)
        else:
            messages = edited.run({"past": HELLO}, **given, upgrade=True).output
            assert [m.text for m in messages[2:]] == ["Go.", "Found.", "Go on.", "Done."]


def test_a_users_own_names_win():
    source = thread(
        'let history = Message(body = "x")  step a { llm "m" { history  temperature 0.5 } }'
        'step b { llm "m" { history } }',
        "text { steps.b.output }",
        before="type Message { body: string }",
    )
    assert run_program(parse_program(source), {}, rt.DryRunClient()).output.endswith('{"body":"x"}')


@pytest.mark.parametrize(
    ("steps", "before", "fault"),
    [
        ('step a { llm "m" { history "text"  "?" } }', "", r"`history` must be .*\[Message\]"),
        ('step a { llm "m" { history inputs.past  "?" } }', "type Message { a: int }", "your own"),
        ('step a { approve { "?" } }  let b = steps.a.messages', "", "has no `messages`"),
        ('step a { llm "m" { history []  history []  "?" } }', "", "a second `history`"),
    ],
)
def test_mistakes_are_explained(steps, before, fault):
    with pytest.raises(ParseError, match=fault):
        parse_program(thread(steps, inside=PAST, before=before))


@pytest.mark.parametrize("source", [CHAT, BRANCHES], ids=["chat", "branches"])
def test_verify_tells_a_module_that_drops_its_history(source):
    program, code = parse_program(source), compile_source(source)
    assert verify(program, vars(module_from_code(code))).difference is None
    forgetful = module_from_code(re.sub(r"\.with_history\(\w+\)", "", code))
    assert verify(program, vars(forgetful)).difference


def test_formatting_keeps_a_conversation():
    assert parse_program(format_source(BRANCHES)) == parse_program(BRANCHES)
