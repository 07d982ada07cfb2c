import sys
from types import SimpleNamespace

from tests.server.harness import ECHO, GATED, TOKEN, command
from threadlang.server.api import Api
from threadlang.server.openapi import document

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)


def test_the_document_describes_every_route():
    plane = SimpleNamespace(store=None, storage=SimpleNamespace(on_thread=None))
    served = {
        (route.path_format, method.lower())
        for route in Api(plane).routes()
        for method in route.methods - {"HEAD"}
    }
    paths = document()["paths"]
    described = {(path, key) for path in paths for key in paths[path] if key != "parameters"}
    assert described == served - {("/openapi.json", "get")}


def test_schemathesis_finds_no_server_error_and_no_reply_that_differs(start, tmp_path):
    server = start("--dry-run", token=TOKEN)
    server.reach(server.submit(ECHO, x=""))
    server.reach(server.submit(GATED, x=""), "waiting")
    done = command(
        *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"),
        *("run", f"{server.url}/openapi.json", "--header", f"Authorization: Bearer {TOKEN}"),
        *("--checks", ",".join(CHECKS), "--phases", "examples,coverage,fuzzing"),
        *("--max-examples", 25, "--seed", 1, "--suppress-health-check", "all"),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 11" in done.stdout
    assert server.get("/metrics").json["total_runs"] > 2
