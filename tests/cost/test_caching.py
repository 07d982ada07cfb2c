"""What the simulated provider bills for prompts that start alike, and for others."""

import asyncio
import json
from dataclasses import replace

import pytest

import runtime_support as rt
from tests.account import Account
from tests.provider import KEY, Provider, Raw, Reply
from threadlang import compile_source, parse_program, run_program
from threadlang.execir import dump, lower

DOCUMENT = "A line of the report.\n" * 900
QUESTIONS = [f"Why {number}?\n\nSay." for number in range(24)]
INPUTS = {"doc": DOCUMENT, "questions": QUESTIONS}


def thread(steps, emit='"done"'):
    inputs = "inputs { doc: string, questions: [string] }"
    return f"thread Ask {{ {inputs} steps {{ {steps} }} emit text {{ {emit} }} }}"


def asking(prompt, loop="parallel for"):
    return f'{loop} q in inputs.questions {{ step a {{ llm "m" {{ {prompt} }} }} }}'


FAN_OUT = thread(asking('"""Read: ${inputs.doc}\\n\\n${q}"""'))


@pytest.fixture
def provider():
    with Provider("ok", account=Account(latency=0.002)) as provider:
        yield provider


def saving(provider):
    return provider.account.bill.prompt / provider.account.bill.input_cost


def marks(provider):
    return sum(json.dumps(request.body).count("cache_control") for request in provider.requests)


def ask(provider, source, inputs=INPUTS, shape="anthropic", **options):
    with provider.client(shape, **options) as client:
        return run_program(parse_program(source), inputs, llm_client=client)


def test_a_fan_out_writes_once_and_the_model_sees_the_same_text(run, provider):
    with provider.client("anthropic") as client:
        result = run(FAN_OUT, INPUTS, llm_client=client)
    assert saving(provider) > 6
    assert sum(bill.written > 0 for bill in provider.account.bills) == 1
    sent = ["".join(block["text"] for block in request.prompt) for request in provider.requests]
    traced = [event.data["prompt"] for event in result.trace if "prompt" in event.data]
    assert traced == [f"Read: {DOCUMENT}\n\n{question}" for question in QUESTIONS]
    assert sorted(sent) == sorted(traced)
    metrics = rt.compute_metrics(result.trace)
    assert metrics.cache_read_input_tokens == provider.account.bill.read
    assert metrics.input_tokens == provider.account.bill.prompt


@pytest.mark.parametrize(
    "steps",
    [
        asking("inputs.doc + q", "for"),
        asking("system { inputs.doc } q"),
        asking('inputs.doc + q expect { one_of take(["ok", q], 2) }'),
        asking("system { inputs.doc + q } q"),
        asking(f"{json.dumps(DOCUMENT)} + q"),
        'let start = "Read: " + inputs.doc ' + asking("start + q"),
        asking('join([inputs.doc, "more"], "-") + "?" + q'),
        "let docs = for n in [1] { yield inputs.doc } " + asking("docs + q"),
        f"for d in [inputs.doc] {{ {asking('d + q')} }}",
    ],
    ids=range(9),
)
def test_a_start_that_no_pass_changes_is_cached(provider, steps):
    ask(provider, thread(steps), INPUTS | {"questions": QUESTIONS[:4]})
    assert [bill.read > 4000 for bill in provider.account.bills] == [False, True, True, True]


@pytest.mark.parametrize(
    ("steps", "questions"),
    [
        (asking("q + inputs.doc"), 3),
        (asking("system { q } inputs.doc"), 3),
        (asking("inputs.doc + q"), 1),
        ('step a { llm "m" { inputs.doc + inputs.questions } }', 3),
        ('step a { llm "m" { inputs.doc } } step b { llm "other" { inputs.doc } }', 3),
        ('step a { llm "m" { "1" + inputs.doc } } step b { llm "m" { "2" + inputs.doc } }', 3),
        (
            'if true { step a { llm "m" { inputs.doc } } } '
            'else { step b { llm "m" { inputs.doc } } }',
            3,
        ),
        (
            "let s = inputs.doc for q in inputs.questions "
            '{ step a { llm "m" { s + "?" } } let s = q + s }',
            3,
        ),
        ('step a { agent "m" { inputs.doc } }', 3),
    ],
    ids=range(9),
)
def test_nothing_is_marked_that_nobody_reads_again(provider, steps, questions):
    ask(provider, thread(steps), INPUTS | {"questions": QUESTIONS[:questions]})
    assert provider.requests and marks(provider) == 0


def test_steps_that_start_alike_share_one_entry(provider):
    steps = (f'step s{n} {{ llm "m" {{ "Read " + inputs.doc + "Task {n}" }} }}' for n in range(3))
    ask(provider, thread(" ".join(steps)))
    assert [bill.read > 4000 for bill in provider.account.bills] == [False, True, True]


@pytest.mark.parametrize(("doc", "reads"), [("inputs.doc", 3), ("q + inputs.doc", 0)])
def test_a_called_workflow_knows_which_arguments_change(provider, write, doc, reads):
    one = 'step a { llm "m" { inputs.doc + inputs.q } }'
    write(
        "one.thread", thread(one).replace("Ask", "One").replace("questions: [string]", "q: string")
    )
    call = (
        f"parallel for q in inputs.questions {{ step c {{ call One {{ doc = {doc}, q = q }} }} }}"
    )
    path = write("ask.thread", 'import "one.thread"\n' + thread(call))
    with provider.client("anthropic") as client:
        program = parse_program(path.read_text(), path=path)
        run_program(program, INPUTS | {"questions": QUESTIONS[:4]}, llm_client=client)
    assert sum(bill.read > 0 for bill in provider.account.bills) == reads
    assert marks(provider) == (4 if reads else 0)


@pytest.mark.parametrize(("documents", "writes"), [(1, 1), (2, 2), (6, 0)])
def test_the_rows_of_a_batch_share_what_they_have_in_common(
    provider, cli, write, monkeypatch, documents, writes
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    write("ask.thread", thread('step a { llm "m" { inputs.doc + inputs.questions } }'))
    rows = ({"doc": f"{n % documents}{DOCUMENT}", "questions": [str(n)]} for n in range(6))
    write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    backend = "--backend", "anthropic", "--base-url", provider.anthropic_url
    assert cli("batch", "ask.thread", "--inputs", "rows.jsonl", "--store", "s", *backend).code == 0
    assert sum(bill.written > 0 for bill in provider.account.bills) == writes
    assert marks(provider) == (6 if writes else 0)


@pytest.mark.parametrize("calls", [1, 12])
def test_an_agent_reads_its_conversation_from_the_cache(provider, calls):
    turn = Reply(tools=[(f"c{n}", "echo", {"text": "x"}) for n in range(calls)])
    provider.script = [*[turn] * 14, "done"]
    ask(provider, thread('step a { agent "m" { tools [echo] max_iters 15 inputs.doc } }'))
    assert len(provider.requests) == 15 and saving(provider) > (5 if calls == 1 else 4.5)
    bills = provider.account.bills
    assert [bill.read for bill in bills[1:]] == [bill.prompt for bill in bills[:-1]]


@pytest.mark.parametrize(("attached", "reads"), [("inputs.doc", 2), ("q", 0)])
def test_files_that_every_pass_attaches_are_cached(provider, write, attached, reads):
    files = [rt.File.from_path(write(f"{n}.txt", f"{n}{DOCUMENT}")) for n in range(3)]
    source = thread(asking(f'"About " + q.name attach {attached}')).replace("string", "file")
    ask(provider, source, {"doc": files[0], "questions": files})
    assert sum(bill.read > 4000 for bill in provider.account.bills) == reads
    assert marks(provider) == (3 if reads else 0)


def test_cache_false_turns_it_all_off(provider):
    few = INPUTS | {"questions": QUESTIONS[:3]}
    ask(provider, FAN_OUT, few, cache=False)
    ask(provider, FAN_OUT, few, "responses", cache=False)
    ask(provider, thread('step a { agent "m" { tools [echo] inputs.doc } }'), cache=False)
    assert not any("cache" in json.dumps(request.body) for request in provider.requests)


def test_openai_gets_one_key_and_other_servers_none(provider):
    few = INPUTS | {"questions": QUESTIONS[:3]}
    for shape, keys in ("responses", 1), ("openai", 0):
        provider.requests.clear()
        ask(provider, FAN_OUT, few, shape)
        assert len({r.body.get("prompt_cache_key") for r in provider.requests} - {None}) == keys
    assert sum(bill.read == 0 for bill in provider.account.bills) == 1


@pytest.mark.parametrize(
    ("shape", "field"), [("responses", "prompt_cache_key"), ("anthropic", "cache_control")]
)
def test_a_server_that_refuses_caching_is_asked_without_it(provider, shape, field):
    refusal = Raw(400, {"error": {"message": f"unknown field {field}"}})
    provider.script = [lambda request: refusal if field in json.dumps(request.body) else "ok"]
    ask(provider, FAN_OUT, INPUTS | {"questions": QUESTIONS[:3]}, shape)
    assert len(provider.requests) == 4


def test_siblings_go_on_when_the_writer_fails_or_is_cancelled(provider):
    request = rt.ModelRequest("m", DOCUMENT + "?", shared=[len(DOCUMENT)])

    async def together(cancel):
        async with provider.client("anthropic") as client:
            await client.arespond(rt.ModelRequest("m", "load the transport"))
            provider.script = ["ok"] if cancel else [Raw(400), "ok"]
            calls = [asyncio.create_task(client.arespond(replace(request))) for _ in range(3)]
            await asyncio.sleep(0)
            if cancel:
                calls[0].cancel()
            ended = await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 10)
            return [isinstance(each, rt.AgentTurn) for each in ended]

    assert asyncio.run(together(False)) == asyncio.run(together(True)) == [False, True, True]


def test_no_block_is_blank(provider):
    ask(provider, thread(asking("inputs.doc + q")), INPUTS | {"questions": [" ", ""]})
    assert [len(request.prompt) for request in provider.requests] == [1, 1]


def test_a_module_names_each_part_and_the_digest_leaves_them_out():
    parts = 'rt.FixedText(chars=6),rt.InputText("doc"),rt.FixedText(chars=2)'
    assert f"cacheable_start=[{parts}" in "".join(compile_source(FAN_OUT).split())
    assert "cacheable" not in dump(lower(parse_program(FAN_OUT)))


def test_a_variable_that_was_a_loops_item_can_start_a_prompt_after_the_loop(run, provider):
    steps = " ".join(f'step {name} {{ llm "m" {{ x + "{name}" }} }}' for name in "ab")
    with provider.client("anthropic") as client:
        run(thread(f'let x = "" for x in [inputs.doc] {{ }} {steps}'), INPUTS, llm_client=client)
    assert [bill.read > 4000 for bill in provider.account.bills] == [False, True]


def test_a_check_with_arguments_leaves_the_start_shared(provider):
    source = "tool vet(text: string, q: string) -> string " + thread(
        asking("inputs.doc + q expect { check vet(q = q) }")
    )
    with provider.client("anthropic") as client:
        run_program(parse_program(source), INPUTS, client, {"vet": lambda text, q: ""})
    assert saving(provider) > 6


@pytest.mark.parametrize(
    ("steps", "hints"),
    [
        (asking("q + inputs.doc"), 1),
        (f'step a {{ llm "m" {{ inputs.doc + {json.dumps(DOCUMENT)} }} }}', 1),
        (asking("inputs.doc + q"), 0),
        (asking('q + "short"'), 0),
    ],
    ids=range(4),
)
def test_check_hints_at_the_order_and_strict_ignores_it(cli, write, steps, hints):
    source = thread(steps, "inputs.doc + inputs.questions + steps.a.output?")
    done = cli("check", "--strict", write("ask.thread", source.replace("parallel ", "")))
    assert (done.code, done.err.count(": hint: this changes")) == (0, hints)


def reading(name):
    return f'step {name} {{ llm "m" {{ inputs.doc + "{name}" }} }}'


@pytest.mark.parametrize(
    ("steps", "reads"),
    [
        (
            'step r { route "m" { inputs.doc + "?" on "ok" -> a on "b" -> b else -> end } } '
            f'{reading("a")} return "" {reading("b")}',
            1,
        ),
        (f'{reading("a")} if inputs.doc != "" {{ {reading("b")} }} else {{ {reading("c")} }}', 1),
        (f'{reading("a")} try {{ {reading("b")} }} catch {{ return "" }}', 1),
        (f'{reading("a")} if inputs.doc == "" {{ {reading("b")} }}', 0),
    ],
)
def test_a_start_is_marked_if_most_ways_on_send_it_again(run, provider, steps, reads):
    with provider.client("anthropic") as client:
        run(thread(steps), INPUTS, llm_client=client)
    assert sum(bill.read > 0 for bill in provider.account.bills) == reads
    assert marks(provider) == 2 * reads


@pytest.mark.parametrize(("name", "shared"), [('"report"', True), ("q", False)])
def test_a_loaded_document_is_shared_if_the_tools_arguments_are(run, provider, name, shared):
    source = "type Doc { text: string } tool load(name: string) -> Doc " + thread(
        f"parallel for q in inputs.questions {{ step d {{ tool load {{ name = {name} }} }} "
        'step a { llm "m" { steps.d.output.text + q } } }'
    )
    with provider.client("anthropic") as client:
        run(source, INPUTS, llm_client=client, tools={"load": lambda name: {"text": DOCUMENT}})
    assert saving(provider) > 6 if shared else marks(provider) == 0
