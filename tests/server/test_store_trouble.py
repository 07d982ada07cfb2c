"""A server whose store fills up, or goes away."""

import shutil

import pytest

from runtime_support import RunStore
from tests.server.harness import ECHO, TWO_STEPS, Model, until

resource = pytest.importorskip("resource")
UNLIMITED = resource.RLIM_INFINITY
needs_limits = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")


def limit_files(server, size):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, UNLIMITED))


class Wordy(Model):
    def echo(self, request):
        return "x" * 600_000 if "first long" in request.prompt else super().echo(request)


@needs_limits
def test_a_full_disk_pauses_the_runs_and_no_call_is_paid_for_twice(start):
    with Wordy(hold="first held") as model:
        server = start(*model.flags)
        held = server.submit(TWO_STEPS, x="held")
        until(lambda: model.prompts)
        limit_files(server, 400_000)
        long = server.submit(TWO_STEPS, x="long")
        until(lambda: "runs are paused" in server.log)
        model.release.set()
        queued = server.submit(TWO_STEPS, x="queued")
        until(lambda: "first held&gt;" in server.get(f"/ui/runs/{held}").text)
        reason = server.get("/readyz").refused(503)
        assert "disk is full" in reason and "runs.db" not in reason and "disk is full" in server.log
        assert model.prompts == ["first held", "first long"]

        limit_files(server, UNLIMITED)
        for run_id in held, long, queued:
            server.reach(run_id)
        assert len(model.prompts) == 6 and server.get("/readyz").status == 200

        limit_files(server, 1_000)  # Not even a small write fits, and no run is there to notice.
        server.post("/runs", {"source": ECHO, "inputs": {"x": ""}}).refused(503)
        assert "disk is full" in server.get("/healthz").refused(503)
        limit_files(server, UNLIMITED)
        assert server.get("/healthz").status == 200


@needs_limits
def test_cancelling_the_run_that_does_not_fit_lets_the_others_go_on(start):
    with Wordy() as model:
        server = start(*model.flags)
        limit_files(server, 400_000)
        for pauses, where in enumerate(["over HTTP", "in the store"], 1):
            long = server.submit(TWO_STEPS, x="long")
            until(lambda: server.log.count("runs are paused") == pauses)  # noqa: B023
            short = server.submit(TWO_STEPS, x="short")
            if where == "over HTTP":
                server.post(f"/runs/{long}/cancel")
            else:
                with RunStore(server.store) as store:
                    store.cancel(long)
            server.reach(long, "cancelled")
            server.reach(short)
        assert model.prompts.count("first long") == 2


def test_a_replaced_store_is_reported_and_takes_no_runs(start):
    server = start("--dry-run")
    shutil.copy(server.store, server.folder / "copy")
    (server.folder / "copy").replace(server.store)
    for route in "/healthz", "/readyz":
        assert "deleted or replaced" in server.get(route).refused(503)
    server.post("/runs", {"source": ECHO, "inputs": {"x": ""}}).refused(503)
