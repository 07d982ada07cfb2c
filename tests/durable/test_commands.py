"""`batch`, `runs` and `show`, as a user runs them."""

import json
import sys

from tests import warm
from tests.support import ROOT

SOURCE = ROOT / "tests" / "conformance" / "two_steps.thread"


def test_a_batch_reports_bad_rows_and_continues_with_the_same_runs(tmp_path):
    def threadlang(*words):
        command = [sys.executable, "-m", "threadlang", *words, "--store", "runs.db"]
        return warm.run(command, cwd=tmp_path)

    def batch(rows):
        (tmp_path / "rows").write_bytes(rows.encode())
        done = threadlang("batch", SOURCE, "--inputs", "rows", "-o", "out", "--dry-run")
        return done, [json.loads(line) for line in (tmp_path / "out").read_bytes().splitlines()]

    done, first = batch('\ufeff{"topic": "é"}\r\n\r\n{oops\n{}\n{"topic": "é"}')
    assert done.returncode == 1
    assert "rows:4: missing input: topic" in done.stderr
    statuses = {row["line"]: row["status"] for row in first}
    assert statuses == {1: "completed", 3: "invalid", 4: "invalid", 5: "completed"}
    done, second = batch('{"topic": "\\u001b[2J"}\n{"topic": "é"}\n{"topic": "é"}\n')
    assert done.returncode == 0
    assert [row["run_id"] for row in second[1:]] == [first[0]["run_id"], first[3]["run_id"]]
    done, kept = batch("")
    assert (done.returncode, kept) == (2, second)
    assert len(json.loads(threadlang("runs", "--json").stdout)) == 3
    for shown in threadlang("show", second[0]["run_id"]).stdout, threadlang("runs").stdout:
        assert "completed (dry)" in shown
        assert "\x1b" not in shown
