import socket
import threading
import time
import traceback
from email.utils import formatdate

import pytest

from runtime_support.errors import LLMError
from tests.provider import KEY, Raw, Reply, Sink, event_stream

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error"}}


@pytest.mark.parametrize(
    "trouble",
    [
        Raw(429, headers={"Retry-After": "0"}),
        Raw(529),
        Raw(None),
        Reply("cut", cut=True),
        event_stream(OVERLOADED),
        event_stream(),
    ],
)
def test_passing_trouble_is_retried(provider, shape, ask, trouble):
    provider.script = [trouble, trouble, "ok"]
    assert ask(provider.client(shape)).text == "ok"
    assert len(provider.requests) == 3


@pytest.mark.parametrize(
    ("trouble", "cause"), [(Raw(503), "HTTP 503"), (Reply("cut", cut=True), "cut off")]
)
def test_there_is_one_layer_of_retries(provider, shape, ask, trouble, cause):
    provider.script = [trouble]
    with pytest.raises(LLMError, match=f"{cause}.*after 4 attempts"):
        ask(provider.client(shape))
    assert len(provider.requests) == 4


def test_streamed_text_is_withdrawn_before_a_retry(provider, shape, ask):
    provider.script = [Reply("a long first attempt " * 5, cut=True), "second"]
    sink = Sink()
    assert ask(provider.client(shape), stream=sink).text == "second"
    assert (sink.withdrawals, sink.pieces) == (1, ["sec", "ond"])


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (401, {"code": "invalid_api_key"}, r"401 \(invalid_api_key\): the API key was refused"),
        (404, {"type": KEY, "code": "model_not_found"}, r"\(model_not_found\).*--model OLD=NEW"),
        (400, {"code": "context_length_exceeded"}, "context window"),
        (429, {"type": "insufficient_quota"}, "out of credit"),
        (200, {"code": 402}, "out of credit"),
        (200, {"type": "PRIVATE words"}, "reported an error$"),
    ],
)
def test_a_lasting_error_says_what_to_do_and_leaks_nothing(
    provider, shape, ask, status, error, cause
):
    provider.script = [Raw(status, {"error": error | {"message": f"PRIVATE {KEY}"}})]
    with pytest.raises(LLMError, match=cause) as caught:
        ask(provider.client(shape))
    shown = "".join(traceback.format_exception(caught.value))
    assert KEY not in shown and "PRIVATE" not in shown
    assert len(provider.requests) == 1


def test_retry_after_is_waited_for(provider, shape):
    times = []
    provider.script = [
        lambda _: times.append(time.monotonic()) or Raw(429, headers={"Retry-After": "0.2"}),
        lambda _: times.append(time.monotonic()) or "ok",
    ]
    provider.client(shape).complete("m", "hi")
    assert times[1] - times[0] >= 0.2


@pytest.mark.parametrize("wait", ["3600", formatdate(time.time() + 3600)], ids=["seconds", "date"])
def test_a_wait_past_the_deadline_fails_at_once(provider, shape, ask, wait):
    provider.script = [Raw(429, headers={"Retry-After": wait})]
    with pytest.raises(LLMError, match="HTTP 429.*would pass 120 s"):
        ask(provider.client(shape))


@pytest.mark.parametrize("status", [200, 500])
def test_the_deadline_stops_a_dripping_body(provider, shape, ask, status):
    provider.script = [Raw(status, b" " * 1000, drip=0.02)]
    with pytest.raises(LLMError, match="timed out.*0.1 s"):
        ask(provider.client(shape, timeout=0.1))


def test_a_late_reply_is_not_taken_for_the_next_one(provider, shape, ask):
    release = threading.Event()
    provider.script = [lambda request: release.wait(5) and request.prompt]
    client = provider.client(shape, timeout=0.1)
    with pytest.raises(LLMError, match="timed out"):
        ask(client, "first")
    release.set()
    client.timeout = 20
    assert ask(client, "second").text == "second"


def test_a_server_that_is_down(provider, shape, ask):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(LLMError, match=f"{url}: the connection was refused"):
            ask(provider.client(shape, base_url=url))
