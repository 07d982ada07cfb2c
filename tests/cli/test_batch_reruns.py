"""What a batch does about rows that have run before."""

import json
import re
import shlex
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.cli.workflows import TWO
from tests.provider import Provider
from tests.support import NOWHERE
from threadlang import RunStore, parse_program, run_durable

PAY = """tool pay(payee: string) -> string writes idempotent
thread Pay {
  inputs { payee: string }
  steps {
    step paid { tool pay { payee = inputs.payee } }
    step note { llm "small" { "Thank " + inputs.payee } }
  }
  emit text { steps.note.output }
}
"""
BANK = """import os, runtime_support as rt
def pay(payee):
    if os.path.exists("stop-at-" + payee):
        os.rename("stop-at-" + payee, "stopped")
        raise OSError("the bank is closed")
    with open("paid", "a") as log:
        print(payee, rt.idempotency_key(), file=log)
    return "ok"
"""


@pytest.fixture
def provider():
    with Provider("thanks") as provider:
        yield provider


@pytest.fixture
def batch(cli, write, provider, monkeypatch):
    write("flow.thread", PAY)
    write("bank.py", BANK)
    write("rows.jsonl", '{"payee": "ada"}\n{"payee": "bob"}\n{"payee": "bob"}\n')
    monkeypatch.setenv("THREADLANG_BASE_URL", provider.openai_url)
    words = "batch flow.thread --inputs rows.jsonl --store runs.db --tools bank --backend openai"
    return lambda *more: cli(*words.split(), "--concurrency", 1, *more)


def paid():
    """Who was paid, once for each idempotency key."""
    return [line.split()[0] for line in dict.fromkeys(Path("paid").read_text().splitlines())]


def edit(old, new):
    Path("flow.thread").write_text(Path("flow.thread").read_text().replace(old, new))


EVERYONE = ["ada", "bob", "bob"]


@pytest.mark.parametrize(
    "old, new, flags",
    [
        ("Thank ", "Praise ", []),
        ("thread Pay", "thread Payroll", []),
        ("{ payee: string }", '{ payee: string, memo: string = "x", note: string? }', []),
        ("", "", ["--model", "large"]),
    ],
)
def test_a_change_repeats_no_write_unasked(batch, provider, old, new, flags):
    first = batch()
    edit(old, new)
    code, out, err = batch(*flags)
    assert (code, out) == (2, "") and "--rerun" in err and "tool 'pay'" in err
    assert batch(*flags, "--keep").out == first.out
    assert paid() == EVERYONE and len(provider.requests) == 3
    assert batch(*flags, "--rerun").err == "3 rows, 3 completed\n"
    assert batch(*flags).err == "3 rows, 3 completed, 3 reused from the store\n"
    assert paid() == EVERYONE * 2


@pytest.mark.parametrize(
    "inputs, row",
    [
        ("{ name: string }", {"name": "ada"}),
        ("{ name: string, year: int }", {"name": "ada", "year": 1}),
        ("{ payee: string, year: int }", {"payee": "ada", "year": 1}),
    ],
)
def test_a_row_is_not_paid_again_because_the_inputs_changed(batch, write, inputs, row):
    batch()
    edit("{ payee: string }", inputs)
    edit("inputs.payee", f"inputs.{next(iter(row))}")
    write("rows.jsonl", json.dumps(row))
    for flags in [], ["--keep"]:
        code, _, err = batch(*flags)
        assert code == 2 and "line 1 looks like one that already ran" in err and "--rerun" in err
    write("rows.jsonl", json.dumps(row).replace("ada", "cy"))
    assert batch().code == 0
    assert paid() == [*EVERYONE, "cy"]


def test_the_same_rows_in_another_form_are_the_same_batch(batch, write):
    edit("{ payee: string }", "{ payee: string, rate: float = 1.0, note: string? }")
    batch()
    write("renamed.csv", "note;Rate;payee\r\n;1;bob\r\n;;ada\r\n;1,0;bob\r\n;2;bob\r\n")
    Path("flow.thread").write_text("// a comment\n" + Path("flow.thread").read_text())
    done = batch("--inputs", "renamed.csv", "--tools", "./bank.py", "--timeout", 9)
    assert done.err == "4 rows, 4 completed, 3 reused from the store\n"
    assert paid() == [*EVERYONE, "bob"]


@pytest.mark.parametrize("flag", ["--backend", "--base-url", "--max-tokens", "--tools", "variable"])
def test_other_settings_need_a_choice(batch, write, provider, monkeypatch, flag):
    first = batch()
    write("other/bank.py", BANK)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-secret")
    url = f"{provider.openai_url}?key=url-secret"
    if flag == "variable":
        monkeypatch.setenv("THREADLANG_BASE_URL", url)
    values = {
        "--backend": "anthropic",
        "--base-url": url,
        "--max-tokens": 9,
        "--tools": "other/bank.py",
    }
    flags = [flag, values[flag]] if flag in values else []
    code, out, err = batch(*flags)
    assert (code, out) == (2, "")
    assert all(word in err for word in ("--rerun", "--keep", (flags or ["--base-url"])[0]))
    assert batch(*flags, "--keep").out == batch(*flags).out == first.out
    assert len(provider.requests) == 3
    assert "secret" not in err
    assert not any(
        b"secret" in path.read_bytes() for path in Path().glob("runs.db*") if path.is_file()
    )


def test_a_batch_that_got_nowhere_goes_on_with_mended_settings(batch, write):
    write("flow.thread", TWO)
    write("rows.jsonl", '{"topic": "a"}')
    assert batch("--base-url", NOWHERE, "--timeout", 0.05).code == 1
    assert batch().code == 0


def test_without_writes_an_edit_gives_new_runs_and_undoing_it_the_old(batch, write):
    write("flow.thread", TWO)
    write("rows.jsonl", '{"topic": "a"}')
    first = batch()
    edit("One", "First")
    assert batch().err == "1 row, 1 completed\n"
    edit("First", "One")
    assert batch() == (0, first.out, "1 row, 1 completed, 1 reused from the store\n")


@pytest.mark.parametrize("again", [[], ["--rerun"]])
def test_a_rerun_that_did_not_finish_is_continued(batch, write, again):
    batch()
    write("stop-at-bob", "")
    assert batch("--rerun").code == 1
    assert batch(*again).err.endswith("3 completed, 2 reused from the store\n")
    assert paid() == EVERYONE * 2
    batch("--rerun")
    assert paid() == EVERYONE * 3


@pytest.mark.parametrize("printed", [False, True])
def test_an_interrupted_rerun_is_continued(batch, cli, monkeypatch, printed):
    def interrupt(*_):
        raise KeyboardInterrupt

    batch()
    edit("Thank ", "Praise ")
    with monkeypatch.context() as patch:
        patch.setattr("threadlang.cli.batch.result_writer", lambda *_: interrupt)
        code, _, err = batch("--rerun")
    assert code == 130 and paid() == [*EVERYONE, "ada"]
    command = shlex.split(re.search(r"continue with: .*threadlang (batch .*)", err)[1])
    assert (cli(*command) if printed else batch("--rerun")).code == 0
    assert paid() == EVERYONE * 2


def test_keep_never_restarts_a_row_that_has_written(batch, write):
    with Provider(lambda _: "") as broken:
        edit("inputs.payee } }\n  }", "inputs.payee expect { nonempty } } }\n  }")
        assert batch("--base-url", broken.openai_url).code == 1
    source = Path("flow.thread").read_text()
    edit("Thank ", "Praise ")
    code, _, err = batch("--keep")
    assert code == 1 and "the definition of Pay has changed" in err
    assert "--rerun" in err and "--upgrade" not in err
    write("flow.thread", source)
    assert batch("--model", "large").code == 2
    assert batch("--model", "large", "--keep").code == 0
    assert paid() == EVERYONE


def test_a_dry_batch_says_so_and_stands_for_nothing(batch):
    for _ in range(2):
        _, out, err = batch("--dry-run")
        assert all(json.loads(line)["dry"] for line in out.splitlines()) and "(dry run)" in err
        edit("Thank ", "Praise ")
    _, out, err = batch()
    assert "dry" not in out and err == "3 rows, 3 completed\n" and paid() == EVERYONE


def test_a_run_outside_a_batch_is_not_a_row(batch, cli):
    cli("flow.thread", "--input=payee=ada", "--store=runs.db", "--tools=bank", "--backend=openai")
    assert batch().err == "3 rows, 3 completed\n"


def test_a_row_that_another_process_is_running_is_waited_for(batch, write, monkeypatch):
    write("flow.thread", TWO)
    write("rows.jsonl", '{"topic": "a"}')
    failed = batch("--base-url", NOWHERE, "--timeout", 0.05)
    asked, waited = threading.Event(), threading.Event()

    class Slow:
        def complete(self, model, prompt):
            asked.set()
            return "theirs" if waited.wait(30) else "late"

    notes = []
    monkeypatch.setattr(
        "threadlang.cli.batch.note", lambda text: (notes.append(text), waited.set())
    )
    with RunStore("runs.db") as store, ThreadPoolExecutor() as pool:
        run_id, program = json.loads(failed.out)["run_id"], parse_program(TWO)
        pool.submit(run_durable, program, {"topic": "a"}, store, llm_client=Slow(), run_id=run_id)
        assert asked.wait(30)
        code, out, _ = batch("--base-url", NOWHERE)
    assert (code, json.loads(out)["output"]) == (0, "theirs")
    assert "another process is running" in notes[0] and "1 reused" in notes[1]


def test_a_batch_of_the_first_release_is_held_to_the_same_rules(cli, folder):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/1.0.0/batch", folder, dirs_exist_ok=True)
    words = Path("command.txt").read_text().split()[1:]
    listed = cli("runs", "--store", "store.sqlite", "--json")
    payments = Path("paid.jsonl").read_bytes()
    code, _, err = cli(*words, "--backend=openai", "--model", "other")
    assert code == 2 and "3 rows of this batch already ran with another --model" in err
    assert Path("paid.jsonl").read_bytes() == payments
    assert cli("runs", "--store", "store.sqlite", "--json") == listed
    with closing(sqlite3.connect("store.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)


@pytest.mark.parametrize("field, value", [("iban: string?", {}), ("year: int", {"year": 1})])
def test_a_row_is_not_paid_again_because_its_record_gained_a_field(batch, write, field, value):
    source = PAY.replace("{ payee: string }", "{ to: Payee }").replace(".payee", ".to.name")
    write("flow.thread", "type Payee { name: string }\n" + source)
    write("rows.jsonl", '{"to": {"name": "ada"}}')
    assert batch().code == 0
    edit("{ name: string }", f"{{ name: string, {field} }}")
    write("rows.jsonl", json.dumps({"to": {"name": "ada", **value}}))
    code, _, err = batch()
    assert code == 2 and "--rerun" in err and paid() == ["ada"]
