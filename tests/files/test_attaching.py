"""Attached files on their way to a model, and those that are refused before any call."""

import pytest

import runtime_support as rt
from generated import receipt_flow
from runtime_support.clients.chat_providers import limits_at
from tests.files.samples import CROP, NOTES, PDF, READ, SCAN, ZIP, crop, names, with_files
from tests.provider import Provider, Reply
from tests.support import ROOT, Replies, load_module
from threadlang import parse_program, run_program

IMAGE_URL, PDF_URL = (f"data:{each.media_type};base64,{each.base64}" for each in (SCAN, PDF))
QUOTED = '<file name="notes.txt">\ncafé\n</file>\n'


def source_of(file):
    return {"type": "base64", "media_type": file.media_type, "data": file.base64}


PARTS = {
    "anthropic": [
        {"type": "image", "source": source_of(SCAN)},
        {"type": "document", "source": source_of(PDF), "title": "bill.pdf"},
        {
            "type": "document",
            "source": {"type": "text", "media_type": "text/plain", "data": "café"},
            "title": "notes.txt",
        },
        {"type": "text", "text": "Read."},
    ],
    "openai": [
        {"type": "image_url", "image_url": {"url": IMAGE_URL}},
        {"type": "file", "file": {"filename": "bill.pdf", "file_data": PDF_URL}},
        {"type": "text", "text": QUOTED},
        {"type": "text", "text": "Read."},
    ],
    "responses": [
        {"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"},
        {"type": "input_file", "filename": "bill.pdf", "file_data": PDF_URL},
        {"type": "input_text", "text": QUOTED},
        {"type": "input_text", "text": "Read."},
    ],
}


@pytest.fixture(scope="module")
def read():
    return load_module(READ)


@pytest.mark.parametrize("shape", PARTS)
def test_files_go_in_the_providers_own_form(read, shape):
    with Provider("ok") as provider, provider.client(shape) as client:
        read.run({"scan": SCAN, "extra": [PDF, NOTES]}, llm_client=client, max_concurrency=1)
        read.run({}, llm_client=client, max_concurrency=1)
    assert [each.prompt for each in provider.requests[1::2]] == [PARTS[shape], "Read."]


@pytest.mark.parametrize("shape", PARTS)
def test_an_agent_has_its_files_in_every_turn(shape):
    module = load_module(
        with_files('step a { agent "m" { "Read."  attach inputs.scan  tools [ echo ] } }')
    )
    with Provider(Reply(tools=[("1", "echo", {"text": "x"})]), "ok") as provider:
        module.run({"scan": SCAN}, llm_client=provider.client(shape))
    sent = [(each.body.get("messages") or each.body["input"])[0] for each in provider.requests]
    assert [each["content"][0] for each in sent] == [PARTS[shape][0]] * 2


def test_a_route_and_a_retry_have_the_files_too():
    module = load_module(
        with_files('step r { route "m" { "?"  attach inputs.scan  on "a" -> end } }')
    )
    client = rt.ScriptedClient({"r": ["neither", "a"]})
    trace = module.run({"scan": SCAN}, llm_client=client).trace
    assert [*map(names, client.requests)] == ["scan.png"] * 2
    shown = {"name": "scan.png", "media_type": "image/png", "size": 16, "sha256": SCAN.sha256}
    assert trace[0].data == {"step": "r", "files": [shown]}


def image(size):
    return rt.File(SCAN.data + bytes(size), name="big.png")


@pytest.mark.parametrize(
    ("extra", "problem"),
    [
        (lambda: [ZIP], "'all.zip' is application/zip, and this model can be sent PNG, JPEG"),
        (lambda: [rt.File(b"", name="a.txt")], "'a.txt' is empty"),
        (lambda: [rt.File("é".encode("utf-16"))], "is not UTF-8 text"),
        (lambda: [image(8_000_000)], "has 7.63 MB, over the limit of 7.5 MB for an image"),
        (lambda: [image(3_500_000)] * 7, "the 7 files have 23.4 MB, over the limit"),
    ],
)
def test_a_file_that_the_provider_cannot_take_is_refused_before_the_first_call(
    read, extra, problem
):
    with Provider("ok") as provider, pytest.raises(rt.InputError, match=problem) as refused:
        read.run({"extra": extra()}, llm_client=provider.client("anthropic"))
    assert provider.requests == [] and refused.value.trace


def test_a_server_that_is_known_to_take_no_pdfs_is_not_sent_one():
    limits = limits_at("https://api.deepseek.com")
    assert "is application/pdf" in limits.problem([PDF])
    assert limits.problem([SCAN, NOTES]) is None
    assert "only UTF-8 text" in rt.FileLimits(media_types=()).problem([SCAN])


def test_an_image_is_held_to_the_limit_of_its_own_provider():
    assert "limit of 3 MB" in limits_at("https://api.groq.com").problem([image(4_000_000)])
    assert limits_at("https://api.openai.com").problem([image(25_000_000)]) is None


def test_files_are_checked_through_records_loops_and_called_workflows(tmp_path):
    (tmp_path / "inner.thread").write_text(READ.replace("thread T", "thread Inner"))
    source = with_files(
        "for order in inputs.orders { step each { call Inner { scan = order.scan } } }",
        inputs="orders: [Order]",
        before='import "inner.thread"  type Order { scan: file? }',
    )
    program = parse_program(source, str(tmp_path / "outer.thread"))
    client = rt.ScriptedClient({"first": "", "read": names})
    with pytest.raises(rt.InputError, match="step 'read' cannot attach .*all.zip"):
        run_program(program, {"orders": [{"scan": SCAN}, {}, {"scan": ZIP}]}, client)
    assert client.requests == []
    run_program(program, {"orders": [{"scan": SCAN}, {}]}, client)
    assert [*map(names, client.requests[1::2])] == ["scan.png", ""]


def test_a_workflow_may_look_at_a_file_and_not_attach_it():
    source = with_files(
        """if inputs.scan.media_type == "application/zip" { return inputs.scan.name }
        step read { llm "m" { "Read."  attach inputs.scan } }"""
    )
    assert load_module(source).run({"scan": ZIP}, llm_client=rt.DryRunClient()).output == "all.zip"


def test_a_file_from_a_tool_is_refused_when_its_step_is_reached():
    client = rt.ScriptedClient({"first": ""})
    with pytest.raises(rt.LLMError, match="'all.zip' is application/zip"):
        load_module(CROP).run({"scan": SCAN}, llm_client=client, tools={"crop": lambda order: ZIP})
    assert len(client.requests) == 1


def test_a_tool_cannot_give_a_path_for_a_file():
    tools = {"crop": lambda order: __file__}
    with pytest.raises(rt.ToolError, match="Expected a file, got `str`"):
        load_module(CROP).run({"scan": SCAN}, llm_client=rt.ScriptedClient({}), tools=tools)


def test_a_dry_run_makes_up_the_file_of_a_tool_that_it_leaves_out():
    module = load_module(CROP.replace("-> file", "-> file writes"))
    result = module.run({"scan": SCAN}, llm_client=rt.DryRunClient(), tools={"crop": crop})
    assert result.output.name == "dry-run.txt"


class Deaf(rt.ModelClient):
    def respond(self, request):
        raise AssertionError("it was called")


@pytest.mark.parametrize("client", [Replies(), Deaf()])
def test_a_client_that_knows_nothing_of_files_is_refused(read, client):
    with pytest.raises(rt.SetupError, match="its client cannot be sent files"):
        read.run({"scan": SCAN}, llm_client=client, max_concurrency=1)


def test_a_plain_wrapper_must_hand_the_call_on(read):
    class Wrapper:
        def __init__(self, hands_on):
            self.inner, self.hands_on = rt.ScriptedClient({"first": "", "read": names}), hands_on

        def complete(self, model, prompt):
            return self.inner.complete(model, prompt) if self.hands_on else "cached"

    assert read.run({"scan": SCAN}, llm_client=Wrapper(True)).output == "scan.png"
    with pytest.raises(rt.LLMError, match="without the attached files"):
        read.run({"scan": SCAN}, llm_client=Wrapper(False))


@pytest.mark.parametrize("shape", PARTS)
def test_the_example_reads_a_receipt_from_an_image_or_a_pdf(shape):
    with Provider('{"shop": "Corner Bakery", "total": 7.75}') as provider:
        for scan in (rt.File.from_path(ROOT / "examples/receipt.png"), PDF):
            result = receipt_flow.run({"scan": scan}, llm_client=provider.client(shape))
            assert result.output == receipt_flow.Receipt("Corner Bakery", 7.75)
            assert scan.base64 in str(provider.requests[-1].prompt[0])
