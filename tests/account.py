"""What a real provider keeps for one API key: its limits, its prompt cache and its bill.

    account = Account(at_once=12, requests_per_second=25, latency=0.2)
    with Provider("ok", account=account) as provider:
        ...
    account.served, account.refused, account.bill.input_cost

A setting may be changed at any moment. A token is four characters.

The cache follows Anthropic's rules for its shape. Up to four blocks carry `cache_control`; a prefix
runs through tools, system and messages; a lookup goes back 20 blocks from a mark; an entry can be
read once the reply that writes it has begun, and lasts five minutes from its last use. For the
OpenAI shapes nothing is marked, writing is free, and a prefix is found in steps of 128 tokens.
"""

import hashlib
import json
import math
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

CHARACTERS_A_TOKEN = 4
MAX_MARKS = 4
LOOKBACK = 20
OPENAI_STEP = 128
WRITE_PRICE, READ_PRICE = 1.25, 0.1


@dataclass
class Bill:
    """Tokens, of one call or many. `input` counts those that the cache had no part in."""

    input: int = 0
    written: int = 0
    read: int = 0
    output: int = 0

    @property
    def prompt(self):
        """All the input, which is what it would cost with no cache."""
        return self.input + self.written + self.read

    @property
    def input_cost(self):
        """In units of one plain input token."""
        return self.input + self.written * WRITE_PRICE + self.read * READ_PRICE


class Refusal(Exception):
    def __init__(self, status, kind, message, headers=None):
        self.status, self.headers = status, headers or {}
        self.body = {"type": "error", "error": {"type": kind, "message": message}}


@dataclass
class Account:
    at_once: int | None = None
    requests_per_second: float | None = None
    tokens_per_second: float | None = None
    """Of input."""
    window: float = 1.0
    """How many seconds of a rate can be spent in one burst."""
    refills: bool = True
    """Whether an allowance comes back steadily. If not, all of it does as each window ends."""
    headers: bool = False
    """Whether replies say what remains, and refusals how long to wait."""
    latency: float = 0.0
    """Seconds until a reply begins."""
    least_cached: int = 1024
    cache_seconds: float = 300.0

    served: int = 0
    refused: int = 0
    most_at_once: int = 0
    bills: list = field(default_factory=list)
    """One for each call served."""

    def __post_init__(self):
        self._lock = threading.Lock()
        self._running = 0
        self._spent = {"requests": 0.0, "tokens": 0.0}
        self._opened = self._refilled = time.monotonic()
        self._cache = {}

    @property
    def bill(self):
        return Bill(*map(sum, zip(*(vars(bill).values() for bill in self.bills), strict=True)))

    def serve(self, request):
        """Take as long as a call does, and give its bill and headers. Raises `Refusal`."""
        blocks = _blocks(request.body)
        marks = [at for at, (_, marked) in enumerate(blocks) if marked]
        if len(marks) > MAX_MARKS:
            raise Refusal(400, "invalid_request_error", "at most 4 blocks may have cache_control")
        if request.shape != "anthropic":
            text, size = "".join(text for text, _ in blocks), OPENAI_STEP * CHARACTERS_A_TOKEN
            blocks = [(text[at : at + size], True) for at in range(0, len(text), size)]
            marks = range(len(blocks))
        prefixes = list(_prefixes(request.body["model"], blocks))
        total = prefixes[-1][1] if prefixes else 0
        with self._lock:
            headers = self.admit(request.shape, total)
            looked_at = {at for mark in marks for at in range(max(0, mark - LOOKBACK), mark + 1)}
            now = time.monotonic()
            found = [prefixes[at] for at in looked_at if self._cache.get(prefixes[at][0], 0) > now]
        kept = [prefixes[at] for at in marks if prefixes[at][1] >= self.least_cached]
        read = max((tokens for _, tokens in found), default=0)
        written = max(0, kept[-1][1] - read) if kept and request.shape == "anthropic" else 0
        bill = Bill(total - read - written, written, read)
        time.sleep(self.latency)
        with self._lock:
            self._cache |= {key: time.monotonic() + self.cache_seconds for key, _ in kept + found}
            self.release()
            self.bills.append(bill)
        return bill, headers

    def release(self):
        self._running -= 1
        self.served += 1

    def admit(self, shape, tokens):
        """Begin a call, which `release` ends, and give its headers. Raises `Refusal`."""
        now = time.monotonic()
        rates = {"requests": self.requests_per_second, "tokens": self.tokens_per_second}
        rates = {name: rate for name, rate in rates.items() if rate}
        needs = {"requests": 1, "tokens": tokens}
        windows = [(moment - self._opened) // self.window for moment in (self._refilled, now)]
        for name, rate in rates.items():
            back = now - self._refilled if self.refills else (windows[1] - windows[0]) * self.window
            self._spent[name] = max(0.0, self._spent[name] - back * rate)
        self._refilled = now

        def until(name, left):
            """Seconds until this much of an allowance is left."""
            lacking = self._spent[name] + left - rates[name] * self.window
            if lacking <= 0 or self.refills:
                return max(0.0, lacking / rates[name])
            return self.window - (now - self._opened) % self.window

        wait = max((until(name, needs[name]) for name in rates), default=0)
        refused = wait > 0 or (self.at_once is not None and self._running >= self.at_once)
        headers = {}
        for name, rate in rates.items():
            self._spent[name] += 0 if refused else needs[name]
            whole = rate * self.window
            headers |= _limit_headers(shape, name, whole, self._spent[name], until(name, whole))
        if refused:
            self.refused += 1
            headers["retry-after"] = str(max(1, math.ceil(wait)))
            raise Refusal(429, "rate_limit_error", "Rate limit reached", self.headers and headers)
        self._running += 1
        self.most_at_once = max(self.most_at_once, self._running)
        return headers if self.headers else {}


def _limit_headers(shape, name, limit, spent, reset):
    values = {"limit": int(limit), "remaining": max(0, int(limit - spent))}
    if shape == "anthropic":
        values["reset"] = (datetime.now(UTC) + timedelta(seconds=reset)).isoformat()
        return {f"anthropic-ratelimit-{name}-{key}": str(value) for key, value in values.items()}
    values["reset"] = f"{reset:.3f}s"
    return {f"x-ratelimit-{key}-{name}": str(value) for key, value in values.items()}


def _blocks(body):
    """The text of each block of a prompt, in the cache's order, and whether it is marked."""
    system = body.get("system") or body.get("instructions")
    parts = [body.get("tools"), system]
    messages = body.get("messages") or body.get("input") or []
    for message in [{"content": messages}] if isinstance(messages, str) else messages:
        parts += [message.get("content") or [message], message.get("tool_calls")]
    blocks = []
    for part in filter(None, parts):
        for block in [{"text": part}] if isinstance(part, str) else part:
            rest = {key: value for key, value in block.items() if key != "cache_control"}
            blocks.append((block.get("text") or json.dumps(rest), "cache_control" in block))
    if blocks and "cache_control" in body:
        blocks[-1] = (blocks[-1][0], True)
    return blocks


def _prefixes(model, blocks):
    """For each block, a key for the prompt up to its end, and that many tokens."""
    digest, characters = hashlib.sha256(model.encode()), 0
    for text, _ in blocks:
        digest.update(text.encode(errors="replace") + b"\0")
        characters += len(text)
        yield digest.digest(), math.ceil(characters / CHARACTERS_A_TOKEN)
