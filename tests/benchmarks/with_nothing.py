"""The floor of each workload: the same calls, with no framework."""

import re
import sqlite3
import tempfile

import workloads as w


def chain(check=None):
    client = w.Instant()

    def run():
        text = "start"
        for _ in range(w.CHAIN):
            text = client.complete("m", "Continue: " + text)
            assert check is None or check(text)

    return w.best(run)


def matches():
    return chain(re.compile(w.PATTERN).fullmatch)


def durable():
    with tempfile.TemporaryDirectory() as folder:
        db = sqlite3.connect(f"{folder}/runs.db", isolation_level=None)
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE t(x)"
        )
        rows = range(w.CHAIN + 1)
        return w.best(lambda: [db.execute("INSERT INTO t VALUES (?)", [w.REPLY]) for _ in rows])


def http(url):
    import aiohttp

    sessions = []

    async def one():
        if not sessions:
            sessions.append(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        text = "start"
        for _ in range(w.HTTP_CALLS):
            body = {"model": "m", "messages": [{"role": "user", "content": "Continue: " + text}]}
            async with sessions[0].post(f"{url}/chat/completions", json=body) as response:
                text = (await response.json())["choices"][0]["message"]["content"]
        return text

    return w.best_of_many_async(one)


w.report(globals())
