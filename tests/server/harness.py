"""A server in a process of its own on loopback, and a client for it."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from typing import NamedTuple

from tests import warm
from tests.provider import Provider
from tests.support import NOWHERE

TOKEN = "correct-horse-battery-staple"
THREADLANG = (sys.executable, "-m", "threadlang")
SERVE = (*THREADLANG, "serve")

ECHO = "thread Echo { context {} emit text { inputs.x } }"
TWO_STEPS = """thread Two { context {} steps {
  step first { llm "m" { "first " + inputs.x } }
  step second { llm "m" { "second " + inputs.x } }
} emit text { steps.first.output + "|" + steps.second.output } }"""
GATED = """thread Gated { steps {
  step gate { approve { "Ship " + inputs.x + "?" } }
  if steps.gate.output { return "shipped" }
} emit text { "held" } }"""


def environment(**extra):
    """No key of the developer's, and no provider but a closed loopback port."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("THREADLANG_", "ANTHROPIC_", "OPENAI_"))
    }
    nowhere = dict.fromkeys(("ANTHROPIC_BASE_URL", "THREADLANG_BASE_URL"), NOWHERE)
    return kept | nowhere | {"no_proxy": "127.0.0.1"} | extra


def command(*words, cwd, **env):
    return warm.run(words, cwd=cwd, env=environment(**env))


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class Model(Provider):
    """Echoes each prompt. One with `hold` in it waits for `release`."""

    def __init__(self, hold=None):
        super().__init__(self.echo)
        self.hold = hold
        self.release = threading.Event()
        self.flags = ["--backend", "openai", "--base-url", self.openai_url]

    def echo(self, request):
        if self.hold and self.hold in request.prompt:
            self.release.wait(60)
        return f"<{request.prompt}>"

    @property
    def prompts(self):
        return [request.prompt for request in self.requests]

    def __exit__(self, *exception):
        self.release.set()
        super().__exit__(*exception)


class Response(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def json(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.text)

    def refused(self, status):
        assert self.status == status, self.text
        return self.json["error"]


class Server:
    """A `cold` one is a new interpreter, for a test of how it starts or exits."""

    def __init__(self, folder, *flags, program=SERVE, token=None, env=None, cold=False):
        self.folder, self.store = folder, folder / "runs.db"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._log = folder / f"server-{time.monotonic_ns()}.log"
        env = environment(**(env or {}), **({"THREADLANG_AUTH_TOKEN": token} if token else {}))
        words = [*program, "--store", self.store, "--port", 0, *flags]
        start = subprocess.Popen if cold else warm.Popen
        with self._log.open("wb") as log:
            self.process = start(map(str, words), cwd=folder, env=env, stderr=log.fileno())
        try:
            self.port = int(until(self._announcement, 60)[1])
        except BaseException:
            self.kill()
            raise
        self.url = f"http://127.0.0.1:{self.port}"

    def _announcement(self):
        assert self.process.poll() is None, self.log
        return re.search(r"on http://127\.0\.0\.1:(\d+) ", self.log)

    @property
    def log(self):
        return self._log.read_text("utf-8")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        assert "Traceback" not in self.log, self.log

    def request(self, method, path, body=None, headers=None):
        """A header whose value is None is left out."""
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        given = {"Content-Type": "application/json"} | self.headers | (headers or {})
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(
                method, path, body, {k: v for k, v in given.items() if v is not None}
            )
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.request("POST", path, body, headers)

    def submit(self, source, **inputs):
        response = self.post("/runs", {"source": source, "inputs": inputs})
        assert response.status == 201, response.text
        return response.json["run_id"]

    def status(self, run_id):
        return self.get(f"/runs/{run_id}").json["status"]

    def reach(self, run_id, status="completed"):
        """The run, once it has stopped in that status."""
        until(lambda: self.status(run_id) not in {"pending", "running"} - {status})
        run = self.get(f"/runs/{run_id}").json
        assert run["status"] == status, run
        return run

    def settle(self):
        until(lambda: not any(self.get("/readyz").json["queue"].values()), 60)
