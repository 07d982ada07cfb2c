"""Every example, and a seeded sample of generated programs, ends on Temporal as it does locally."""

import asyncio
import importlib
import random
from pathlib import Path

import pytest

import runtime_support as rt
from runtime_support import temporal
from tests.equivalence.engines import loaded, parsed
from tests.equivalence.programs import Case, v1_case
from tests.equivalence.typed_programs import typed_case
from tests.equivalence.world import PlainWorld, World, fitting
from tests.support import effort
from tests.temporal.harness import ending, replay, serving, within

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(path.relative_to(ROOT / "examples") for path in ROOT.glob("examples/**/*.thread"))
PROGRAMS = effort(3)


async def assert_agree(client, flow, inputs, llm_client, tools, approver, **options):
    """Run locally and on Temporal, and replay the history. Gives how the run ended."""

    async def locally():  # Like a module's `arun`, it refuses inputs only once it is awaited.
        return await flow.arun(inputs, llm_client, tools, {"answerer": approver})

    local = await ending(locally())
    async with serving(client, flow, llm_client, tools, **options) as served:
        try:
            run, answered = await served.start(inputs), set()
        except rt.InputError as error:
            assert local[1:] == (str(error), None, None, repr(error.trace))
            return local
        result = asyncio.create_task(ending(run.result(on_notice=lambda notice: None)))
        while not (await asyncio.wait([result], timeout=0.05))[0]:
            for site, question in (await temporal.open_questions(client, run.run_id)).items():
                if site in answered:
                    continue
                answered.add(site)
                verdict = approver(question)
                try:
                    await temporal.answer(client, run.run_id, verdict, site=site)
                except temporal.TemporalError:  # A sibling's failure has withdrawn the question.
                    assert isinstance((await result)[0], type)
    remote, history = result.result(), await run.handle.fetch_history()
    if isinstance(local[0], type) and _withdrew_a_question(history):
        assert isinstance(remote[0], type)  # A local approver would have answered it first.
    else:
        assert remote == local
    await replay(flow, history, dry_run=served.dry_run)
    return remote


def _withdrew_a_question(history):
    changes = [
        e.workflow_properties_modified_event_attributes.upserted_memo for e in history.events
    ]
    answers = sum(
        e.HasField("workflow_execution_signaled_event_attributes") for e in history.events
    )
    return len({key for memo in changes for key in memo.fields}) > answers


def example_flow(path):
    package = "generated" if len(path.parts) == 1 else ".".join(["examples", *path.parts[:-1]])
    return importlib.import_module(f"{package}.{path.stem}_flow").WORKFLOW


def example_tools(flow):
    """Each declared tool, giving text that passes a `check`."""
    return {name: lambda **arguments: "" for name, tool in flow.tools.items() if tool}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples(address, path):
    flow = example_flow(path)

    async def scenario():
        client, tools, endings = await temporal.connect(address), example_tools(flow), []
        for seed in range(4):
            rng = random.Random(seed)
            shapes = flow.inputs.shapes.items()
            inputs = {  # A sample is sure to be within an input's bounds.
                name: fitting(rng, each.schema, each.schema)
                if seed
                else rt.sample_json(each.schema)
                for name, each in shapes
            }
            world = World(Case("", inputs), seed, concurrent=True)
            llm_client = world if seed else rt.DryRunClient()
            endings += [await assert_agree(client, flow, inputs, llm_client, tools, world.approve)]
        assert any(isinstance(each[0], str) for each in endings)

    within(120, scenario())


@pytest.mark.parametrize("make", [v1_case, typed_case])
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_generated_programs(address, make, seed):
    case = make(random.Random(seed))
    flow = loaded(parsed(case)).WORKFLOW
    world = World(case, seed, latency=seed, concurrent=seed % 2 == 0)
    llm_client = PlainWorld(world) if make is v1_case and seed % 3 == 0 else world
    # With no cache, the workflow is evicted and replayed at every turn.
    options = {"max_cached_workflows": 0} if seed % 4 == 0 else {}

    async def scenario():
        client = await temporal.connect(address)
        await assert_agree(
            client, flow, case.inputs, llm_client, world.tools(), world.approve, **options
        )

    within(120, scenario())
