from tests.extended.test_unions import ANSWER, BARE, REFUSAL, TYPES
from tests.support import thread

SOURCE = thread(
    "", "value { inputs.replies }", before=TYPES, inside="inputs { replies: [Reply] max 2 }"
)


def test_a_union_has_its_type_in_the_inputs_and_the_output(dry):
    run = dry.reach(dry.submit(SOURCE, replies=[REFUSAL, ANSWER]))
    assert run["inputs"]["replies"] == run["output"] == [REFUSAL, ANSWER]
    for replies in ([BARE], [ANSWER] * 3):
        assert dry.post("/runs", {"source": SOURCE, "inputs": {"replies": replies}}).status == 400
