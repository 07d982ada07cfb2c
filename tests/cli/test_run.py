import json
import os
import sys

import pytest

from tests.cli.workflows import BROKEN, HELLO, TWO, TYPED, UNUSED_CONTEXT
from tests.provider import KEY, Provider
from threadlang import __version__

DRY_TWO = "[dry-run:large] Two: [dry-run:small] One: x\n"


@pytest.fixture(autouse=True)
def sources(write):
    for name, text in {"hello": HELLO, "two": TWO, "typed": TYPED, "broken": BROKEN}.items():
        write(f"{name}.thread", text)


@pytest.mark.parametrize(
    "words",
    [
        "run two.thread --input topic=x --dry-run",
        "two.thread --input topic=x --backend dry-run",
        "--dry-run --input=topic=x -- two.thread",
        "--input topic=y --input topic=x two.thread --backend openai --dry-run",
    ],
)
def test_every_form_of_the_command_runs(cli, words):
    assert cli(*words.split()) == (0, DRY_TWO, "")


def test_a_workflow_without_models_needs_no_key(cli):
    assert cli("hello.thread", "--input", "name=a=b c") == (0, "Hello, a=b c\n", "")


def test_a_missing_key_is_an_error_and_never_a_dry_run(cli):
    code, out, err = cli("two.thread", "--input", "topic=x")
    assert (code, out) == (1, "")
    assert "ANTHROPIC_API_KEY" in err and "--dry-run" in err


@pytest.mark.parametrize("backend", ["openai", "anthropic"])
def test_flags_reach_the_provider(cli, monkeypatch, backend):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with Provider("one", "two") as provider:
        outcome = cli(
            *["two.thread", "--input", "topic=x", "--backend", backend, "--max-tokens", 77],
            *["--base-url", getattr(provider, f"{backend}_url")],
            *["--model", "small=qwen:7b", "--model", "other"],
        )
    assert outcome == (0, "two\n", "")
    sent = [(request.body["model"], request.body["max_tokens"]) for request in provider.requests]
    assert sent == [("qwen:7b", 77), ("other", 77)]


def test_typed_inputs_are_json_and_strings_stay_text(cli, write):
    write("in.json", '\ufeff{"item": "é", "count": 2,\r\n"tags": ["a"]}')
    pairs = ["--input", "count=3", "--input", "note=null", "--input", "size=l"]
    code, out, _ = cli("typed.thread", "--inputs", "in.json", *pairs)
    assert code == 0
    assert json.loads(out) == {"item": "é", "count": 3, "note": "null", "size": "l", "tags": ["a"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[1]", "one JSON object"),
        (b'{"item": "a",\n}', "line "),
        (b'{"item": "a", "item": "b"}', "`item` appears twice"),
        (b'{"item": "caf\xe9"}', "not UTF-8"),
        (b'{"item": "\\ud800"}', "not valid UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_inputs_file_is_explained(cli, write, content, cause):
    write("in.json", content)
    code, out, err = cli("typed.thread", "--inputs", "in.json")
    assert (code, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("", 2, "Commands:"),
        ("complie hello.thread", 2, "Did you mean 'compile'"),
        ("absent.thread", 2, "absent.thread"),
        ("broken.thread", 2, "broken.thread:1:"),
        ("hello.thread", 1, "missing input: name; add --input name=VALUE"),
        ("hello.thread --input name", 2, "NAME=VALUE"),
        ("typed.thread --input tags=a,b", 2, 'tags=["a", "b"]'),
        ("hello.thread --inputs absent.json", 2, "absent.json"),
        ("hello.thread --unheard-of", 2, "--unheard-of"),
        ("typed.thread --input item=a --input count=many", 2, "--input count"),
        ("typed.thread --input item=a --input count=1.5", 1, "count"),
        ("two.thread --timeout nan", 2, "--timeout"),
        ("two.thread --max-tokens 0", 2, "--max-tokens"),
        ("two.thread --base-url http://127.0.0.1:1/v1", 2, "needs --backend"),
        ("two.thread --dry-run --model smal=x", 2, "large, small"),
        ("two.thread --dry-run --model small=", 2, "OLD=NEW"),
        ("two.thread --resume abc", 2, "--resume needs --store"),
        ("two.thread --probe 2", 2, "--probe needs --store"),
        ("two.thread --store s.db --probe 2 --resume abc", 2, "cannot go with --resume"),
        ("two.thread --dry-run --store typo.db --resume abc", 2, "typo.db"),
        ("two.thread --dry-run --store s.db", 1, "missing input: topic"),
        ("two.thread --emit-ir - --store s.db", 2, "--emit-ir cannot"),
        ("two.thread --emit-ir two.thread", 2, "would replace a source"),
        ("two.thread --emit-ir hello.thread", 2, "would replace a source"),
        ("two.thread --emit-ir .", 2, "path of a file"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, folder, words, code, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    outcome = cli(*words.split())
    assert (outcome.code, outcome.out) == (code, "")
    assert cause in outcome.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_version(cli):
    assert cli("--version").out == f"threadlang {__version__}\n"
    assert cli("--dry-run", "--version") == cli("--version")


def test_workflow_ir_round_trips(cli, folder):
    assert cli("two.thread", "--emit-ir", "two.json") == (0, "", "")
    document = (folder / "two.json").read_text()
    assert document.endswith("}\n")
    assert cli("--from-ir", "two.json", "--emit-ir", "-").out == document
    assert cli("--from-ir", "two.json", "--emit-ir", "./two.json").code == 2
    assert cli("--from-ir", "two.json", "--dry-run", "--input", "topic=x").out == DRY_TWO


def test_warnings_stay_out_of_a_scripts_stderr(cli, write):
    assert cli(write("idle.thread", UNUSED_CONTEXT)) == (0, "hi\n", "")


def test_trace_and_stream_escape_control_characters(cli):
    hostile = "a\x1b[2J\x9b\r\u202eb"
    code, out, err = cli(
        "two.thread", "--dry-run", f"--input=topic={hostile}", "--trace", "--stream"
    )
    assert code == 0 and out.endswith(f"{hostile}\n")
    assert err.replace("\n", "").isprintable()
    assert "[first] [dry-run:small] One: a\\x1b[2J\\x9b\\r\\u202eb\n" in err
    assert "  [step] Calling LLM for step 'first': {'step': 'first'," in err


def test_metrics_are_json_on_stderr(cli):
    _, out, err = cli("two.thread", "--dry-run", "--input", "topic=x", "--metrics")
    assert out == DRY_TWO
    assert json.loads(err)["deterministic"]["model_calls"] == 2


def test_output_is_utf8_in_an_ascii_locale(spawn, write):
    write("zh.thread", 'thread Zh { context {} emit text { "你好 " + inputs.name } }')
    for utf8_mode in "01":
        ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": utf8_mode}
        outcome = spawn("threadlang", "zh.thread", "--input", "name=世界", env=ascii_locale)
        assert outcome == (0, "你好 世界\n", "")


def test_a_script_takes_the_same_flags(cli, spawn):
    assert cli("compile", "two.thread").code == 0
    flags = ["--dry-run", "--inputs", "-", "--trace", "--model", "small=tiny"]
    script = spawn(sys.executable, "two_flow.py", *flags, input='{"topic": "x"}')
    assert script == spawn("threadlang", "two.thread", *flags, input='{"topic": "x"}')
    assert script.out == DRY_TWO.replace("small", "tiny")


def test_a_run_loads_only_what_it_uses(spawn):
    words = ["-X", "importtime", "-m", "threadlang", "two.thread", "--dry-run", "--input=topic=x"]
    outcome = spawn(sys.executable, *words)
    loaded = {line.rpartition("|")[2].strip() for line in outcome.err.splitlines()}
    assert outcome.out == DRY_TWO and "runtime_support.core.context" in loaded
    assert not loaded & {
        "rich",
        "black",
        "jinja2",
        "asyncio",
        "sqlite3",
        "anthropic",
        "urllib3",
    }


def test_ctrl_c_while_a_command_loads_is_an_interruption(cli, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("threadlang.cli.commands.import_module", interrupt)
    monkeypatch.setattr("gc.disable", lambda: None)
    assert cli("run", "hello.thread") == (130, "", "interrupted\n")
