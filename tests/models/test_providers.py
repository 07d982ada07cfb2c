"""Which client, host and key a call gets: from Python, the command line and the server."""

import json
import shlex

import pytest

import runtime_support as rt
from runtime_support import telemetry
from runtime_support.clients import providers
from tests.provider import Provider, Raw
from tests.support import Replies, thread
from tests.test_telemetry import Tracing
from threadlang import parse_program, run_program
from threadlang.engine import workflow_of
from threadlang.server.catalog import Catalog

THREE = thread(
    """
    step a { llm fast { "1" } }
    step b { llm local { steps.a.output } }
    step c { llm "bare" { steps.b.output } }
    """,
    "text { steps.c.output }",
    before='model fast = openai "mini"  model local = lab "llama"  model spare = groq "big"',
)
ONE = thread("", 'llm m { "p" }', before='model m = PROVIDER "id"')


def test_a_mapping_gives_each_provider_its_client(run):
    clients = {"openai": Replies("A"), "lab": Replies("B"), "*": Replies("C")}
    assert run(THREE, llm_client=clients).output == "C"
    assert [client.prompts for client in clients.values()] == [["1"], ["A"], ["B"]]


def test_a_gap_in_a_mapping_is_found_before_any_call(run):
    client = Replies()
    with pytest.raises(rt.SetupError, match="no client for the provider 'lab'"):
        run(THREE, llm_client={"openai": client})
    with pytest.raises(rt.SetupError, match="a model that names no provider"):
        run(THREE, llm_client={"openai": client, "lab": client})
    assert not client.prompts


def test_a_mapping_has_the_flags_of_the_clients_in_use():
    def flags(clients):
        client = workflow_of(parse_program(THREE)).configure(clients, None, {}).client
        return client.dry_run, client.skips_effects, client.concurrent

    with Provider() as provider:
        real, dry = provider.client("openai"), rt.DryRunClient()
    assert flags({"*": real, "groq": dry}) == (False, False, True)
    assert flags({"*": real, "lab": dry})[:2] == (True, True)
    assert flags({"*": real, "lab": Replies()}) == (False, False, False)


def test_spans_name_the_client_that_a_mapping_chose():
    source = thread('step a { agent m { temperature 1 "p" } }', before='model m = lab "id"')
    tracing = Tracing()
    telemetry.instrument(tracing.provider)
    try:
        with Provider("ok") as provider, provider.client("openai") as client:
            run_program(parse_program(source), {}, {"lab": client, "*": Replies()})
    finally:
        telemetry.uninstrument()
    (chat,), (agent,) = tracing.named("chat id"), tracing.named("invoke_agent a")
    assert chat.attributes["server.port"] == provider.server_port
    assert chat.attributes["gen_ai.request.temperature"] == 1
    assert agent.attributes["gen_ai.provider.name"] == "openai"


@pytest.mark.parametrize(
    ("models", "asked"),
    [
        ({"fast": "nano"}, ("openai", "nano")),
        ({"mini": "nano"}, ("openai", "nano")),
        ({"*": "all", "fast": "nano"}, ("openai", "nano")),
        ({"fast": "spare"}, ("groq", "big")),
        ({"*": "spare"}, ("groq", "big")),
    ],
)
def test_a_declaration_is_replaced_by_its_name(models, asked):
    client = rt.ScriptedClient(dict.fromkeys("abc", "ok"))
    run_program(parse_program(THREE), {}, client, models=models)
    assert (client.requests[0].provider, client.requests[0].model) == asked


def test_each_provider_gets_its_own_host_and_key(cli, write, monkeypatch):
    keys = {"OPENAI": "usual", "THREADLANG_OPENAI": "moved", "LAB": "lab", "THREADLANG": "other"}
    for name, key in (keys | {"ANTHROPIC": "claude"}).items():
        monkeypatch.setenv(f"{name}_API_KEY", key)
    with Provider("A") as openai, Provider("B") as lab, Provider("C") as default:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", default.anthropic_url)
        flags = "--provider", f"openai={openai.openai_url}", "--provider", f"lab={lab.openai_url}"
        assert cli("run", write("t.thread", THREE), *flags) == (0, "C\n", "")
    (first,), (second,), (third,) = openai.requests, lab.requests, default.requests
    assert (first.shape, first.headers["Authorization"]) == ("responses", "Bearer moved")
    assert (second.shape, second.headers["Authorization"]) == ("openai", "Bearer lab")
    assert third.body["model"] == "bare" and "claude" in str(third.headers)


@pytest.mark.parametrize("name", ["anthropic", "openai", "groq", "OpenAI"])
def test_a_moved_provider_leaves_its_usual_key_behind(cli, write, monkeypatch, name):
    for variable in (f"{name.upper()}_API_KEY", "THREADLANG_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "sk-stays-here")
    source = write("t.thread", ONE.replace("PROVIDER", name))
    with Provider("ok") as provider:
        assert cli("run", source, "--provider", f"{name}={provider.anthropic_url}").out == "ok\n"
    assert "sk-stays-here" not in str(provider.requests[0].headers)


def test_a_provider_with_no_address_or_key_is_refused_before_any_call(cli, write, monkeypatch):
    monkeypatch.delenv("GROQ_API_KEY", raising=False)
    with Provider("ok") as provider:
        moved = "--provider", f"openai={provider.openai_url}"
        outcome = cli("run", write("t.thread", THREE), *moved)
        assert outcome.code and "--provider lab=URL" in outcome.err
        outcome = cli("run", "t.thread", *moved, "--model", "local=spare")
        assert outcome.code and "set GROQ_API_KEY" in outcome.err
    assert not provider.requests


def test_text_meant_for_the_users_own_server_goes_to_no_hosted_one(cli, write, monkeypatch):
    source = write("t.thread", thread("", 'llm "m" { "p" }'))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    with Provider("own") as own, Provider("hosted") as hosted:
        monkeypatch.setenv("THREADLANG_BASE_URL", own.openai_url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", hosted.anthropic_url)
        with monkeypatch.context() as patch:
            patch.setattr(providers, "is_loopback", lambda _: False)  # As if it were hosted.
            refused = cli("run", source)
            assert refused.code == 1 and "add --backend openai" in refused.err
            assert not (own.requests or hosted.requests)
            assert cli("run", source, "--backend", "openai").out == "own\n"
            assert cli("run", source, "--provider", "anthropic").out == "hosted\n"
        assert cli("run", source).out == "hosted\n"  # On this machine, so nothing leaves it.


def test_an_explicit_backend_takes_every_call(cli, write):
    with Provider("ok") as provider:
        flags = "--backend", "openai", "--base-url", provider.openai_url
        assert cli("run", write("t.thread", THREE), *flags).out == "ok\n"
    assert [request.body["model"] for request in provider.requests] == ["mini", "llama", "bare"]
    assert cli("run", "t.thread", "--dry-run").out.startswith("[dry-run:bare]")


def test_the_printed_command_resumes_with_the_same_providers(cli, write):
    source = write("t.thread", ONE.replace("PROVIDER", "lab"))
    with Provider(Raw(400), "ok") as provider:
        failed = cli("run", source, "--store", "r.db", "--provider", f"lab={provider.openai_url}")
        words = shlex.split(failed.err.partition("resume with: ")[2])
        assert cli(*words[words.index("run") :]).out == "ok\n"
    with Provider(Raw(400)) as provider:
        secret = f"lab={provider.openai_url}?key=hidden"
        failed = cli("run", source, "--store", "r.db", "--provider", secret)
    assert "lab=THE-SAME-URL" in failed.err and "hidden" not in failed.err


def test_a_batch_notices_that_a_provider_has_moved(cli, write):
    write("t.thread", ONE.replace("PROVIDER", "lab").replace('"p"', "inputs.x"))
    batch = "batch", "t.thread", "--inputs", write("rows.jsonl", '{"x": "1"}'), "--store", "r.db"
    with Provider("ok") as first, Provider("ok") as second:
        for _ in range(2):
            done = cli(*batch, "--provider", f"lab={first.openai_url}")
            assert json.loads(done.out)["output"] == "ok"
        moved = cli(*batch, "--provider", f"lab={second.openai_url}")
    assert moved.code == 2 and "--provider" in moved.err and "--rerun" in moved.err
    assert (len(first.requests), len(second.requests)) == (1, 0)


@pytest.mark.parametrize("name", ["groq", "ollama", "elsewhere"])
def test_a_server_takes_only_the_providers_that_its_operator_named(monkeypatch, name):
    def config_of(provider):
        return catalog.config_of(workflow_of(parse_program(ONE.replace("PROVIDER", provider))))

    monkeypatch.setenv("GROQ_API_KEY", "ambient")
    with Provider() as provider:
        clients = rt.ProviderClients({"lab": provider.openai_url})
    clients.allow_only([])
    catalog = Catalog([], clients, None, {})
    assert config_of("lab").client.concurrent
    with pytest.raises(rt.SetupError, match=f"--provider {name}"):
        config_of(name)
    assert [*clients] == ["lab"]
