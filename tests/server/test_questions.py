"""Answering an `ask` over HTTP."""

SCORE = """type Score { n: int min 1 max 5 }
thread Rate { steps { step rate { ask { "How good?" returns Score } } }
emit value { steps.rate.output.n } }"""


def test_a_wrong_value_is_refused_and_a_right_one_resumes_the_run(start):
    server = start("--dry-run")
    run_id = server.reach(server.submit(SCORE), "waiting")["id"]
    (asked,) = server.get(f"/runs/{run_id}/questions").json["questions"]
    assert (asked["site"], asked["schema"]["required"]) == ("rate", ["n"])
    path = f"/runs/{run_id}/answer"
    assert "$.n" in server.post(path, {"site": "rate", "value": {"n": 6}}).refused(400)
    assert "value" in server.post(path, {"site": "rate"}).refused(400)
    assert "`bool`" in server.post(f"/runs/{run_id}/approve").refused(400)
    server.post(path, {"site": "other", "value": {"n": 5}}).refused(409)
    assert server.status(run_id) == "waiting"
    assert server.post(path, {"site": "rate", "value": {"n": 5}}).json["value"] == {"n": 5}
    assert server.reach(run_id)["output"] == 5
    assert "already" in server.post(path, {"site": "rate", "value": {"n": 4}}).refused(409)
