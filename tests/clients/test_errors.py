"""What an `LLMError` knows of a failed call, and where each part may appear."""

import pickle

import pytest

import runtime_support as rt
from runtime_support.temporal import payloads
from tests.provider import KEY, Raw, Reply
from tests.support import load_module, thread
from threadlang.cli.commands import report

MODULE = load_module(thread("""step a { llm "m" { "hi" } }""", inside="context {}"))
TOO_BIG = Raw(
    400,
    {"error": {"type": "invalid_request_error", "message": f"image exceeds 5 MB\x1b[2J ({KEY})"}},
    {"request-id": "req_7"},
)


def failure_of(client, **options):
    with pytest.raises(rt.LLMError) as caught:
        MODULE.run({}, llm_client=client, **options)
    return caught.value


def said(status, message, **more):
    return Raw(status, {"error": {"message": message, **more}})


def test_the_providers_words_are_shown_and_never_kept(provider, shape, tmp_path, capsys):
    provider.script = [TOO_BIG]
    with rt.RunStore(tmp_path / "runs.db") as store:
        error = failure_of(provider.client(shape), store=store)
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert (each.status, each.request_id, each.shared) == (400, "req_7", False)
        assert each.provider_message == "image exceeds 5 MB\x1b[2J ([hidden])"
    assert "5 MB" not in f"{error} {error!r} {error.trace}"
    assert not any(b"5 MB" in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    report(error)
    assert capsys.readouterr().err.splitlines()[1:] == [
        "the provider said: image exceeds 5 MB\\x1b[2J ([hidden])",
        "request id: req_7",
    ]


def test_temporal_carries_all_but_the_message(provider):
    provider.script = [Raw(401, TOO_BIG.body, TOO_BIG.headers)]
    sent = payloads.from_error(failure_of(provider.client("openai")))
    assert "5 MB" not in f"{sent} {sent.details}"
    error, _ = payloads.to_error(sent)
    assert (error.status, error.request_id, error.shared) == (401, "req_7", True)
    assert error.provider_message is None


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([{"error": {"message": "in a list"}}], "in a list"),
        ({"error": "plain"}, "plain"),
        ({"detail": [{"msg": "field required"}]}, "field required"),
        (b"Bad Request", "Bad Request"),
        (b"", None),
        ({"message": "Wrong key: sk-te******cret."}, "Wrong key: [hidden]."),
        ({"message": f"Wrong key: {KEY[:10]}..."}, "Wrong key: [hidden]..."),
    ],
)
def test_the_message_is_found_in_any_body(provider, shape, body, message):
    provider.script = [Raw(400, body)]
    assert failure_of(provider.client(shape)).provider_message == message


@pytest.mark.parametrize(
    ("reply", "shared"),
    [
        (Raw(503), True),
        (Raw(None), True),
        (Raw(401), True),
        (Raw(404), True),
        (Raw(200, b"<html>"), True),
        (said(429, "", code="insufficient_quota"), True),
        (said(400, "Your credit balance is too low"), True),
        (said(400, "You have reached your specified API usage limits."), True),
        (said(400, "API key not valid. Please pass a valid API key."), True),
        (said(400, "Model Not Exist"), True),
        (said(400, "Unsupported parameter: 'top_k'"), True),
        (said(400, "prompt is too long"), False),
        (said(400, "input length and `max_tokens` exceed context limit"), False),
        (said(500, "the request exceeds the context size"), False),
        (said(403, "Your input was flagged"), False),
        (Raw(413), False),
        (Reply("cut", stop="length"), False),
        (Reply("cut", stop="content_filter"), False),
    ],
)
def test_a_failure_is_shared_if_every_call_would_meet_it(provider, reply, shared):
    provider.script = [reply]
    assert failure_of(provider.client("openai")).shared is shared


def with_status(status):
    error = Exception("from an SDK")
    error.status_code = status
    return error


def raised_from(cause):
    error = RuntimeError("wrapped")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "shared"),
    [
        (ValueError("no"), False),
        (rt.LLMError("no"), False),
        (with_status(400), False),
        (rt.LLMError("no", shared=True), True),
        (with_status(429), True),
        (TimeoutError(), True),
        (raised_from(ConnectionRefusedError()), True),
    ],
)
def test_an_own_clients_exception_is_shared_if_it_looks_so(error, shared):
    assert failure_of(rt.ScriptedClient({"a": error})).shared is shared


def test_a_gap_in_a_script_is_no_failure_of_one_call():
    assert failure_of(rt.ScriptedClient({})).shared
