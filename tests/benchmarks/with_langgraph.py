"""The workloads on LangGraph, with its SQLite saver and the openai SDK."""

import itertools
import operator
import re
import sqlite3
import tempfile
from typing import Annotated, TypedDict

import workloads as w
from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    text: str
    parts: Annotated[list[str], operator.add]


def sequence(node, steps=w.CHAIN, checkpointer=None):
    graph = StateGraph(State).add_sequence([(f"s{i}", node) for i in range(steps)])
    return graph.add_edge(START, "s0").compile(checkpointer=checkpointer)


def step(state, client=w.Instant()):  # noqa: B008
    return {"text": client.complete("m", "Continue: " + state["text"])}


def chain(node=step):
    graph = sequence(node)
    return w.best(lambda: graph.invoke({"text": "start"}))


def matches():
    def checked(state):
        update = step(state)
        assert re.fullmatch(w.PATTERN, update["text"])
        return update

    return chain(checked)


def durable():
    from langgraph.checkpoint.sqlite import SqliteSaver

    with tempfile.TemporaryDirectory() as folder:
        connection = sqlite3.connect(f"{folder}/runs.db", check_same_thread=False)
        connection.execute("PRAGMA synchronous = NORMAL")  # As ours: safe from a crash.
        graph, ids = sequence(step, checkpointer=SqliteSaver(connection)), itertools.count()

        def run():
            config = {"configurable": {"thread_id": str(next(ids))}}
            graph.invoke({"text": "start"}, config, durability="sync")

        return w.best(run)


def fan_in(url):
    from openai import OpenAI

    client = OpenAI(base_url=url, api_key="none")

    def ask(prompt):
        messages = [{"role": "user", "content": prompt}]
        return (
            client.chat.completions.create(model="m", messages=messages).choices[0].message.content
        )

    graph = StateGraph(State).add_node(
        "merge", lambda state: {"text": ask("".join(state["parts"]))}
    )
    for i in range(w.FAN_IN):
        graph.add_node(f"s{i}", lambda state: {"parts": [ask("Part: " + state["text"])]})
        graph.add_edge(START, f"s{i}")
    graph.add_edge([f"s{i}" for i in range(w.FAN_IN)], "merge").add_edge("merge", END)
    compiled = graph.compile()
    return w.best(lambda: compiled.invoke({"text": "start"}))


def http(url):
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=url, api_key="none")

    async def ask(state):
        messages = [{"role": "user", "content": "Continue: " + state["text"]}]
        reply = await client.chat.completions.create(model="m", messages=messages)
        return {"text": reply.choices[0].message.content}

    graph = sequence(ask, w.HTTP_CALLS)

    async def one():
        return (await graph.ainvoke({"text": "start"}))["text"]

    return w.best_of_many_async(one)


if __name__ == "__main__":
    w.report(globals())
