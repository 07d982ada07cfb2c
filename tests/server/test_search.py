import json

from tests.server.harness import ECHO


def test_the_api_and_the_command_find_the_same_runs(dry, cli):
    ids = [
        dry.submit(ECHO, x=f"{word} zebra " + "long " * 30_000) for word in ("one", "two", "six")
    ]
    day = [dry.reach(run_id) for run_id in ids][0]["created_at"][:10]
    page = dry.get(f"/runs?q=ZEBRA&since={day}&limit=3").json
    assert [run["id"] for run in page["runs"]] == ids[::-1] and page["limit"] == 3
    words = "runs", "--store", dry.store, "--search"
    assert json.loads(cli(*words, "zebra", "--json").out) == page["runs"]
    _, row = cli(*words, "zebra two").out.splitlines()
    assert row.startswith(ids[1]) and "two zebra long" in row
    assert dry.get("/runs?q=zebra&until=2020-01-01").json["runs"] == []
    assert "must be a date" in dry.get("/runs?since=today").refused(400)
    assert "must be a date" in cli(*words, "zebra", "--until", "2027-02-30").err
