"""Files in a store, on the command line, in a batch, on the server and on Temporal."""

import json
import pickle
import shlex
import sqlite3
from contextlib import closing

import pytest

import runtime_support as rt
from tests.commands import cli, folder, write  # noqa: F401
from tests.files.samples import CROP, NOTES, PDF, PNG, READ, SCAN, ZIP, crop, names, with_files
from tests.support import load_module, thread


def stored_files(path):
    with closing(sqlite3.connect(path)) as db:
        return sorted(data for (data,) in db.execute("SELECT data FROM files"))


def test_a_resume_needs_no_original_and_the_bytes_go_with_their_last_run(tmp_path):
    module, path = load_module(CROP), tmp_path / "runs.db"
    client = rt.ScriptedClient({"first": "", "read": [OSError("down"), "", ""]})
    with rt.RunStore(path) as store, pytest.raises(rt.LLMError):
        module.run({"scan": SCAN}, llm_client=client, tools=[crop], store=store, run_id="a")
    with rt.RunStore(path) as store:
        given = {"llm_client": client, "store": store, "run_id": "a"}
        given["tools"] = {"crop": lambda order: pytest.fail("the tool ran again")}
        module.run(store.get_run("a").inputs, **given)
        assert [file.data for file in client.requests[-1].files] == [PNG, PNG + b"cropped"]
        with pytest.raises(rt.RunMismatch, match=r"other inputs \(scan\)"):
            module.run({"scan": rt.File(PNG + b"!", name="scan.png")}, **given)
        finished = module.run({"scan": SCAN}, **given)
        assert SCAN.base64 not in repr(store.load_events("a"))
        sent_elsewhere = pickle.loads(pickle.dumps(store.get_run("a")))
    assert sent_elsewhere.inputs["scan"].file.data == PNG
    assert finished.output.data == PNG + b"cropped"

    with rt.RunStore(path) as store:
        module.run(
            {"scan": SCAN}, llm_client=client, tools={"crop": lambda order: PDF}, store=store
        )
        assert stored_files(path) == [PDF.data, PNG, PNG + b"cropped"]
        store.prune(1)
        assert stored_files(path) == [PDF.data, PNG]
        store.prune(0)
        assert stored_files(path) == []


def test_a_file_that_an_upgrade_adds_to_the_inputs_is_stored(tmp_path):
    gate, path = 'step gate { approve { "Go on?" } }', tmp_path / "runs.db"
    with rt.RunStore(path) as store:
        for declared, inputs in ("", {}), ("scan: file", {"scan": SCAN}):
            module = load_module(thread(gate, inside=f"inputs {{ note: string? {declared} }}"))
            with pytest.raises(rt.Suspended):
                module.run(inputs, store=store, run_id="a", upgrade=True)
    assert stored_files(path) == [PNG]


def test_five_steps_share_one_file_also_after_a_resume(tmp_path):
    steps = "".join(f'step s{n} {{ llm "m" {{ "p"  attach inputs.scan }} }}' for n in range(5))
    module, client = (
        load_module(with_files(steps)),
        rt.ScriptedClient({f"s{n}": "" for n in range(5)}),
    )
    with rt.RunStore(tmp_path / "runs.db") as store:
        given = {"store": store, "run_id": "a"}
        with pytest.raises(rt.LLMError):
            module.run({"scan": PDF}, llm_client=rt.ScriptedClient({}), **given)
        module.run(store.get_run("a").inputs, llm_client=client, **given)
    assert len({id(request.files[0]) for request in client.requests}) == 1


def test_a_replay_notices_another_file():
    module = load_module(READ)
    with rt.RunStore(":memory:") as store:
        scripted = rt.ScriptedClient({"first": "", "read": names})
        module.run({"scan": SCAN}, llm_client=scripted, store=store, run_id="a")
        replay = rt.ReplayClient(store, "a")
        assert module.run(replay.inputs, llm_client=replay).output == "scan.png"
        with pytest.raises(rt.LLMError, match="the list of files has changed"):
            module.run({"scan": PDF}, llm_client=rt.ReplayClient(store, "a"))


KINDS = with_files(
    "let kinds = for each in flatten([[inputs.scan], inputs.extra]) {"
    ' step read { llm "m" { "p"  attach inputs.scan } }  yield each.media_type }',
    'text { join(kinds, " ") }',
    "scan: file, extra: [file] = []",
)


def test_the_command_line_takes_paths(cli, write):  # noqa: F811
    write("t.thread", KINDS), write("in/a", PNG), write("in/b", PDF.data)
    write("in/inputs.json", '{"scan": "a", "extra": ["b"]}')
    run = "run", "t.thread", "--dry-run"
    assert cli(*run, "--inputs", "in/inputs.json").out == "image/png application/pdf\n"
    pairs = "--input=scan=in/b", "--input=extra=in/a", "--input=extra=t.thread"
    assert cli(*run, *pairs).out == "application/pdf image/png text/plain\n"
    missing = cli(*run, "--input", "scan=nowhere.png")
    assert missing.code == 2 and "cannot read the file `nowhere.png`" in missing.err


def test_the_command_that_resumes_a_run_does_not_read_the_file_again(cli, write):  # noqa: F811
    write("t.thread", KINDS.replace("let kinds", 'step ok { approve { "Go?" } } let kinds'))
    scan = write("a.png", PNG)
    waits = cli("run", "t.thread", "--dry-run", "--store", "s.db", "--input", "scan=a.png")
    scan.unlink()
    command = shlex.split(waits.err.partition("resume with: ")[2])
    assert cli("approve", command[command.index("--resume") + 1], "--store", "s.db").code == 0
    assert cli(*command[command.index("run") :]).out == "image/png\n"


@pytest.mark.parametrize(("field", "reused"), [("media_type", True), ("name", False)])
def test_a_row_is_known_by_its_files_bytes(cli, write, field, reused):  # noqa: F811
    write("t.thread", KINDS.replace("media_type", field))

    def batch(*paths):
        write("in/rows.csv", "\n".join(["scan", *paths]))
        done = cli("batch", "t.thread", "--inputs", "in/rows.csv", "--store", "s.db", "--dry-run")
        return [json.loads(line) for line in done.out.splitlines()]

    write("in/a.png", PNG), write("in/c.zip", ZIP.data), write("in/renamed.png", PNG)
    first, missing, unfit = batch("a.png", "b.png", "c.zip")
    assert [first["status"], missing["status"], unfit["status"]] == ["completed", *["invalid"] * 2]
    assert (batch(" renamed.png")[0]["run_id"] == first["run_id"]) is reused
    write("in/a.png", PNG + b"edited")
    assert batch("a.png")[0]["run_id"] != first["run_id"]


@pytest.mark.parametrize("effect", ["", "writes"])
def test_a_batch_notices_a_new_name_that_only_a_tool_sees(cli, write, effect):  # noqa: F811
    tool = f"tool label(scan: file) -> string {effect}"
    step = "step s { tool label { scan = inputs.scan } }"
    write("t.thread", with_files(step, "text { steps.s.output }", inputs="scan: file", before=tool))
    write("labels.py", "def label(scan):\n    print('called')\n    return scan.name")

    def batch(names, *flags):
        write("rows.csv", "\n".join(["scan", *(str(write(name, PNG)) for name in names)]))
        files = "t.thread", "--inputs", "rows.csv", "--store", "s.db", "--tools", "labels.py"
        done = cli("batch", *files, *flags)
        outputs = "".join(json.loads(line)["output"] for line in done.out.splitlines())
        return outputs or done.err, done.err.count("called")

    assert batch("ab") == ("ab", 2)
    assert batch("ba") == ("ba", 0)
    if effect:
        refusal, calls = batch("cb")
        assert "1 row of this batch already ran with the same file under another name" in refusal
        assert calls == 0 and batch("cb", "--keep") == ("ab", 0)
        assert batch("cb", "--rerun") == ("cb", 2)
    else:
        assert batch("cb") == ("cb", 1)
    assert batch("cb") == ("cb", 0)


def test_the_server_takes_base64_and_no_path_or_hash(tmp_path):
    from tests.server.harness import Server

    with Server(tmp_path, "--dry-run") as server:
        sent = {"name": "a.png", "media_type": "image/png", "data": SCAN.base64}
        run = server.reach(server.submit(KINDS, scan=sent, extra=[{"data": NOTES.base64}]))
        assert run["output"] == "image/png text/plain"
        assert SCAN.base64 not in json.dumps(run)
        for scan in (__file__, {"path": __file__}, run["inputs"]["scan"], {"data": ZIP.base64}):
            assert server.post("/runs", {"source": KINDS, "inputs": {"scan": scan}}).status == 400
