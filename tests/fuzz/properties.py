"""What must hold of each parser whatever it is given, and the inputs that fuzzing starts from."""

import json
import random
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from runtime_support.contracts.replies import ReplyType
from runtime_support.contracts.shapes import Mismatch, Shape
from runtime_support.contracts.values import compact, plain
from tests.equivalence.engines import loaded, outcome, parsed
from tests.equivalence.programs import Case, v1_case
from tests.equivalence.typed_programs import typed_case
from tests.equivalence.world import World, fitting
from threadlang import (
    IRCompileError,
    canonical_ir_bytes,
    compile_program,
    load_ir_bytes,
    program_from_ir,
    run_program,
)
from threadlang.engine import workflow_of
from threadlang.frontend import analyze


@dataclass(frozen=True)
class Line:
    kind: Literal["goods", "tax"]
    amount: float
    count: int | None = None


SHAPES = [
    Shape(each) for each in (Line, list[Line], list[int], str, bool, Literal["a", "b"] | None)
]
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|\w+|\s+|.', re.DOTALL)


def source(data):
    """Diagnostics that can be shown, or a sound program. Says whether the input was accepted."""
    analysis = analyze(data.decode("utf-8", "surrogateescape"))
    assert all(str(found) for found in analysis.diagnostics)
    assert (analysis.program is None) == bool(analysis.errors)
    return analysis.program is not None and _sound(analysis.program)


def workflow_ir(data):
    try:
        program = program_from_ir(load_ir_bytes(data))
    except IRCompileError as error:
        assert str(error)
        return False
    return _sound(program)


def reply(data):
    """A violation, or a value that reads back as itself."""
    accepted = False
    for shape in SHAPES:
        with suppress(Mismatch):
            value = ReplyType(shape).read(data.decode("utf-8", "surrogateescape"))
            accepted = True
        if accepted:
            assert ReplyType(shape).read(compact(plain(value))) == value
            break
    return accepted


def _sound(program):
    """Its IR loads as itself, and its module imports and agrees with the interpreter."""
    encoded = canonical_ir_bytes(compile_program(program))
    assert canonical_ir_bytes(compile_program(program_from_ir(load_ir_bytes(encoded)))) == encoded
    module, workflow, rng = loaded(program), workflow_of(program), random.Random(0)
    inputs = {name: _sample(rng, shape) for name, shape in workflow.inputs.shapes.items()}
    results = {name: tool and _sample(rng, tool.returns) for name, tool in workflow.tools.items()}
    tools = {name: lambda _result=result, **_: _result for name, result in results.items()}

    def seen(engine):
        world = World(Case("", inputs), 0)
        keywords = {"llm_client": world, "tools": tools, "answerer": world.approve}
        return outcome(engine, **keywords, max_concurrency=1), world.calls

    generated = seen(lambda **keywords: module.run(inputs, **keywords))
    assert generated == seen(lambda **keywords: run_program(program, inputs, **keywords))
    return True


def _sample(rng, shape):
    return fitting(rng, shape.schema, shape.schema)


def seeds(target, count):
    for seed in range(count):
        rng = random.Random(seed)
        if target is reply:
            wrapping = rng.choice(["{}", "```json\n{}\n```", "It is {} [1]."])
            yield wrapping.format(json.dumps(_sample(rng, rng.choice(SHAPES)))).encode()
            continue
        case = (typed_case if seed % 4 else v1_case)(rng)
        if target is source:
            yield case.source.encode()
        else:
            yield canonical_ir_bytes(compile_program(parsed(case)))


def mutated(rng, data):
    """The input with a few tokens dropped, copied or swapped, which a parser often gets past."""
    tokens = _TOKEN.findall(data.decode("utf-8", "surrogateescape")) or [""]
    for _ in range(rng.randint(1, 2)):
        at, other = rng.randrange(len(tokens)), rng.randrange(len(tokens))
        alike = [each for each in tokens if _kind(each) == _kind(tokens[at])]
        copied = "".join(tokens[other : other + rng.randint(1, 12)])
        tokens[at] = rng.choice(["", tokens[at] + copied, *rng.choices(alike, k=6)])
    return "".join(tokens).encode("utf-8", "surrogateescape")


def _kind(token):
    return token[:1] == '"', token.isidentifier(), token.isdigit(), token.isspace()


TARGETS = {target.__name__: target for target in (source, workflow_ir, reply)}
