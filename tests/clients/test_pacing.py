"""Calls under a provider's limits. The seconds here are simulated."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from runtime_support import LLMError, ModelRequest
from runtime_support.clients import pacer
from tests.account import Account
from tests.clients.simulated_time import ROUND_TRIP, START, always, limited_by, respond
from tests.provider import Sink


@pytest.mark.parametrize("headers", [False, True])
@pytest.mark.parametrize(
    ("limits", "least_seconds"),
    [
        ({"at_once": 12, "latency": 0.25}, 8.4),
        ({"at_once": 12, "latency": 30}, 1020),
        ({"requests_per_second": 25, "latency": 0.25}, 15.2),
        ({"requests_per_second": 25, "latency": 5}, 20),
        ({"requests_per_second": 25, "at_once": 12, "latency": 0.25}, 15.2),
        ({"requests_per_second": 30, "refills": False, "latency": 0.25}, 13),
        ({"requests_per_second": 1, "window": 60, "latency": 3}, 343),
        ({"tokens_per_second": 2500, "latency": 0.25}, 15.2),
    ],
    ids=str,
)
def test_a_limit_is_learned(world, limits, least_seconds, headers):
    account = Account(**limits, headers=headers)
    in_first_burst = []
    world.loop.call_at(START + 1.5 * ROUND_TRIP, lambda: in_first_burst.append(account.refused))
    assert world.ask([world.client(limited_by(account))], 400) == ["ok"] * 400
    assert world.seconds <= 1.25 * least_seconds
    later = account.refused - in_first_burst[0]
    assert later / (len(world.sent) - 400) <= 0.25


@pytest.mark.parametrize(("before", "after", "least_seconds"), [(30, 10, 27), (10, 50, 12)])
def test_a_limit_that_changes_is_followed(world, before, after, least_seconds):
    account = Account(requests_per_second=before, latency=0.25)
    world.loop.call_later(5, setattr, account, "requests_per_second", after)
    assert world.ask([world.client(limited_by(account))], 400) == ["ok"] * 400
    assert world.seconds <= 1.25 * least_seconds


def test_a_very_low_rate_recovers_soon_after_the_limit_is_raised(world):
    account = Account(requests_per_second=0.2, window=5, latency=0.1)
    world.loop.call_later(60, setattr, account, "requests_per_second", 50)
    assert world.ask([world.client(limited_by(account))], 100) == ["ok"] * 100
    assert world.seconds < 100


@pytest.mark.parametrize("limit", ["requests per minute", "TPM", "concurrent connections"])
def test_a_limit_that_another_process_has_used_up_is_waited_out(world, limit):
    async def serve(exchange):
        if world.seconds < 55:
            respond(exchange, 429, {"error": {"message": f"Too many: {limit}"}})
        else:
            respond(exchange)

    assert world.ask([world.client(serve)], 20) == ["ok"] * 20


def test_with_no_limit_in_sight_nothing_waits(world):
    world.ask([world.client(limited_by(Account(latency=1)))], 200)
    assert max(second for second, _ in world.sent) < 0.001


def test_one_stray_refusal_is_forgotten(world):
    world.ask([world.client(_in_turn(always(429), limited_by(Account())))])
    assert world.seconds < 1
    world.ask([world.client(limited_by(Account()))], 100)
    assert world.seconds < 1


def test_clients_share_known_limits_in_order_and_waiting_is_not_timed(world):
    account = Account(latency=1)
    clients = [world.client(limited_by(account), max_concurrency=3, timeout=2) for _ in "ab"]
    assert world.ask(clients, 30) == ["ok"] * 30
    assert account.most_at_once == 3
    assert [prompt for _, prompt in world.sent] == [*map(str, range(30))]


def test_requests_per_minute_spaces_calls(world):
    world.ask([world.client(limited_by(Account()), requests_per_minute=6, timeout=1)], 4)
    assert [round(second) for second, _ in world.sent] == [0, 10, 20, 30]


def test_another_key_has_a_line_of_its_own(world):
    serve = limited_by(Account())
    world.ask([world.client(serve, api_key=key, requests_per_minute=1) for key in "ab"], 2)
    assert world.seconds < 1


def test_a_short_timeout_survives_a_long_line(world):
    account = Account(requests_per_second=10, headers=True, latency=0.1)
    assert world.ask([world.client(limited_by(account), timeout=0.5)], 100) == ["ok"] * 100


@pytest.mark.parametrize(
    ("serve", "options", "cause", "seconds"),
    [
        (always(429), {}, "every call has been refused", 20),
        (always(429, headers={"retry-after": "1"}), {}, "every call has been refused", 10),
        (always(429), {"timeout": 2}, "the timeout of 2 s", 2.5),
        (always(429, headers={"retry-after": "3600"}), {}, "would pass 120 s", 1),
        (always(429, {"error": {"type": "insufficient_quota"}}), {}, "out of credit", 1),
        (always(503), {"requests_per_minute": 60}, "HTTP 503", 15),
    ],
)
def test_a_provider_that_serves_nothing_fails_every_call(world, serve, options, cause, seconds):
    errors = world.ask([world.client(serve, **options)], 50)
    assert all(cause in str(error) and error.shared for error in errors)
    assert world.seconds < seconds
    assert world.ask([world.client(limited_by(Account()))], 50) == ["ok"] * 50
    assert world.seconds < seconds + 1


def test_a_call_that_is_always_refused_fails_alone(world):
    async def serve(exchange):
        await asyncio.sleep(0.1)
        respond(exchange, 429 if exchange.wire.request.prompt == "0" else 200)

    first, *rest = world.ask([world.client(serve, max_concurrency=1)], 20)
    assert "HTTP 429" in str(first) and rest == ["ok"] * 19


def test_a_wait_that_is_only_in_the_body_is_kept(world):
    body = [{"error": {"code": 429, "details": [{"retryDelay": "37s"}]}}]
    assert world.ask([world.client(_in_turn(always(429, body), limited_by(Account())))]) == ["ok"]
    assert 37 < world.sent[1][0] < 38


def test_a_cancelled_call_gives_up_its_place(world):
    client = world.client(limited_by(Account(latency=10)), max_concurrency=1)
    calls = [world.loop.create_task(client.arespond(ModelRequest("m", "x"))) for _ in range(3)]
    world.loop.run_until_complete(asyncio.sleep(1))
    assert pacer.calls_held_back() == 2
    for call in calls:
        call.cancel()
    assert world.ask([client]) == ["ok"]
    assert world.seconds < 11 and pacer.calls_held_back() == 0


@pytest.mark.parametrize("closed_after", [0, 60])
def test_a_call_whose_loop_is_closed_under_it_gives_up_its_place(world, closed_after):
    client = world.client(limited_by(Account()), max_concurrency=1)
    other = asyncio.new_event_loop()
    line = pacer.pacer_for(client._account, "m")
    other.run_until_complete(line.enter(pacer.Place(pacer.KnownLimits(), None, other)))
    world.loop.call_at(START + closed_after, other.close)
    assert world.ask([client]) == ["ok"]
    assert closed_after <= world.seconds < closed_after + 6


def test_threads_loops_and_streams_share_one_line(provider, shape):
    provider.account = Account(at_once=2, latency=0.005)

    def call(number):
        client = clients[number % 2]
        request = ModelRequest("m", "hi", stream=Sink() if number % 4 == 0 else None)
        return (
            client.respond(request) if number % 3 else asyncio.run(client.arespond(request))
        ).text

    clients = [provider.client(shape, max_concurrency=2) for _ in range(2)]
    with ThreadPoolExecutor(12) as threads:
        assert [*threads.map(call, range(12))] == ["ok"] * 12
    assert provider.account.refused == 0


def test_a_blocking_call_does_not_wait_for_the_loop_that_it_blocks(provider):
    client = provider.client("openai", max_concurrency=1)
    client.complete("m", "so that the transport is loaded")

    async def main():
        ahead = [asyncio.create_task(client.arespond(ModelRequest("m", "hi"))) for _ in range(3)]
        await asyncio.sleep(0)
        return [client.complete("m", "hi"), *[(await call).text for call in ahead]]

    assert asyncio.run(main()) == ["ok"] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_none_of_its_parents_calls():
    pacer.pacer_for("m").waiting = 1
    if not (child := os.fork()):
        os._exit(pacer.calls_held_back())
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("option", [{"max_concurrency": 0}, {"requests_per_minute": "60"}])
def test_a_bad_limit_is_named(provider, shape, option):
    with pytest.raises(LLMError, match=f"{min(option)} must be a positive"):
        provider.client(shape, **option)


def _in_turn(*serves):
    left = iter(serves)
    return lambda exchange: next(left)(exchange)
