"""Both engines do what threadlang 0.14.0 did."""

import asyncio
import json
from pathlib import Path

import pytest

import runtime_support as rt
from tests.support import load_module, mypy_errors, program_of
from threadlang import arun_program, compile_source, run_program

LINES = (Path(__file__).parent / "programs.jsonl").read_text("utf-8").split("\n")
PROGRAMS = [json.loads(line) for line in LINES if line]


class Replayer:
    """Gives the recorded replies, and notes each request as it was recorded."""

    def __init__(self, calls):
        self.script = iter(calls)
        self.calls = []

    def answer(self, **request):
        recorded = next(self.script)
        self.calls.append(request | {k: recorded[k] for k in ("reply", "raises") if k in recorded})
        if "raises" in recorded:
            raise ConnectionError(recorded["raises"])
        return recorded["reply"]

    def complete(self, model, prompt):
        return self.answer(verb="complete", model=model, prompt=prompt)

    def agent_step(self, model, messages, tools):
        shown = json.loads(json.dumps(messages, default=vars))
        reply = self.answer(
            verb="agent_step", model=model, messages=shown, tools=[tool.name for tool in tools]
        )
        return rt.AgentTurn(reply["text"], [rt.ToolCall(**call) for call in reply["tool_calls"]])


class RoutingReplayer(Replayer):
    def route(self, model, prompt, options):
        return self.answer(verb="route", model=model, prompt=prompt, options=options)


def registry_for(ir):
    def function(name):
        def call(arguments):
            if name == "broken":
                raise ValueError("no such record")
            return f"{name}:{arguments['key']}"

        return call

    schema = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
    registry = rt.ToolRegistry()
    for name in {tool for step in json.loads(ir)["steps"] for tool in step.get("tools", [])}:
        registry.register(rt.FunctionTool(rt.ToolSpec(name, name, schema), function(name)))
    return registry


def engines(source):
    module, program = load_module(source), program_of(source)
    return {
        "run": module.run,
        "arun": lambda inputs, **kw: asyncio.run(module.arun(inputs, **kw)),
        "interpreter": lambda inputs, **kw: run_program(program, inputs, **kw),
        "async interpreter": lambda inputs, **kw: asyncio.run(arun_program(program, inputs, **kw)),
    }


def as_lists(trace, calls):
    """The original kept no reply that it accepted. One that we add is a recorded reply."""
    sent = [call.get("reply") for call in calls]
    assert all(event.data.pop("reply") in sent for event in trace if "reply" in event.data)
    return [[event.phase, event.message, event.data] for event in trace]


@pytest.mark.parametrize("recorded", PROGRAMS, ids=range(len(PROGRAMS)))
def test_runs_match_the_recording(recorded):
    tools = registry_for(recorded["ir"])
    for name, engine in engines(recorded["source"]).items():
        for run in recorded["runs"]:
            client = (RoutingReplayer if run["client_has_route"] else Replayer)(run["calls"])
            if run["fails"]:
                with pytest.raises(rt.WorkflowError) as failure:
                    engine(run["inputs"], llm_client=client, tools=tools)
                *trace, last = failure.value.trace
                assert last.phase == "error"
            else:
                result = engine(run["inputs"], llm_client=client, tools=tools)
                trace = result.trace
                assert (result.output, result.step_outputs) == (run["output"], run["step_outputs"])
            assert as_lists(trace, run["calls"]) == run["trace"], name
            assert client.calls == run["calls"], name


def test_every_module_carries_the_fingerprint_and_passes_mypy(tmp_path):
    for number, recorded in enumerate(PROGRAMS):
        code = compile_source(recorded["source"])
        assert f'FINGERPRINT = "{recorded["fingerprint"]}"' in code
        (tmp_path / f"program_{number}.py").write_text(code, "utf-8")
    assert mypy_errors(tmp_path) == []
