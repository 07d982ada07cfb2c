"""A payload that only a codec takes over the server's limit."""

import base64
import dataclasses

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

import runtime_support as rt
from runtime_support import temporal
from tests.temporal.harness import flow_of, unique, within

GROWS = """thread Grows { steps {
  step a { llm "m" { inputs.x + inputs.x } }
} emit text { steps.a.output + steps.a.output } }"""


class Base64(PayloadCodec):
    async def encode(self, payloads):
        packed = [base64.b64encode(each.SerializeToString()) for each in payloads]
        return [Payload(metadata={"encoding": b"base64"}, data=data) for data in packed]

    async def decode(self, payloads):
        return [Payload.FromString(base64.b64decode(each.data)) for each in payloads]


def run(address, given, replied):
    flow, queue, model = flow_of(GROWS), unique(), rt.ScriptedClient({"a": "r" * replied})

    async def scenario():
        converter = dataclasses.replace(DataConverter.default, payload_codec=Base64())
        client = await temporal.connect(address, data_converter=converter)
        async with temporal.worker(client, flow, llm_client=model, task_queue=queue):
            inputs = {"x": "x" * given}
            return await temporal.arun(client, flow, inputs, task_queue=queue, dry_run=True)

    return within(30, scenario())


@pytest.mark.parametrize(
    ("given", "replied", "what"),
    [(1_700_000, 1, "the run's input"), (850_000, 1, "the request"), (1, 1_700_000, "the reply")],
)
def test_it_is_one_limit_error(address, given, replied, what):
    with pytest.raises(rt.LimitError, match=f"{what}.* after the payload codec"):
        run(address, given, replied)


def test_a_large_request_passes_and_such_a_result_comes_from_the_history(address):
    assert run(address, 400_000, 850_000).output == "r" * 1_700_000
