"""The workloads on Burr, whose application is built for each run, as its docs show."""

import re
import tempfile

import workloads as w
from burr.core import ApplicationBuilder, action
from burr.core.graph import GraphBuilder
from burr.core.persistence import SQLitePersister

NAMES = [f"s{i}" for i in range(w.CHAIN)]


@action(reads=["text"], writes=["text"])
def step(state, client, pattern):
    text = client.complete("m", "Continue: " + state["text"])
    assert pattern is None or re.fullmatch(pattern, text)
    return state.update(text=text)


def runner(pattern=None, persister=None):
    actions = {name: step.bind(client=w.Instant(), pattern=pattern) for name in NAMES}
    transitions = zip(NAMES, NAMES[1:], strict=False)
    graph = GraphBuilder().with_actions(**actions).with_transitions(*transitions).build()

    def run():
        builder = ApplicationBuilder().with_graph(graph).with_state(text="start")
        if persister:
            builder = builder.with_state_persister(persister)
        builder.with_entrypoint("s0").build().run(halt_after=NAMES[-1:])

    return run


def chain():
    return w.best(runner())


def matches():
    return w.best(runner(w.PATTERN))


def durable():
    with tempfile.TemporaryDirectory() as folder:
        persister = SQLitePersister(f"{folder}/runs.db")
        persister.connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        persister.initialize()
        return w.best(runner(persister=persister))


if __name__ == "__main__":
    w.report(globals())
