import socket
import time

import pytest
from starlette.requests import Request
from starlette.responses import Response

from tests.server.harness import ECHO, SERVE, TOKEN, Server, command
from threadlang import SetupError, serve
from threadlang.server.process import checked_token
from threadlang.server.sessions import Credentials
from threadlang.server.settings import SESSION_SECONDS

BODY = {"source": ECHO, "inputs": {"x": ""}}
BROWSER = {"Authorization": None, "Accept": "text/html"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded"), "--dry-run", token=TOKEN) as server:
        yield server
        assert TOKEN not in server.log


@pytest.mark.parametrize(
    "given", [None, "", "Bearer", "Bearer é", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN]
)
def test_all_but_the_health_routes_need_the_token(guarded, given):
    headers = {"Authorization": given}
    for path in ("/", "/ui/runs/x", "/runs", "/metrics", "/openapi.json", "/healthz/", "/nope"):
        guarded.get(path, headers).refused(401)
    refused = guarded.post("/runs", BODY, headers)
    assert refused.refused(401) and refused.headers["WWW-Authenticate"].startswith("Bearer")
    assert guarded.get("/healthz", headers).status == guarded.get("/readyz", headers).status == 200


def test_with_the_token_any_host_and_origin_will_do(guarded):
    headers = {"Host": "runs.example", "Origin": "https://app.example"}
    assert guarded.post("/runs", BODY, headers).status == 201
    assert guarded.get("/", {"Authorization": f"bearer {TOKEN}"}).status == 200


def test_a_session_can_only_read_the_api(guarded):
    assert 'type="password"' in guarded.get("/", BROWSER).text
    for form in (b"token=wrong", b"token=%ff", b"", b"x" * 100_000):
        wrong = guarded.post("/", form, BROWSER)
        assert wrong.status == 401 and "Set-Cookie" not in wrong.headers
    signed = guarded.post("/ui?status=failed", f"token={TOKEN}".encode(), BROWSER)
    assert (signed.status, signed.headers["Location"]) == (303, "/ui?status=failed")
    cookie, *attributes = signed.headers["Set-Cookie"].split("; ")
    assert TOKEN not in cookie and {"HttpOnly", "SameSite=lax"} <= {*attributes}
    session = {"Authorization": None, "Cookie": cookie}
    assert guarded.get("/", session).status == guarded.get("/runs", session).status == 200
    guarded.post("/runs", BODY, session).refused(401)
    for altered in (cookie.replace("=", "=9"), cookie + "é", cookie.partition(".")[0]):
        guarded.get("/runs", session | {"Cookie": altered}).refused(401)


def test_a_session_expires(monkeypatch):
    scope = {"type": "http", "method": "GET", "server": ("127.0.0.1", 1), "headers": []}
    credentials, response = Credentials(TOKEN), Response()
    credentials.open_session(Request(scope), response)
    cookie = response.headers["set-cookie"].partition(";")[0].encode()
    request = Request(scope | {"headers": [(b"cookie", cookie)]})
    assert credentials.has_session(request) and Credentials(TOKEN).has_session(request)
    changed = Credentials(f"new-{TOKEN}")
    assert not changed.has_session(request) and "token is not" in changed.why_no_session(request)
    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not credentials.has_session(request) and "expired" in credentials.why_no_session(request)


def sign_in(server, form=""):
    signed = server.post("/", f"token={TOKEN}{form}".encode(), BROWSER)
    return signed, BROWSER | {"Cookie": signed.headers["Set-Cookie"].partition(";")[0]}


def test_signing_out_ends_that_session_and_no_other(guarded):
    (_, session), (_, other) = sign_in(guarded), sign_in(guarded)
    assert guarded.get("/ui/sign-out", session).status == 303
    assert guarded.get("/", session).status == 200
    assert guarded.post("/ui/sign-out", None, session).status == 303
    after = guarded.get("/", session)
    assert after.status == 401 and "signed out" in after.text
    assert guarded.get("/", other).status == 200
    stale = guarded.post("/ui/runs/x", b"", session)
    assert "Nothing was done" in stale.text and 'value="/ui/runs/x"' in stale.text


@pytest.mark.parametrize(
    "sender",
    [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}],
)
def test_a_form_from_another_site_is_refused(guarded, sender):
    _, session = sign_in(guarded)
    for path in "/ui/sign-out", "/ui/runs/x/cancel":
        guarded.post(path, None, session | sender).refused(403)
    assert guarded.get("/", session).status == 200


def test_signing_in_leads_only_to_a_page_of_the_server(guarded):
    assert sign_in(guarded, "&back=/ui/runs/x")[0].headers["Location"] == "/ui/runs/x"
    for back in "//app.example", "https://app.example", "/%5Capp.example", "/ui/%0Ax":
        assert sign_in(guarded, f"&back={back}")[0].headers["Location"] == "/"


@pytest.mark.parametrize(
    "name", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via"]
)
def test_only_with_a_token_is_a_forwarded_request_answered(dry, guarded, name):
    assert "needs a token" in dry.get("/runs", {name: "127.0.0.1"}).refused(403)
    assert guarded.get("/runs", {name: "127.0.0.1"}).status == 200


def test_a_page_may_end_in_a_slash(dry):
    run_id = dry.submit(ECHO, x="")
    assert dry.get("/ui/").status == dry.get(f"/ui/runs/{run_id}/").status == 200
    assert dry.get(f"/ui/runs/{run_id}%2F").status == 404


@pytest.mark.parametrize(
    "host",
    [
        "runs.example",
        "localhost.example",
        "127.0.0.1.example",
        "a@localhost",
        "localhost/x",
        "[",
        "",
    ],
)
def test_without_a_token_another_host_is_refused(dry, host):
    assert dry.get("/runs", {"Host": host}).status in ((421,) if "example" in host else (400, 421))


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:99", "127.0.0.1:1", "[::1]:8765"])
def test_without_a_token_a_loopback_host_is_answered(dry, host):
    assert dry.get("/runs", {"Host": host}).status == 200


def test_without_a_token_a_post_from_another_origin_is_refused(dry):
    for origin in (
        "https://app.example",
        f"http://app.example:{dry.port}",
        "null",
        "",
        "http://localhost:1",
    ):
        dry.post("/runs", BODY, {"Origin": origin}).refused(403)
        dry.post("/runs/x/cancel", None, {"Origin": origin}).refused(403)
    for origin in (dry.url, f"http://localhost:{dry.port}"):
        assert dry.post("/runs", BODY, {"Origin": origin}).status == 201


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "runs.example"])
def test_listening_beyond_loopback_needs_a_token(host):
    with pytest.raises(SetupError, match="needs a token"):
        checked_token(None, host)
    assert checked_token(f"{TOKEN}\n", host) == TOKEN


@pytest.mark.parametrize("token", ["", "short", " " * 20, "é" * 20])
def test_a_weak_or_unsendable_token_is_refused_before_the_store_is_made(tmp_path, token):
    with pytest.raises(SetupError, match="16 characters"):
        serve(tmp_path / "runs.db", port=0, auth_token=token)
    assert not [*tmp_path.iterdir()]


def test_a_mistake_on_the_command_line_is_one_line(tmp_path):
    def mistake(*flags, **env):
        done = command(*SERVE, "--store", "runs.db", "--dry-run", *flags, cwd=tmp_path, **env)
        assert done.returncode == 2 and done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    assert "not set" in mistake("--port", 0, "--auth-token-env", "MISSPELT")
    assert "is empty" in mistake("--port", 0, THREADLANG_AUTH_TOKEN="")
    assert "like /flows" in mistake("--port", 0, "--root-path", "flows")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in mistake("--port", taken.getsockname()[1])
