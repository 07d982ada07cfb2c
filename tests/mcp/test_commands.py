"""`threadlang mcp` and `--mcp`."""

import json
import shlex

import runtime_support as rt
import threadlang
from tests.server.harness import Server, until
from threadlang.cli.shell import shell_line

CLEANER = """import "shop.thread"
thread Cleaner { steps {
  step act { agent "m" { tools [ get_order, "delete-file", tag ]  inputs.request } }
} emit text { steps.act.output } }"""

DELETE = """tool "delete-file"(path: string) -> string writes
thread Delete { steps { step drop { tool "delete-file" { path = inputs.path } } }
emit text { steps.drop.output } }"""


def test_an_agent_uses_a_servers_tools_and_plan_knows_which_write(shop, cli, write):
    write("shop.thread", cli("mcp", shop.url).out)
    write("cleaner.thread", CLEANER)
    plan = " ".join(cli("plan", "cleaner.thread").out.split())
    assert "delete-file (writes)" in plan and "tag (writes idempotent)" in plan
    assert "get_order (writes" not in plan

    calls = [
        rt.ToolCall("1", "get_order", {"id": 7}),
        rt.ToolCall("2", "delete-file", {"path": "7"}),
    ]
    model = rt.ScriptedClient({"act": [*calls, lambda asked: asked.messages[-1]["content"]]})
    program = threadlang.parse_program(CLEANER, "cleaner.thread")
    with rt.mcp_tools(shop.url) as tools:
        assert (
            threadlang.run_program(program, {"request": "Go"}, model, tools).output == "deleted 7"
        )

    dry = cli("run", "cleaner.thread", "--input", "request=Go", "--dry-run", "--mcp", shop.url)
    assert dry.code == 0 and shop.calls == ["delete 7"]


def test_printed_declarations_give_typed_steps(shop, cli, write):
    steps = """step get { tool get_order { id = 7 } }
    step mark { tool tag { labels = "{\\"a\\": 4}" } }"""
    emit = "emit text { steps.get.output.state + steps.get.output.extra + sum(steps.mark.output) }"
    write("t.thread", cli("mcp", shop.url).out + f"thread T {{ steps {{ {steps} }} {emit} }}")
    assert cli("run", "t.thread", "--mcp", shop.url).out == 'open{"gift":true}4\n'
    assert cli("compile", "t.thread").code == cli("verify", "t.thread", "t_flow.py").code == 0


def test_a_batch_waits_after_a_lost_write_and_keeps_no_secret(shop, cli, write, folder):
    write("delete.thread", DELETE)
    write("rows.csv", "path\na\nhang\n")
    batch = "batch", "delete.thread", "--inputs", "rows.csv", "--store", "runs.db"
    first = cli(*batch, "--mcp", f"{shop.url}?key=SECRET", "--mcp-timeout", 1.5)
    assert first.code == 3 and "--mcp THE-SAME-SERVER" in first.err
    assert "SECRET" not in first.err
    assert not any(
        b"SECRET" in file.read_bytes() for file in folder.glob("runs.db*") if file.is_file()
    )

    other = cli(*batch, "--mcp", shop.url)
    assert other.code == 2 and "--mcp" in other.err
    approve = next(line for line in first.err.splitlines() if "--reject" in line)
    assert cli(*shlex.split(approve.partition("with: ")[2])[1:]).code == 0
    last = cli(*batch, "--mcp", f"{shop.url}?key=ROTATED")
    assert [json.loads(row)["output"] for row in last.out.splitlines()] == [
        "deleted a",
        "deleted hang",
    ]
    assert sorted(shop.calls) == ["delete a", "delete hang", "delete hang"]


def test_the_command_to_resume_has_the_server(shop, cli, write):
    write("delete.thread", DELETE)
    failed = cli("delete.thread", "--input", "path=locked", "--store", "s.db", "--mcp", shop.url)
    assert failed.code == 1 and "the file is locked" in failed.err
    assert failed.err.endswith(shell_line(["--mcp", shop.url]) + "\n")


def test_a_killed_server_asks_before_it_repeats_a_write(shop, tmp_path):
    with Server(tmp_path, "--mcp", shop.url) as first:
        body = {"source": DELETE, "inputs": {"path": "hang"}}
        run = "/runs/" + first.request("POST", "/runs", body).json["run_id"]
        until(lambda: shop.calls)
    with Server(tmp_path, "--mcp", shop.url) as second:
        until(lambda: second.request("GET", run).json["status"] == "waiting")
        assert shop.calls == ["delete hang"]
        second.request("POST", f"{run}/approve", {"approved": True})
        until(lambda: second.request("GET", run).json["output"] == "deleted hang")
