"""A misbehaving model, tools and approver whose answers depend only on what they are asked.

So any engine, in any order and on any attempt, gets the same answer to the same call.
"""

import json
import random
import threading
import time

import runtime_support as rt
from tests.equivalence.programs import STRINGS, chance, sample_value


class Crash(BaseException):
    """Ends a run as Ctrl-C would."""


class World(rt.ModelClient):
    """`latency` seeds the delays, and `crash_at` is the number of a call that never returns."""

    file_limits = rt.FileLimits()

    def __init__(self, case, seed, *, latency=None, crash_at=None, concurrent=False, faults=True):
        self.case, self.seed, self.faults = case, seed, faults
        self.concurrent, self.crash_at = concurrent, crash_at
        self.delays = None if latency is None else random.Random(latency)
        self.calls = []
        self.lock = threading.Lock()

    def called(self, *call):
        """Note a call, and give the dice that decide its answer."""
        text = json.dumps(call, default=repr, sort_keys=True)
        with self.lock:
            if len(self.calls) == self.crash_at:
                self.crash_at = None
                raise Crash
            self.calls.append(text)
        if self.delays:
            time.sleep(self.delays.choice([0, 0.0002, 0.001]))
        return random.Random(f"{self.seed}{text}".encode("utf-8", "surrogatepass"))

    def respond(self, request):
        asked = (request.site, request.model, request.system, request.prompt, request.messages)
        asked += tuple(request.files)
        rng = self.called(*asked, request.provider, request.stated(), request.tools, request.schema)
        if request.fallbacks:  # Never an outage, whose memory would make the order of calls matter.
            if chance(rng, 25):
                raise rt.LLMError("the prompt was refused")
        elif self.faults and chance(rng, 2):
            raise ConnectionError("the provider is down")
        if "Risky" in request.prompt and chance(rng, 40):
            raise rt.LLMError("the provider refused")
        if request.messages and len(request.messages) < 5 and chance(rng, 55):
            calls = [self.tool_call(rng, request.tools) for _ in range(rng.randint(1, 2))]
            return rt.AgentTurn("", calls)
        if request.options and chance(rng, 80):
            text = rng.choice(["{}", " {}. ", "**{}**"]).format(rng.choice(request.options))
        elif request.schema and chance(rng, 85):
            value = json.dumps(fitting(rng, request.schema, request.schema))
            text = rng.choice(["{}", "```json\n{}\n```", "Here it is:\n```\n{}\n```"]).format(value)
        else:
            text = rng.choice(["123", "fine", " ok "] if chance(rng, 70) else STRINGS)
        return rt.AgentTurn(text, usage={"input_tokens": 3, "output_tokens": len(text)})

    async def arespond(self, request):
        import asyncio

        return await asyncio.to_thread(self.respond, request)

    def tool_call(self, rng, tools):
        spec = rng.choice([*tools, *tools, rt.ToolSpec("forbidden", "", {"type": "null"})])
        arguments = fitting(rng, spec.parameters, spec.parameters) or {}
        return rt.ToolCall(
            rng.choice(["", "c1"]), spec.name, "{oops" if chance(rng, 10) else arguments
        )

    def approve(self, request):
        says_yes = chance(self.called("approve", request.site, request.question), 60)
        if request.is_approval:
            return says_yes
        keeps_default = says_yes and request.default is not None
        return request.default if keeps_default else rt.sample_json(request.schema)

    def tools(self):
        def tool(name, result):
            def run(arguments):
                rng = self.called(name, arguments)
                if name == "broken" or (self.faults and chance(rng, 2)):
                    raise ValueError("no such record")
                if result == "verdict":
                    return "not good enough" * chance(rng, 20)
                return sample_value(rng, result)

            schema = {"type": "object", "properties": {"key": {"type": "string"}}}
            return rt.FunctionTool(rt.ToolSpec(name, "", schema), run)

        registry = rt.default_registry()
        for name, result in {"lookup": "string", "broken": "string", **self.case.tools}.items():
            registry.register(tool(name, result))
        return registry

    def keywords(self):
        return {"llm_client": self, "tools": self.tools(), "answerer": self.approve}


class PlainWorld:
    """The same world behind nothing but `complete` and `agent_step`."""

    def __init__(self, world):
        self.world = world

    def complete(self, model, prompt):
        labels = prompt.partition("exactly one of: ")[2].partition(". Output")[0]
        request = rt.ModelRequest(model, prompt, options=labels.split(", ") if labels else None)
        return self.world.respond(request).text

    def agent_step(self, model, messages, tools):
        return self.world.agent_step(model, messages, tools)


def fitting(rng, schema, root):
    """A random value for a JSON schema."""
    if "$ref" in schema:
        return fitting(rng, root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        return fitting(rng, rng.choice(schema["anyOf"]), root)
    if "examples" in schema:
        return rng.choice(schema["examples"])
    if "enum" in schema:
        return rng.choice(schema["enum"])
    match schema["type"]:
        case "object":
            return {key: fitting(rng, each, root) for key, each in schema["properties"].items()}
        case "array":
            return [fitting(rng, schema["items"], root) for _ in range(rng.randint(0, 3))]
        case "null":
            return None
    names = {"integer": "int", "number": "float", "boolean": "bool", "string": "string"}
    return sample_value(rng, names[schema["type"]])
