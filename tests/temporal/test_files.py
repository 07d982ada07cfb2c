"""Files travel in Temporal's payloads."""

import pytest

import runtime_support as rt
from tests.files.samples import CROP, PNG, SCAN, ZIP, crop
from tests.temporal.harness import flow_of, serving, within


def test_files_reach_tools_models_and_the_caller(address):
    flow, client = flow_of(CROP), rt.ScriptedClient({"first": "", "read": ""})
    large = rt.File(PNG + bytes(500_000), name="large.png")

    async def main():
        async with serving(address, flow, client, [crop]) as served:
            with pytest.raises(rt.InputError, match="all.zip"):
                await served.start({"scan": ZIP})
            with pytest.raises(rt.LimitError, match="its files may have about 1,500,000 bytes"):
                await served.start({"scan": rt.File(PNG + bytes(1_500_000))})
            return [await served.run({"scan": scan}) for scan in (SCAN, large)]

    for scan, result in zip((SCAN, large), within(30, main()), strict=True):
        local = flow.run({"scan": scan}, client, [crop], {})
        assert result.output.data == scan.data + b"cropped"
        assert result.trace == local.trace
    assert [file.data for file in client.requests[1].files] == [PNG, PNG + b"cropped"]
