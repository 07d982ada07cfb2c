"""Headless Chromium, and a run that shows all that a timeline can.

`python -m tests.server.browser docs/guides/dashboard.png` takes the screenshot of the manual.
"""

import json
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.provider import Raw, Reply
from tests.server.harness import Model, Server

NAMES = "chromium-headless-shell", "chromium", "chromium-browser"  # The first is much the quickest.
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]

REVIEW = """thread Review {
  inputs { title: string, files: [string] }
  steps {
    let notes = parallel for file in inputs.files {
      step inspect { llm "small-model" { "Review " + file } }
      yield steps.inspect.output
    }
    step verdict { llm "small-model" { "Ship it? " + notes  expect { one_of "ship", "hold" } } }
    step summary { agent "large-model" { tools [ calculator ]  "Sum up " + inputs.title } }
  }
  emit text { steps.verdict.output + ": " + steps.summary.output }
}"""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def eventful_run(server, model):
    """Calls that overlap, a rejected reply, a failure, a resume and a tool call."""

    def after(seconds, reply):
        def respond(request):
            time.sleep(seconds)
            given = Reply(reply) if isinstance(reply, str) else reply
            if isinstance(given, Reply):
                given.model = request.body["model"]
            return given

        return respond

    model.script = [
        after(0.42, "The retry loop has no upper bound."),
        after(0.25, "No findings."),
        after(0.33, "The new test does not cover the time-out."),
        after(0.15, "It depends."),
        after(0.12, "hold"),
        after(0.1, Raw(400)),
        after(0.2, Reply(tools=[("1", "calculator", {"expression": "2 + 1"})])),
        after(0.3, "Two of the 3 files need work: bound the retry loop, and test the time-out."),
    ]
    files = ["upload.py", "settings.py", "test_upload.py"]
    run_id = server.submit(REVIEW, title="Retry failed uploads", files=files)
    server.reach(run_id, "failed")
    server.post(f"/runs/{run_id}/resume")
    server.reach(run_id)
    model.script = [model.echo]
    return run_id


def _prices(folder):
    rates = {
        "small-model": {"input": 50, "output": 200},
        "large-model": {"input": 300, "output": 900},
    }
    (path := folder / "prices.json").write_text(json.dumps(rates))
    return path


def screenshot(path):
    with (
        tempfile.TemporaryDirectory() as folder,
        Model() as model,
        Server(Path(folder), *model.flags, "--prices", _prices(Path(folder))) as server,
        chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1200, "height": 1900})
        page.goto(f"{server.url}/ui/runs/{eventful_run(server, model)}")
        page.screenshot(path=path)


if __name__ == "__main__":
    screenshot(sys.argv[1])
