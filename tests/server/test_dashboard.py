import os

import pytest
from playwright.sync_api import expect

from tests.server.browser import CHROMIUM, chromium, eventful_run
from tests.server.harness import ECHO, GATED, TOKEN, TWO_STEPS, until

MARKUP = (
    "</pre></title>\"'><script>document.title='ran'</script>"
    "<img src=x onerror=\"document.title='ran'\"><b>{{ 7 * 7 }}&amp;</b>"
)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that must break no rule of its policy, and ask nothing of another host."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or problems.append(sent))
        yield page
        assert not problems


def test_markup_in_inputs_replies_errors_and_questions_shows_as_text(page, start, model):
    routed = """thread R { steps { step r { route "m" { inputs.x on "a" -> end } } }
      emit text { "" } }"""
    server = start(*model.flags)
    shown = {
        "#output": server.reach(server.submit(TWO_STEPS, x=MARKUP, **{MARKUP: "a name"})),
        "#waiting": server.reach(server.submit(GATED, x=MARKUP), "waiting"),
        "#error": server.reach(server.submit(routed, x=MARKUP), "failed"),
    }

    def visit(path):
        policy = page.goto(server.url + path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert page.locator("body :is(script, img, b)").count() == 0
        assert page.title().endswith("ThreadLang")

    for section, run in shown.items():
        visit(f"/ui/runs/{run['id']}")
        assert page.inner_text("#inputs pre >> nth=0") == MARKUP
        assert "<b>{{ 7 * 7 }}&amp;</b>" in page.inner_text(section)
    visit("/")
    assert all("</pre></title>" in text for text in page.locator(".result").all_inner_texts())
    visit("/?workflow=%22%3E%3Cb%3E")
    expect(page.get_by_text("No runs match")).to_be_visible()
    visit("/ui/runs/%3Cb%3Ex")
    assert "<b>x" in page.inner_text("main")


def test_lone_surrogates_and_vast_texts_are_shown(dry):
    text = "a\ud83d\x00b" + "x" * 1_000_000
    run = dry.reach(dry.submit(TWO_STEPS, x=text))
    assert run["inputs"]["x"] == text and text in run["output"]
    for path in ("/", f"/ui/runs/{run['id']}"):
        shown = dry.get(path)
        assert shown.status == 200 and r"a\ud83d\x00b" in shown.text and len(shown.text) < 400_000
    assert "more characters" in shown.text
    assert dry.get("/runs?limit=1").json["runs"][0]["output"] == run["output"]


def test_a_providers_lone_surrogate_is_no_server_error(start, model):
    model.script = ["cut \ud83d"]
    server = start(*model.flags)
    run_id = server.reach(server.submit(TWO_STEPS, x=""))["id"]
    for path in ("/", "/runs", f"/runs/{run_id}", f"/ui/runs/{run_id}"):
        assert "cut " in server.get(path).text


def test_the_timeline_shows_what_overlapped_was_rejected_and_was_resumed(page, start, model):
    server = start(*model.flags)
    address = f"{server.url}/ui/runs/{eventful_run(server, model)}"
    page.goto(address)
    *together, verdict = [bar.bounding_box() for bar in page.locator(".lane rect").all()[:4]]
    starts, ends = [b["x"] for b in together], [b["x"] + b["width"] for b in together]
    assert max(starts) < min(ends) and verdict["x"] > max(ends) - 10
    assert "not one of" in page.inner_text(".lane.rejected")
    counts = [page.locator(f".lane.{state}").count() for state in ("failed", "resumed", "tool")]
    assert counts == [1, 4, 1]
    assert "77 in, 49 out" in page.inner_text(".figures")
    assert page.locator("main[data-live], script").count() == 0

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    long = server.reach(server.submit(ECHO.replace("Echo", "Long" * 15), x="w" * 500))["id"]
    page.set_viewport_size({"width": 360, "height": 740})
    for url in (address, server.url, f"{server.url}/ui/runs/{long}"):
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_live_run_refreshes_and_keeps_what_is_open(page, start, model):
    model.hold = "second"
    server = start(*model.flags)
    run_id = server.submit(TWO_STEPS, x="a")
    until(lambda: len(model.requests) == 2)
    page.goto(f"{server.url}/ui/runs/{run_id}")
    expect(page.locator(".lane.running")).to_have_count(1)
    page.click("#event-1 summary")
    model.release.set()
    expect(page.locator("#status")).to_have_text("completed", timeout=20_000)
    assert page.inner_text("#output pre") == "<first a>|<second a>"
    expect(page.locator("#event-1 pre").last).to_be_visible()


def test_the_list_filters_and_pages(page, start):
    server = start("--dry-run")
    page.goto(server.url)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    for n in range(55):
        server.submit(ECHO, x=f"echo {n}")
    server.submit(GATED, x="it")
    server.settle()
    rows = page.locator(".runs tbody tr")
    page.reload()
    page.click(".tabs >> text=waiting")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("Ship it?")
    page.click(".tabs >> text=all")
    page.select_option("select", "Echo")
    page.click("button")
    expect(rows.first).to_contain_text("echo 54")
    page.click("text=Older")
    expect(rows).to_have_count(5)
    expect(page.get_by_text("51–55 of 55")).to_be_visible()
    rows.last.locator("a").click()
    expect(page.locator("#output pre")).to_have_text("echo 0")


def test_a_long_trace_is_paged(dry):
    source = """thread Many { steps { while true limit 400 { step a { llm "m" { "x" } } } }
      emit text { "" } }"""
    path = f"/ui/runs/{dry.reach(dry.submit(source))['id']}"
    first, last = dry.get(path).text, dry.get(f"{path}?calls=300&events=600").text
    assert first.count('class="lane ') == first.count("<details") == 300
    assert last.count('class="lane ') == 100 and "Output emitted" in last


def test_a_person_signs_in_and_the_token_is_in_no_url_or_log(page, start):
    server = start("--dry-run", token=TOKEN)
    address = f"{server.url}/ui/runs/{server.reach(server.submit(ECHO, x='secret'))['id']}"
    urls = []
    page.on("request", lambda sent: urls.append(sent.url))
    assert page.goto(address).status == 401 and "secret" not in page.content()
    page.fill("#token", "wrong")
    page.click("button")
    expect(page.get_by_role("alert")).to_be_visible()
    page.fill("#token", TOKEN)
    page.click("button")
    expect(page.locator("#output pre")).to_have_text("secret")
    assert page.url == address and page.evaluate("document.cookie") == ""
    assert TOKEN not in " ".join([*urls, server.log, page.content()])
