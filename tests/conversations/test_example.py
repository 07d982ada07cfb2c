"""examples/streaming_app, in a browser."""

import json
import socket
import sys
import threading
from contextlib import ExitStack
from importlib import import_module

import pytest
import uvicorn
from playwright.sync_api import expect

from tests.provider import Provider, Raw, Reply
from tests.server.browser import CHROMIUM, chromium
from tests.support import ROOT
from tests.test_streaming import Stalling

WITH_SDK = 30_000
"""Milliseconds for a call that may have to load the provider's SDK, or is retried."""
ANSWER = json.dumps({"answer": "It is in <b>Oslo</b>.", "suggestions": ["When?"]})


@pytest.fixture(scope="module")
def app():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples" / "streaming_app")
        yield import_module("app")
    for name in ("app", "chat_flow"):
        del sys.modules[name]


@pytest.fixture(scope="module")
def page():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with chromium() as browser:
        yield browser.new_page()


@pytest.fixture
def ask(app, page):
    """Serves the example with a client, opens it and asks the question that it offers."""
    with ExitStack() as stack:

        def ask(client):
            server = uvicorn.Server(uvicorn.Config(app.create_app(client), log_config=None))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}")
            page.evaluate("""() => {
              window.seen = new Set();
              const main = document.querySelector("main");
              new MutationObserver(() => seen.add(main.querySelector(".answer")?.textContent))
                .observe(main, { childList: true, subtree: true });
            }""")
            page.click("[name=ask]")

        yield ask


def test_a_dry_run_arrives_in_pieces_and_is_shown_once(app, page, ask):
    ask(app.TypingDryRun())
    expect(page.locator(".suggestions button")).to_be_enabled()
    assert page.evaluate("seen.size") > 3
    assert page.inner_text("main").count("A-17") == 1


def test_a_chat_remembers_its_lookup_and_tells_of_what_went_wrong(page, ask):
    script = [Reply(tools=[("1", "my_orders", {})]), '{"answer": "No list"}', ANSWER]
    with Provider(*script, Reply(ANSWER, cut=True), Raw(401)) as provider:
        ask(provider.client("anthropic"))
        expect(page.locator(".suggestions button")).to_be_enabled(timeout=WITH_SDK)
        expect(page.locator(".answer")).to_have_text("It is in <b>Oslo</b>.")
        expect(page.locator(".note")).to_contain_text("rejected")
        page.click(".suggestions button")
        expect(page.locator(".failed .status")).to_contain_text("401", timeout=WITH_SDK)
    expect(page.locator(".failed .note")).to_contain_text("broke off")
    expect(page.locator(".void .answer")).to_contain_text("It is in")
    sent = json.dumps(provider.requests[-1].body["messages"])
    assert "A-17" in sent
    assert "B-42" not in sent


def test_a_provider_that_hangs_gives_a_sign_of_waiting_and_then_the_cause(page, ask):
    released = threading.Event()
    with Provider(lambda _: released.wait(10) and Raw(None)) as provider:
        ask(provider.client("anthropic", timeout=1))
        expect(page.locator(".status")).to_contain_text("Waiting for the model")
        expect(page.locator(".failed .status")).to_contain_text("1 s", timeout=WITH_SDK)
        released.set()


def test_stop_says_so_and_cancels_the_call(page, ask):
    ask(client := Stalling())
    assert client.started.wait(10)
    page.click("[name=stop]")
    expect(page.locator(".status")).to_contain_text("Stopped")
    assert client.cancelled.wait(10)


def test_with_no_key_one_line_says_what_to_set(app, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1")
    monkeypatch.setattr(sys, "argv", ["app.py"])
    with pytest.raises(SystemExit, match=r"^error: .*set ANTHROPIC_API_KEY.*--dry-run.*$"):
        app.main()
