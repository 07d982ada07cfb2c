"""`rt.mcp_tools`, against real servers."""

import asyncio
import sys

import psutil
import pytest

import runtime_support as rt
from tests.mcp.conftest import SERVER, Shop
from tests.support import load_module, thread

DELETE = load_module(
    thread(
        'step drop { tool "delete-file" { path = inputs.path } }',
        "text { steps.drop.output }",
        before='tool "delete-file"(path: string) -> string writes',
    )
)


def told(tools, *calls, how="run"):
    """What an agent's model hears of its calls."""
    names = ", ".join({f'"{name}"' for name, _ in calls})
    flow = load_module(thread(f'step act {{ agent "m" {{ tools [ {names} ] "go" }} }}'))
    turn = rt.AgentTurn("", [rt.ToolCall("", *call) for call in calls])
    model = rt.ScriptedClient({"act": [turn, "done"]})
    done = getattr(flow, how)({}, llm_client=model, tools=tools)
    if how == "arun":
        asyncio.run(done)
    return [message["content"] for message in model.requests[1].messages[2:]]


@pytest.mark.parametrize("how", ["run", "arun"])
def test_an_agent_hears_text_structure_and_errors_beside_its_own_tools(shop, how):
    def shout(text: str) -> str:
        return text.upper()

    with rt.mcp_tools(shop.url) as server:
        heard = told(
            [server, shout],
            ("get_order", {"id": 7}),
            ("tag", {"labels": {"a": 1, "b": 2}}),
            ("delete-file", {"path": "a"}),
            ("shout", {"text": "hi"}),
            ("echo", {"text": "hi"}),
            ("delete-file", {"path": "locked"}),
            ("delete-file", {"path": 3}),
            how=how,
        )
    order = '{"id":7,"state":"open","extra":{"gift":true}}'
    assert heard[:5] == [order, "[1,2]", "deleted a", "HI", "hi"]
    assert heard[5].startswith("error: ") and "the file is locked" in heard[5]
    assert "is not of type 'string'" in heard[6]
    assert shop.calls == ["delete a", "delete locked"]


def test_async_with_and_the_effects_that_the_server_states(shop):
    async def scenario():
        async with rt.mcp_tools(shop.url) as server:
            result = await DELETE.arun({"path": "a"}, tools=server)
        specs = [server.get(name).spec for name in ("get_order", "tag", "delete-file")]
        with pytest.raises(rt.ToolError, match="inside the `with` block"):
            await DELETE.arun({"path": "b"}, tools=server)
        return result.output, [(spec.side_effects, spec.idempotent) for spec in specs]

    assert asyncio.run(scenario()) == ("deleted a", [(False, True), (True, True), (True, False)])


def test_headers_arrive_and_the_declaration_chooses_text_or_structure(shop, monkeypatch):
    monkeypatch.setenv("TOKEN", "abc")

    def ask(returns, name):
        before = f"type Found {{ value: string }} tool header(name: string) -> {returns}"
        steps = f'step get {{ tool header {{ name = "{name}" }} }}'
        flow = load_module(thread(steps, "text { steps.get.output }", before=before))
        return flow.run({}, tools=server).output

    with rt.mcp_tools(f"Authorization='Bearer $TOKEN' {shop.url}", headers={"X": "y"}) as server:
        assert ask("string", "authorization") == "It is Bearer abc"
        assert ask("Found", "x") == '{"value":"y"}'


def test_a_clash_and_a_missing_tool_are_named(shop):
    with rt.mcp_tools(shop.url) as server:
        with pytest.raises(rt.SetupError, match="'delete-file' is given more than once.*127.0.0.1"):
            DELETE.run({"path": "a"}, tools=[server, {"delete-file": lambda path: ""}])
        with pytest.raises(rt.SetupError, match="not given: nope; .* has get_order, delete-file"):
            told(server, ("nope", {}))
    with pytest.raises(rt.SetupError, match="is not open"):
        DELETE.run({"path": "a"}, tools=rt.mcp_tools(shop.url))


def test_a_call_that_hangs_ends_and_the_next_works(shop):
    with rt.mcp_tools(shop.url, timeout=1.5) as server:
        with pytest.raises(rt.ToolError, match="no answer in 1.5 s. The call may have taken"):
            DELETE.run({"path": "hang"}, tools=server)
        assert DELETE.run({"path": "a"}, tools=server).output == "deleted a"


def test_a_command_gets_only_its_own_settings_and_is_started_again_if_it_dies(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    monkeypatch.setenv("MINE", "shared")
    ledger = tmp_path / "ledger"
    with (
        rt.mcp_tools(["A=$MINE", *SERVER, ledger], env={"B": "given"}) as server,
        rt.RunStore(tmp_path / "runs.db") as store,
    ):
        options = {"tools": server, "store": store, "run_id": "r"}
        with pytest.warns(match="ended without an answer"), pytest.raises(rt.Suspended):
            DELETE.run({"path": "die"}, **options)
        assert ledger.read_text() == "delete die\n"
        store.approve("r")
        assert DELETE.run({"path": "die"}, **options).output == "deleted die"
        names = "A", "B", "OPENAI_API_KEY", "pid"
        *settings, process = told(server, *[("setting", {"name": name}) for name in names])
    assert settings == ["shared", "given", "unset"]
    assert not psutil.pid_exists(int(process))


def test_a_url_whose_server_dies(tmp_path):
    with Shop(tmp_path) as shop, rt.mcp_tools(shop.url) as server:
        lost, refused = told(server, *[("delete-file", {"path": "die"})] * 2)
    assert "may have taken effect" in lost and refused.startswith("error: ")
    assert shop.calls == ["delete die"]


@pytest.mark.parametrize(
    ("server", "problem"),
    [
        ("no-such-program --token abc", r"cannot start .* `no-such-program --token \*\*\*`"),
        ([sys.executable, "-S", "-c", ""], "ended without an answer"),
        ([sys.executable, "-S", "-c", "import sys; sys.stdin.read()"], "no answer in 0.5 s"),
        ("'", "cannot read the command"),
        ("A=$NOT_SET x", "needs the variable NOT_SET"),
    ],
)
def test_a_server_that_does_not_start(server, problem):
    timeout = 0.5 if "0.5" in problem else 30
    with pytest.raises(rt.SetupError, match=problem), rt.mcp_tools(server, timeout=timeout):
        pass


def test_without_the_sdk_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.delitem(sys.modules, "runtime_support.tools.mcp_connection", raising=False)
    with pytest.raises(rt.SetupError, match=r"threadlang\[mcp\]"), rt.mcp_tools("x"):
        pass


@pytest.mark.parametrize(
    "typed",
    [
        "https://me:SECRET@host/mcp",
        "https://host/mcp?key=SECRET",
        "https://host/s/SECRET0123456789abcdefghij/mcp",
        "'Authorization=Bearer SECRET' https://host/mcp",
        "env API_TOKEN=SECRET server",
        "server --api-key=SECRET",
        "server --password SECRET",
        "server --header 'X-Id: SECRET'",
        "server postgresql://me:SECRET@host/db",
    ],
)
def test_an_address_is_shown_without_its_secret(typed):
    address = rt.McpAddress(typed)
    assert address.has_secret and "SECRET" not in str(address)
