"""Files and a workflow that the tests of files share."""

import runtime_support as rt
from tests.support import thread

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
SCAN = rt.File(PNG, name="scan.png")
PDF = rt.File(b"%PDF-1.4\n", name="bill.pdf")
NOTES = rt.File("\ufeffcafé".encode(), name="notes.txt")
ZIP = rt.File(b"PK\3\4\0\0", "application/zip", name="all.zip")


def with_files(steps, emit='text { "done" }', inputs="scan: file", before=""):
    return thread(steps, emit, inside=f"inputs {{ {inputs} }}", before=before)


READ = with_files(
    'step first { llm "m" { "Ready?" } }'
    'step read { llm "m" { "Read."  attach inputs.scan  attach inputs.extra } }',
    "text { steps.read.output }",
    "scan: file?, extra: [file] = []",
)

CROP = with_files(
    """step crop { tool crop { order = Order(id = "7", scan = inputs.scan) } }
    step first { llm "m" { "Ready?" } }
    step read { llm "m" { "Read."  attach inputs.scan  attach steps.crop.output } }""",
    "value { steps.crop.output }",
    before="type Order { id: string, scan: file }  tool crop(order: Order) -> file",
)


def crop(order):
    return rt.File(order.scan.data + b"cropped", name="cropped.png")


def names(request):
    """A scripted reply that says which files came."""
    return " ".join(file.name for file in request.files)
