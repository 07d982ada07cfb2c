from tests.conversations.test_history import ASK, looked_up, through_json


def test_messages_go_out_and_come_back_as_json(dry):
    past = through_json(looked_up("a"))
    first = dry.reach(dry.submit(ASK, past=past))["output"]
    second = dry.reach(dry.submit(ASK, past=first))["output"]
    assert (first[:4], second[:6], len(second)) == (past, first, 8)
    refused = dry.post("/runs", {"source": ASK, "inputs": {"past": [{"role": "user"}]}})
    assert refused.status == 400
