"""Resuming, cancelling and approving."""

import html
import re
import shlex
import socket

import pytest

from tests.provider import Raw
from tests.server.harness import ECHO, GATED, TWO_STEPS, until
from threadlang import DryRunClient, RunStore, Suspended, compile_source, parse_program, run_durable


def test_a_failed_run_resumes_where_it_stopped_and_only_on_its_kind_of_server(start, model):
    model.script = ["one", Raw(400), "two"]
    server, other_kind = start(*model.flags), start("--dry-run")
    run_id = server.submit(TWO_STEPS, x="a")
    assert "400" in server.reach(run_id, "failed")["error"]
    assert "a real run" in other_kind.post(f"/runs/{run_id}/resume").refused(409)
    assert server.post(f"/runs/{run_id}/resume").json == {"run_id": run_id, "status": "pending"}
    assert server.reach(run_id)["output"] == "one|two"
    assert model.prompts == ["first a", "second a", "second a"]
    for action in ("resume", "cancel", "approve"):
        assert "completed" in server.post(f"/runs/{run_id}/{action}").refused(409)


def test_a_cancelled_run_stays_cancelled(start, model):
    model.hold = "first"
    server = start(*model.flags, "--workers", 1)
    waiting = server.reach(server.submit(GATED, x="it"), "waiting")["id"]
    running = server.submit(TWO_STEPS, x="running")
    until(lambda: model.requests)
    pending = server.submit(TWO_STEPS, x="pending")
    assert "running" in server.post(f"/runs/{running}/resume").refused(409)
    for run_id in (pending, waiting, running, running):
        assert server.post(f"/runs/{run_id}/cancel").json["status"] == "cancelled"
    model.release.set()
    server.post(f"/runs/{waiting}/approve").refused(409)
    assert "cancelled" in server.post(f"/runs/{running}/resume").refused(409)
    server.reach(server.submit(ECHO, x=""))
    server.kill()
    server = start(*model.flags)
    server.reach(server.submit(ECHO, x=""))
    assert {server.status(run_id) for run_id in (pending, waiting, running)} == {"cancelled"}
    assert model.prompts == ["first running"]


@pytest.mark.parametrize(
    ("answer", "output"), [(None, "shipped"), ({"site": "gate", "approved": False}, "held")]
)
def test_an_answer_continues_the_run(dry, answer, output):
    run = dry.reach(dry.submit(GATED, x="it"), "waiting")
    assert run["waiting"] == {"gate": "Ship it?"}
    path = f"/runs/{run['id']}/approve"
    assert "`approve`" in dry.post(path, {"approve": False}).refused(400)
    for doubtful in ("false", None, 0):
        dry.post(path, {"approved": doubtful}).refused(400)
    assert "gate" in dry.post(path, {"site": "other\ud800"}).refused(409)
    assert dry.post(path, answer).json["site"] == "gate"
    assert dry.reach(run["id"])["output"] == output


def test_a_rejection_in_the_wrong_place_is_no_approval(dry):
    run_id = dry.reach(dry.submit(GATED, x="it"), "waiting")["id"]
    path, rejection = f"/runs/{run_id}/approve", b'{"approved": false}'
    assert "`approved`" in dry.post(f"{path}?approved=false").refused(400)
    dry.post(path, b'{"approved": false, "approved": true}').refused(400)
    dry.post(path, b"null").refused(400)
    dry.post(path, rejection, {"Content-Type": None}).refused(415)
    dry.post(f"/runs/{run_id}/resume", rejection).refused(400)
    with socket.create_connection(("127.0.0.1", dry.port)) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\r\n"
        connection.sendall(head.encode() + rejection)  # With no Content-Length.
        assert connection.recv(12) == b"HTTP/1.1 400"
    assert dry.reach(run_id, "waiting")["waiting"] == {"gate": "Ship it?"}


def test_a_repeated_approval_or_dashboard_command_approves_nothing_new(start):
    dry = start("--dry-run", "--read-only-ui")  # Only these pages show commands.
    source = """thread Pay { steps {
      let paid = for sum in ["5", "90000"] {
        step gate { approve { "Pay " + sum + "?" } } yield steps.gate.output }
    } emit value { paid } }"""
    run_id = dry.reach(dry.submit(source), "waiting")["id"]

    def shown_command(verb):
        line = re.search(f"{verb}: <code>(.*)</code>", dry.get(f"/ui/runs/{run_id}").text)[1]
        _, url, _, _, _, body = shlex.split(html.unescape(line))
        return url.removeprefix(dry.url), body.encode()

    path, first = shown_command("Approve")
    assert dry.post(path).json["site"] == "gate[0]"
    dry.post(path).refused(409)
    dry.reach(run_id, "waiting")
    assert "gate[1] asks: 'Pay 90000?'" in dry.post(path).refused(409)
    assert dry.post(path, first).json["site"] == "gate[0]"
    dry.post(*shown_command("Reject"))
    assert dry.reach(run_id)["output"] == [True, False]


def test_parallel_questions_answered_in_reverse_reach_their_own_sites(dry):
    source = """thread Many { steps {
      let kept = parallel for n in ["a", "b", "c"] {
        step gate { approve { n } } yield n if steps.gate.output }
    } emit value { kept } }"""
    run = dry.reach(dry.submit(source), "waiting")
    assert "name one" in dry.post(f"/runs/{run['id']}/approve").refused(409)
    for site, question in reversed(run["waiting"].items()):
        answer = {"site": site, "approved": question != "a"}
        assert dry.post(f"/runs/{run['id']}/approve", answer).status == 200
    assert dry.reach(run["id"])["output"] == ["b", "c"]


def test_an_answer_from_another_process_continues_the_run(dry):
    run_id = dry.reach(dry.submit(GATED, x="it"), "waiting")["id"]
    with RunStore(dry.store) as store:
        store.approve(run_id)
    assert dry.reach(run_id)["output"] == "shipped"


def test_a_run_that_ctrl_c_interrupted_can_be_handed_over(dry):
    def interrupt(event):
        raise KeyboardInterrupt

    with RunStore(dry.store) as store, pytest.raises(KeyboardInterrupt):
        options = {"llm_client": DryRunClient(), "run_id": "r", "on_event": interrupt}
        run_durable(parse_program(TWO_STEPS), {"x": "it"}, store, **options)
    assert dry.status("r") == "cancelled"
    assert dry.post("/runs/r/resume").status == 200
    assert dry.reach("r")["status"] == "completed"


def test_an_applications_run_is_taken_only_when_it_is_resumed_here(dry):
    with RunStore(dry.store) as store, pytest.raises(Suspended):
        program = parse_program(GATED)
        run_durable(program, {"x": "it"}, store, llm_client=DryRunClient(), run_id="order/7 é")
    run_id = "order%2F7%20%C3%A9"
    assert dry.post(f"/runs/{run_id}/approve").json["status"] == "waiting"
    dry.reach(dry.submit(ECHO, x=""))
    assert dry.status(run_id) == "waiting"
    assert dry.post(f"/runs/{run_id}/resume").status == 200
    assert dry.reach(run_id)["output"] == "shipped"
    link = re.search(r'href="(/ui/runs/order[^"]*)"', dry.get("/?workflow=Gated").text)[1]
    assert "shipped" in dry.get(link).text


def test_a_server_upgrades_a_waiting_run_only_when_told_to(start, tmp_path):
    def serve(source, *flags):
        (tmp_path / "gated_flow.py").write_text(compile_source(source), "utf-8")
        return start("--dry-run", "--workflow", tmp_path / "gated_flow.py", *flags)

    first = GATED.replace("step gate", 'step draft { llm "m" { "Draft" } } step gate')
    server = serve(first)
    body = {"workflow": parse_program(GATED).name, "inputs": {"x": "it"}}
    run_id = server.reach(server.post("/runs", body).json["run_id"], "waiting")["id"]
    server.kill()
    edited = first.replace("shipped", "on its way")
    server = serve(edited)
    assert "--upgrade" in server.post(f"/runs/{run_id}/resume").refused(409)
    server.kill()
    server = serve(edited.replace("Draft", "Other"), "--upgrade")
    server.post(f"/runs/{run_id}/approve")
    assert "cannot be upgraded" in server.reach(run_id, "failed")["error"]
    server.kill()
    server = serve(edited, "--upgrade")
    server.post(f"/runs/{run_id}/resume")
    assert server.reach(run_id)["output"] == "on its way"
