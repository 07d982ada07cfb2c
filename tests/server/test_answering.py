"""Answering, resuming and cancelling in the pages."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.provider import Raw, Reply
from tests.server.harness import GATED, TOKEN, TWO_STEPS

TWO_GATES = """thread Gates { steps {
  step first { approve { "Draft?" } }
  step second { approve { "Send?" } }
} emit text { "" + steps.first.output + " " + steps.second.output } }"""

EDIT = """type Keep { days: int min 1 max 9 }
type Drop { why: string }
type Email { body: string, urgent: bool, level: "low" | "high", cc: [string], note: string?,
             after: Keep | Drop }
thread Edit { inputs { draft: Email } steps {
  step edit { ask { "Fix this draft."  default inputs.draft  returns Email } }
} emit value { steps.edit.output } }"""

FORM = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "text/html"}


def waiting_page(server, source, **inputs):
    run_id = server.reach(server.submit(source, **inputs), "waiting")["id"]
    return run_id, f"{server.url}/ui/runs/{run_id}"


def hidden_fields(server, path):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', server.get(path).text))


def test_a_double_click_or_a_stale_tab_answers_nothing_else(page, dry):
    run_id, address = waiting_page(dry, TWO_GATES)
    path = f"/ui/runs/{run_id}"
    stale = hidden_fields(dry, path)
    page.goto(address)
    page.get_by_role("button", name="Approve").dblclick()
    expect(page.locator("#waiting")).to_contain_text("Send?")
    assert page.locator(".lane .badge").all_inner_texts() == ["approved", "waiting"]

    for action, status in (("approve", 303), ("reject", 409), ("cancel", 409)):
        assert dry.post(path, urlencode(stale | {"action": action}), FORM).status == status
        assert dry.reach(run_id, "waiting")["waiting"] == {"second": "Send?"}
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("#output pre")).to_have_text("true false")
    assert page.locator(".lane.approved, .lane.rejected").count() == 2
    assert page.locator(".lane.waiting").count() == 0


def test_a_form_is_built_from_the_type_and_starts_from_the_default(page, dry):
    draft = {"body": "Hi\r\nyou", "urgent": True, "level": "low", "cc": ["a", "b"], "note": None}
    run_id, address = waiting_page(dry, EDIT, draft=draft | {"after": {"type": "Drop", "why": "x"}})
    page.set_viewport_size({"width": 360, "height": 400})
    page.goto(address)
    expect(page.get_by_label("why")).to_have_value("x")
    page.get_by_label("urgent").uncheck()
    page.get_by_label("level").select_option("high")
    page.get_by_label("Remove cc 1").click()
    expect(page.get_by_label("cc 2", exact=True)).to_have_count(0)
    page.click("text=Add an item")
    expect(page.get_by_label("cc 2", exact=True)).to_be_in_viewport()
    page.get_by_label("cc 2", exact=True).fill("<c> & é")
    page.get_by_label("Keep").check()
    page.get_by_label("days").fill("12")
    page.click("text=Send answer")
    expect(page.get_by_role("alert")).to_contain_text("days")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    assert dry.status(run_id) == "waiting"

    with page.expect_response(lambda response: response.request.resource_type == "fetch"):
        page.get_by_label("days").fill("3")  # A refresh keeps what was typed.
    page.click("text=Send answer")
    expect(page.locator("#status")).to_have_text("completed")
    changes = {"urgent": False, "level": "high", "cc": ["b", "<c> & é"]}
    assert dry.reach(run_id)["output"] == draft | changes | {"after": {"type": "Keep", "days": 3}}


def test_a_form_names_each_field_that_was_left_empty(dry):
    source = """type Keep { days: int } type Drop { fee: float }
    type Form { price: float, tip: float?, level: "low" | "high", after: Keep | Drop }
    thread T { steps { step s { ask { "?" returns Form } } } emit value { steps.s.output } }"""
    run_id, _ = waiting_page(dry, source)
    sent = hidden_fields(dry, path := f"/ui/runs/{run_id}") | {"value.after": "Keep"}
    refused = dry.post(path, urlencode(sent | {"action": "answer"}), FORM)
    assert refused.status == 400 and dry.status(run_id) == "waiting"
    assert re.findall("Not sent: (.*?)<", refused.text) == [
        "enter a number for “price”; choose a value for “level”; enter a whole number for “days”"
    ]


def test_a_reviewer_works_through_the_inbox_then_resumes_and_cancels(page, start, model):
    agent = """thread Act { steps { step act { agent "m" { tools [ calculator approve ] "Go" } } }
      emit text { steps.act.output } }"""
    model.script = [Reply(tools=[("1", "calculator", {"expression": "6 * 7"})]), "42", Raw(400)]
    server = start(*model.flags, token=TOKEN)
    acting, _ = waiting_page(server, agent)
    gated, address = waiting_page(server, GATED, x="it")
    page.goto(f"{server.url}/ui/inbox")
    page.fill("#token", TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator(".question pre")).to_have_text(["6 * 7", "Ship it?"])
    page.get_by_role("button", name="Approve").first.click()
    expect(page.locator("#inbox")).to_have_text("Inbox 1")
    assert page.url.startswith(f"{server.url}/ui/inbox") and server.reach(acting)["output"] == "42"
    metrics = server.get(f"/runs/{acting}/metrics").json["metrics"]
    assert metrics["deterministic"]["steps_completed"] == 1

    page.goto(address)
    page.click("text=Cancel run")
    expect(page.locator("#status")).to_have_text("cancelled")
    assert server.status(gated) == "cancelled" and page.locator(".lane.unanswered").count() == 1

    failed = server.reach(server.submit(TWO_STEPS, x="a"), "failed")["id"]
    model.script = [model.echo]
    page.goto(f"{server.url}/ui/runs/{failed}")
    page.click("#resume")
    expect(page.locator("#output pre")).to_have_text("<first a>|<second a>")


def test_the_page_says_how_a_run_of_the_command_line_goes_on(page, dry, cli):
    (source := dry.folder / "gated.thread").write_text(GATED)
    run = ("run", source, "--input", "x=it", "--dry-run", "--store", dry.store)
    assert cli(*run).code == 3
    run_id = dry.get("/runs?limit=1").json["runs"][0]["id"]
    page.goto(f"{dry.url}/ui/runs/{run_id}")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#waiting h2")).to_have_text("Answered, and waiting to be resumed")
    assert f"--resume {run_id}" in page.inner_text("#waiting")
    assert page.inner_text(".lane .badge") == "approved"
    expect(page.locator("[data-step=gate] .outcome")).to_have_text("answered")
    shown = cli("show", run_id, "--store", dry.store).out
    assert "waiting (to be resumed)" in shown and shown.endswith("approved: Ship it?\n")
    page.click("#resume")
    expect(page.locator("#output pre")).to_have_text("shipped")


def test_a_box_in_a_loop_says_how_many_of_its_passes_wait(dry):
    source = """thread Each { steps { parallel for n in [1, 2] { step g { approve { "Go?" } } } }
      emit text { "" } }"""
    run_id, _ = waiting_page(dry, source)
    assert ">waiting ×2<" in dry.get(f"/ui/runs/{run_id}").text
    dry.post(f"/runs/{run_id}/approve", {"site": "g[0]"})
    dry.reach(run_id, "waiting")
    assert ">1 of 2 waiting<" in dry.get(f"/ui/runs/{run_id}").text


@pytest.mark.parametrize("action", ["approve", "cancel"])
def test_a_form_from_another_site_does_nothing(dry, action):
    run_id, _ = waiting_page(dry, GATED, x="it")
    path = f"/ui/runs/{run_id}"
    form = hidden_fields(dry, path) | {"action": action}
    elsewhere = FORM | {"Origin": "https://other.example"}
    assert dry.post(path, urlencode(form), elsewhere).status == 403
    assert dry.post(path, urlencode(form | {"key": "é"}), FORM).status == 403
    assert dry.status(run_id) == "waiting"


def test_read_only_pages_give_commands_and_take_no_form(start):
    server = start("--dry-run", "--read-only-ui")
    run_id, _ = waiting_page(server, GATED, x="it")
    for path in ("/ui/inbox", f"/ui/runs/{run_id}"):
        text = server.get(path).text
        assert "<form" not in text and f"curl {server.url}/runs/{run_id}/approve" in text
    assert server.post(path, "action=cancel", FORM).status == 403
    assert server.post(f"/runs/{run_id}/approve").status == 200
