import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.provider import Raw, Reply
from tests.server.harness import THREADLANG, command
from threadlang import RunStore
from threadlang.apps import support_triage
from threadlang.apps.support_triage import classify_priority, search_kb

APP = (sys.executable, "-m", support_triage.__name__)
SOURCE = Path(support_triage.__file__).with_name("triage.thread")
TICKET = "I was charged twice for March"


@pytest.mark.parametrize(
    ("ticket", "priority"),
    [
        ("The dashboard is down with 500s, urgent", "P0"),
        ("Our API key LEAKED on a forum", "P0"),
        ("API down since 9am", "P0"),
        ("Your site's been completely offline for an hour", "P0"),
        ("Someone stole our API key", "P0"),
        ("My password was stolen", "P0"),
        ("All our data is gone", "P0"),
        ("Our price went down, thanks", "P2"),
        ("Please mark it down as paid", "P2"),
        ("It is down again", "P0"),
        ("Are you down?", "P0"),
        ("Nothing is broken, I just have a question", "P2"),
        ("Not urgent, and there is no outage: what is your refund policy?", "P2"),
        ("I can't wait for dark mode", "P2"),
        ("The export doesn't work", "P1"),
        ("I can’t log in", "P1"),
        (TICKET, "P1"),
        ("Where do I download my invoice for $500?", "P2"),
        ("How do I add a markdown table?", "P2"),
        ("", "P2"),
    ],
)
def test_priorities(ticket, priority):
    assert classify_priority(ticket).startswith(priority)


@pytest.mark.parametrize(
    ("query", "start"),
    [
        (TICKET, "KB-4"),
        ("The dashboard is down with 500s", "KB-1"),
        ("forgot my password", "KB-2"),
        ("getting 429 from the API", "KB-6"),
        ("what is the weather", "No article"),
    ],
)
def test_search(query, start):
    assert search_kb(query).startswith(start)


def test_the_committed_module_is_current(tmp_path):
    done = command(*THREADLANG, "compile", "--check", "--strict", SOURCE, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_dry_run_is_stored_and_nothing_else_makes_replies_up(tmp_path):
    done = command(*APP, "run", "--ticket", TICKET, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "") and "--dry-run" in done.stderr
    done = command(*APP, "run", "--ticket", TICKET, "--dry-run", cwd=tmp_path)
    assert done.stdout.startswith("[dry-run:") and TICKET in done.stdout
    with RunStore(tmp_path / "triage-runs.db", create=False) as store:
        (run,) = store.list_runs()
    assert run.id in done.stderr and (run.status, run.metrics.tool_calls) == ("completed", 1)


def test_the_model_gets_both_tools_and_the_printed_command_resumes(tmp_path, model):
    calls = [("1", "classify_priority", {"text": TICKET}), ("2", "search_kb", {"query": TICKET})]
    model.script = [Reply(tools=calls), "P1, KB-4", Raw(400), "Sorry about that."]
    done = command(*APP, "run", "--ticket", TICKET, *model.flags, cwd=tmp_path)
    assert done.returncode == 1
    priority, articles = (each["content"] for each in model.requests[1].body["messages"][-2:])
    assert priority.startswith("P1") and articles.startswith("KB-4")
    again = command(*shlex.split(re.search("resume with: (.*)", done.stderr)[1]), cwd=tmp_path)
    assert again.stdout == "Sorry about that.\n" and len(model.requests) == 4
    assert "P1, KB-4" in model.requests[-1].prompt


def test_serve_takes_the_workflow_by_name_and_as_source(start):
    server = start("--backend", "dry-run", program=(*APP, "serve"), cold=True)
    named = server.post("/runs", {"workflow": "SupportTriage", "inputs": {"ticket": TICKET}})
    by_name = server.reach(named.json["run_id"])
    as_source = server.reach(server.submit(SOURCE.read_text("utf-8"), ticket=TICKET))
    assert by_name["trace"] == as_source["trace"] and "P2" in by_name["output"]
