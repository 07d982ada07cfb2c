import sysconfig
from pathlib import Path

import pytest

from tests.server.harness import ECHO, GATED, TOKEN, command
from threadlang.server.api import ROUTES

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.handler.__name__)
def test_every_route_is_described_and_refuses_what_its_description_lacks(dry, route):
    described = dry.get("/openapi.json").json["paths"][route.path][route.method.lower()]
    path = route.path.format(run_id="any")
    assert "400" in described["responses"]
    assert "`other`" in dry.request(route.method, f"{path}?other=").refused(400)
    assert "`other`" in dry.request(route.method, path, {"other": 1}).refused(400)
    for name in (each["name"] for each in described["parameters"] if each["in"] == "query"):
        assert "twice" in dry.request(route.method, f"{path}?{name}=1&{name}=1").refused(400)


def test_schemathesis_finds_no_server_error_and_no_reply_that_differs(start, tmp_path):
    server = start("--dry-run", token=TOKEN)
    server.reach(server.submit(ECHO, x=""))
    server.reach(server.submit(GATED, x=""), "waiting")
    done = command(
        Path(sysconfig.get_path("scripts"), "schemathesis"),
        *("run", f"{server.url}/openapi.json", "--header", f"Authorization: Bearer {TOKEN}"),
        *("--checks", ",".join(CHECKS), "--phases", "examples,coverage,fuzzing"),
        *("--max-examples", 25, "--seed", 1, "--suppress-health-check", "all"),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(ROUTES) - 1}" in done.stdout  # All but the document itself.
    assert server.get("/metrics").json["total_runs"] > 2
