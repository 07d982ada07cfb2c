import hashlib
import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from runtime_support.limits import MAX_REQUEST_BYTES
from tests.server.harness import ECHO, TWO_STEPS
from threadlang import canonical_ir_bytes, compile_program, compile_source, parse_program

TYPED = """thread Typed {
  inputs { items: [int], note: string = "none" }
  emit value { inputs.items }
}"""


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def ir_of(source):
    return canonical_ir_bytes(compile_program(parse_program(source)))


def test_a_run_has_the_shape_that_clients_of_the_original_expect(dry):
    created = dry.post("/runs", {"source": ECHO, "inputs": {"x": "hi"}, "ir": None})
    run_id = created.json["run_id"]
    assert (created.status, created.json) == (201, {"run_id": run_id, "status": "pending"})
    run = dry.reach(run_id)
    assert run.pop("trace") == [
        {
            "phase": "runtime",
            "message": "Expression term evaluated",
            "data": {"source": "inputs.x", "value": "hi"},
        },
        {"phase": "emit", "message": "Output emitted", "data": {"output": "hi"}},
    ]
    assert dry.get("/runs?limit=1").json == {"runs": [run], "limit": 1, "offset": 0}
    assert run.pop("created_at") <= run.pop("updated_at")
    assert run == {
        "id": run_id,
        "program_name": "Echo",
        "status": "completed",
        "inputs": {"x": "hi"},
        "output": "hi",
        "error": None,
        "program_sha256": sha256(ECHO.encode()),
        "inputs_sha256": sha256(b'{"x":"hi"}'),
        "definition_sha256": sha256(ir_of(ECHO)),
        "ir_version": "threadlang.ir/v1",
    }


def test_metrics_and_health(dry):
    before = dry.get("/metrics").json
    run_id = dry.submit(TWO_STEPS, x="a")
    dry.reach(run_id)
    report = dry.get(f"/runs/{run_id}/metrics").json
    assert (report["run_id"], report["metrics"]["deterministic"]["model_calls"]) == (run_id, 2)
    assert dry.get("/metrics").json["total_model_calls"] == before["total_model_calls"] + 2
    assert dry.get("/healthz").json == {"ok": True, "database": "ok"}
    assert dry.get("/readyz").json == {
        "ok": True,
        "workers": {"configured": 1000, "alive": 1000, "healthy": True},
        "queue": {"pending": 0, "running": 0},
    }


def test_ir_and_typed_inputs(dry):
    created = dry.post("/runs", {"ir": json.loads(ir_of(TYPED)), "inputs": {"items": [1, 2]}})
    run = dry.reach(created.json["run_id"])
    assert (run["output"], run["program_sha256"]) == ([1, 2], None)
    assert run["inputs"] == {"items": [1, 2], "note": "none"}


def test_filters_and_pages(dry):
    source = ECHO.replace("Echo", "Paged")
    ids = [dry.reach(dry.submit(source, x=str(n)))["id"] for n in range(3)]
    dry.reach(dry.submit(ECHO, x="other"))

    def listed(query):
        return [run["id"] for run in dry.get(f"/runs?{query}").json["runs"]]

    assert listed("workflow=Paged&limit=") == ids[::-1]
    assert listed("workflow=Paged&status=completed&limit=1&offset=1") == [ids[1]]
    assert listed("workflow=Paged&status=failed") == listed("workflow=%00%ff'") == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b"\xff\xfe{}", "not valid JSON"),
        (b"[]", "must be a JSON object"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(b'{"a": ' + b"9" * 5000 + b"}", "too many digits", id="long number"),
        (b'{"inputs": {"x": NaN}}', "not a finite number"),
        (b'{"inputs": {"x": 1e999}}', "not a finite number"),
        (b'{"ir": {"name": "a", "name": "b"}}', "`name` appears twice"),
        ({}, "exactly one of"),
        ({"source": ECHO, "workflow": "Echo"}, "exactly one of"),
        ({"source": ECHO, "input": {"x": ""}}, "unknown key `input`"),
        ({"\ud800": 1}, "unknown key"),
        ({"source": 1}, "`source` must be a string"),
        ({"source": "x"}, "1:1"),
        ({"source": 'thread T { emit text { "\ud800" } }'}, "error"),
        ({"source": "#" * 300_000}, "256 KiB"),
        ({"ir": "{}"}, "`ir` must be an object"),
        ({"ir": {"\ud800": 1}}, "error"),
        ({"workflow": "Nope"}, "no workflow `Nope`"),
        ({"source": ECHO, "inputs": None}, "`inputs` must be an object"),
        ({"source": ECHO}, "missing input: x"),
        ({"source": ECHO, "inputs": {"x": 1}}, "`x` must be a string"),
        ({"source": TYPED, "inputs": {"items": ["a"]}}, "items[0]"),
        ({"source": TYPED, "inputs": {"items": [], "\ud800": 1}}, "unknown input"),
        ({"source": TYPED, "inputs": {"items": ["\ud800"]}}, "invalid input"),
        (
            {"source": 'thread T { steps { step a { agent "m" { tools [ nope ] "" } } } '
             'emit text { "" } }'},
            "nope",
        ),
    ],
)  # fmt: skip
def test_a_bad_submission_is_refused_with_its_cause_and_leaves_no_run(dry, body, cause):
    before = dry.get("/metrics").json["total_runs"]
    assert cause in dry.post("/runs", body).refused(400)
    assert dry.get("/metrics").json["total_runs"] == before


def test_no_depth_of_nesting_is_a_server_error(dry):
    for depth in range(100, 1100, 25):
        nest = '{"a":' * depth + "1" + "}" * depth
        dry.post("/runs", f'{{"ir": {nest}}}'.encode()).refused(400)
        body = f'{{"source": {json.dumps(TYPED)}, "inputs": {{"items": {nest}}}}}'
        dry.post("/runs", body.encode()).refused(400)


def test_submitted_source_cannot_import_a_file(dry):
    (dry.folder / "echo.thread").write_text(ECHO)
    for path in ("echo.thread", (dry.folder / "echo.thread").as_posix()):
        source = f'import "{path}" thread T {{ emit text {{ "" }} }}'
        assert "`import` needs" in dry.post("/runs", {"source": source}).refused(400)


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/runs?offset=99999999999999999999", 400),
        ("GET", "/runs?offset=-1", 400),
        ("GET", "/runs?limit=0", 400),
        ("GET", "/runs?limit=1001", 400),
        ("GET", "/runs?limit=%C2%B2", 400),
        ("GET", "/runs?status=done", 400),
        ("GET", "/?offset=x", 400),
        ("GET", "/?limit=1", 400),
        ("GET", "/ui/runs/nope?calls=1&calls=2", 400),
        ("GET", "/runs/", 404),
        ("GET", "/runs/%00%ff", 404),
        ("GET", "/runs/nope/metrics", 404),
        ("GET", "/ui/runs/nope", 404),
        ("GET", "/nope", 404),
        ("POST", "/runs/nope/resume", 404),
        ("POST", "/runs/nope/cancel", 404),
        ("POST", "/runs/%00/approve", 404),
        ("DELETE", "/runs", 405),
        ("POST", "/", 405),
    ],
)
def test_every_bad_request_gets_a_json_error(dry, method, path, status):
    assert dry.request(method, path).refused(status)


def test_the_body_must_be_json_within_the_limit(dry):
    body = json.dumps({"source": ECHO, "inputs": {"x": ""}}).encode()
    dry.post("/runs", body, {"Content-Type": "text/plain"}).refused(415)
    dry.post("/runs", body, {"Content-Type": None}).refused(415)
    typed = {"Content-Type": "Application/JSON; charset=utf-8"}
    assert dry.post("/runs", b"\xef\xbb\xbf" + body, typed).status == 201
    full = body.ljust(MAX_REQUEST_BYTES)
    assert dry.post("/runs", full).status == 201
    assert "8,388,608" in dry.post("/runs", full + b" ", {"Connection": "close"}).refused(413)
    dry.post("/runs", iter([full, full]), {"Connection": "close"}).refused(413)
    dry.post("/runs", b"", {"Content-Length": str(2**40)}).refused(413)


def test_what_is_not_http_gets_a_json_error(dry):
    with socket.create_connection(("127.0.0.1", dry.port)) as connection:
        connection.sendall(b"hello\r\n\r\n")
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400") and "not valid HTTP" in json.loads(body)["error"]


def test_an_idempotency_key_gives_one_run_however_often_it_is_sent(dry):
    def send(x="a", key="order-é"):
        return dry.post("/runs", {"source": ECHO, "inputs": {"x": x}}, {"Idempotency-Key": key})

    with ThreadPoolExecutor(8) as pool:
        (run_id,) = {sent.json["run_id"] for sent in pool.map(lambda _: send(), range(16))}
    dry.reach(run_id)
    assert send().json["run_id"] == run_id != send(key="another").json["run_id"]
    assert "idempotency key" in send(x="b").refused(409)
    assert "255" in send(key="k" * 256).refused(400)


def test_a_locked_store_gives_503_and_the_server_recovers(dry):
    dry.settle()
    with closing(sqlite3.connect(dry.store, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        with ThreadPoolExecutor() as pool:
            refused = [
                pool.submit(dry.post, "/runs", {"source": ECHO, "inputs": {"x": ""}}),
                pool.submit(dry.post, "/runs/any/cancel"),
                pool.submit(dry.get, "/healthz"),
                pool.submit(dry.get, "/readyz"),
            ]
            assert dry.get("/metrics").status == 200
            assert all("locked" in each.result().refused(503) for each in refused)
    dry.reach(dry.submit(ECHO, x=""))


def test_compiled_modules_are_served_by_name_with_their_tools(start, tmp_path):
    source = """tool shout(text: string) -> string
    thread Loud { inputs { /// What to say.
 text: string, times: int = 1 }
      steps { step s { tool shout { text = inputs.text } } } emit text { steps.s.output } }"""
    (tmp_path / "loud_flow.py").write_text(compile_source(source))
    (tmp_path / "my_tools.py").write_text(
        "import sys\nasync def shout(text):\n    return text.upper() or sys.exit()\n"
    )
    server = start("--workflow", "loud_flow.py", "--tools", "my_tools.py")
    (served,) = server.get("/workflows").json["workflows"]
    assert (served["name"], served["inputs"]["required"]) == ("Loud", ["text"])
    assert served["inputs"]["properties"]["text"]["description"] == "What to say."
    by_name = server.post("/runs", {"workflow": "Loud", "inputs": {"text": "hey"}}).json["run_id"]
    assert server.reach(by_name)["output"] == "HEY"
    server.reach(server.submit(source, text=""), "cancelled")  # The tool calls sys.exit().
    assert server.reach(server.submit(source, text="ho"))["output"] == "HO"

    # The default backend has no key here, and is never replaced by made-up replies.
    refused = server.post("/runs", {"source": TWO_STEPS, "inputs": {"x": ""}}).refused(400)
    assert "ANTHROPIC_API_KEY" in refused and "ANTHROPIC_API_KEY" in server.log
