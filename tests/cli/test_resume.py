import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading

import pytest

from tests.cli.workflows import TWO
from tests.provider import Provider, Raw

pytestmark = pytest.mark.skipif(os.name == "nt", reason="POSIX signals and quoting")

GATE = """thread Gate {
  steps { step gate { approve { "Send " + inputs.text + "?" } } }
  emit text { "approved: " + steps.gate.output }
}
"""


def flags(provider):
    backend = ["--backend", "openai", "--base-url", provider.openai_url]
    return ["--input", "topic=x", "--store", "it's here.db", "--model", "large=big one", *backend]


def suggested(err, verb="resume"):
    return shlex.split(re.search(rf"{verb}.* with: (.*)", err)[1])


def test_the_command_printed_after_a_failure_resumes_the_run(cli, spawn, write):
    write("my $flow.thread", TWO)
    with Provider("one", Raw(400), "two") as provider:
        code, out, err = cli("my $flow.thread", *flags(provider), "--metrics")
        assert (code, out) == (1, "")
        assert err.startswith("run_id: ") and '"status": "failed"' in err
        assert spawn(*suggested(err)) == (0, "two\n", err.splitlines()[0] + "\n")
    assert [request.body["model"] for request in provider.requests] == ["small", *["big one"] * 2]


@pytest.mark.parametrize("start", [["threadlang", "two.thread"], [sys.executable, "two_flow.py"]])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_with_the_command_that_resumes_it(cli, spawn, write, start, stop):
    cli("compile", write("two.thread", TWO))
    asked, released = threading.Event(), threading.Event()

    def hang(_request):
        asked.set()
        released.wait(30)
        return "late"

    with (
        Provider("one", hang, "two") as provider,
        subprocess.Popen(
            [*start, *flags(provider)],
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        assert asked.wait(30)
        assert process.stderr.readline().startswith("run_id: ")
        process.send_signal(stop)
        err = process.stderr.read()
        released.set()
        assert process.wait() == 128 + stop and "Traceback" not in err
        assert spawn(*suggested(err), cold=False)[:2] == (0, "two\n")
    assert len(provider.requests) == 3


def test_a_waiting_run_says_how_to_approve_and_resume_it(cli, spawn, write):
    code, out, err = cli(write("gate.thread", GATE), "--input", "text=it", "--store", "s.db")
    assert (code, out) == (3, "") and "Send it?" in err
    assert spawn(*suggested(err, "approve")).code == 0
    assert spawn(*suggested(err), cold=False)[:2] == (0, "approved: true\n")


def test_a_refused_resume_suggests_no_command(cli, write):
    write("two.thread", TWO)
    with Provider("one", Raw(400)) as provider:
        run_id = cli("two.thread", *flags(provider)).err.split()[1]
        again = ["two.thread", *flags(provider), "--resume"]
        refusals = {
            "has no run": cli(*again, "unknown"),
            "inputs": cli(*again, run_id, "--input", "topic=other"),
            "dry": cli(*again, run_id, "--dry-run"),
        }
        write("two.thread", TWO.replace("Two: ", "Next: "))
        refusals["changed"] = cli(*again, run_id, "--metrics")
    for cause, (code, _, err) in refusals.items():
        assert code == 2 and cause in err and "resume with" not in err
    assert len(provider.requests) == 2


def test_a_probe_reports_on_stdout(cli, write):
    write("two.thread", TWO)
    code, out, err = cli("two.thread", "--dry-run", "--input=topic=x", "--store=s.db", "--probe=3")
    assert code == 0
    assert sorted(re.findall(r"probe run (\d)/3: \w{32}", err)) == ["1", "2", "3"]
    assert json.loads(out)["completed"] == 3
