import signal
import threading

from playwright.sync_api import expect

from tests.provider import Raw, Reply
from tests.server.browser import eventful_run
from tests.server.harness import ECHO, GATED, TOKEN, TWO_STEPS, until

MARKUP = (
    "</pre></title>\"'><script>document.title='ran'</script>"
    "<img src=x onerror=\"document.title='ran'\"><b>{{ 7 * 7 }}&amp;</b>"
)


def test_markup_in_inputs_replies_errors_and_questions_shows_as_text(page, shared):
    server, _ = shared
    routed = """thread R { steps { step r { route "m" { inputs.x on "a" -> end } } }
      emit text { "" } }"""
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
    visit("/?q=onerror")
    results = page.locator(".result").all_inner_texts()
    assert ["</pre></title>" in text for text in results] == [True] * 3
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


def test_a_providers_lone_surrogate_is_no_server_error(shared):
    server, model = shared
    model.script = ["cut \ud83d"]
    run_id = server.reach(server.submit(TWO_STEPS, x=""))["id"]
    for path in ("/", "/runs", f"/runs/{run_id}", f"/ui/runs/{run_id}"):
        assert "cut " in server.get(path).text


def test_the_timeline_shows_what_overlapped_was_rejected_and_was_resumed(page, shared):
    server, model = shared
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
    assert page.locator(".node.visited").count() == page.locator(".node").count()
    assert page.locator("#trace .site").all_inner_texts()[:3:2] == ["inspect[0]", "inspect[1]"]
    for bar, told in ((".lane.rejected .bar", "It depends."), (".lane.failed .label", "LLMError")):
        page.click(bar)
        expect(page.locator("details[open]")).to_contain_text(told)
        expect(page.locator("details[open]")).to_be_in_viewport()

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


def test_a_live_run_refreshes_and_keeps_what_is_open(page, shared):
    server, model = shared
    model.hold = "second"
    run_id = server.submit(TWO_STEPS, x="a")
    until(lambda: len(model.requests) == 2)
    page.goto(f"{server.url}/ui/runs/{run_id}")
    expect(page.locator(".lane.running")).to_have_count(1)
    page.click("#event-1 summary")
    model.release.set()
    expect(page.locator("#status")).to_have_text("completed", timeout=20_000)
    assert page.inner_text("#output pre") == "<first a>|<second a>"
    expect(page.locator("#event-1 pre").last).to_be_visible()


def test_an_open_entry_stays_in_place_while_a_parallel_loop_runs(page, shared):
    server, model = shared
    source = """thread Wide { inputs { items: [int] } steps {
      parallel for item in inputs.items limit 200 { step a { llm "m" { "pass " + item } } }
    } emit text { "" } }"""
    go = threading.Event()
    # Passes 0 to 6 are held, so their replies will come before the entry, and push it off its page.
    model.script = [lambda sent: (7 <= int(sent.prompt[5:]) < 150 or go.wait(60)) and "ok"]
    run_id = server.submit(source, items=[*range(200)])
    until(lambda: len(model.requests) == 151)
    page.goto(f"{server.url}/ui/runs/{run_id}")
    page.locator("details", has_text="a[150]").locator("summary").click()
    entry = page.locator("details[open]")
    text, top = entry.inner_text(), entry.bounding_box()["y"]
    go.set()
    expect(page.locator("#status")).to_have_text("completed", timeout=30_000)
    assert page.locator(".lane").count() == 200
    assert entry.inner_text() == text and "pass 150" in text
    assert abs(entry.bounding_box()["y"] - top) < 2


def test_a_page_follows_and_says_when_it_cannot(page, start, model):
    model.script = [Raw(400), model.echo]
    server = start(*model.flags)
    page.clock.install()
    page.goto(server.url)

    def shows(selector, text):
        until(lambda: page.clock.run_for(1000) or text in page.inner_text(selector))

    run_id = server.submit(TWO_STEPS, x="a")
    shows("main", "HTTP 400")
    page.click(".runs a")
    page.click("text=Show in the trace")
    expect(page.locator("details[open]")).to_contain_text("LLMError")

    page.locator("#error pre").select_text()
    shows("#live", "Paused")
    page.evaluate("getSelection().removeAllRanges()")
    shows("#live", "Live")
    server.process.send_signal(signal.SIGSTOP)
    shows("#live", "Disconnected")
    expect(page.locator("#live")).to_be_in_viewport()
    server.process.send_signal(signal.SIGCONT)
    server.post(f"/runs/{run_id}/resume")
    shows("#status", "completed")

    page.goto(server.url)
    server.kill()
    shows("#live", "Disconnected")


def test_a_run_shows_its_costs_models_files_caught_failures_and_replies(page, shared):
    server, model = shared
    source = """thread All { inputs { scan: file } steps {
      step read { llm "m" { "Read"  attach inputs.scan  returns int } }
      try { step risky { llm "m" { "?"  expect { one_of "a", "b" } } } } catch { }
      step sum { agent "m" { tools [ broken ]  "Add" } }
    } emit text { "" } }"""
    model.script = [
        Reply('It is:\n{"value": 3}', model="m-2027"),
        "c",
        "c",
        Reply(tools=[("1", "broken", {})]),
        "Sorry",
    ]
    run = server.reach(server.submit(source, scan={"name": "note.txt", "data": "aGVsbG8="}))
    page.goto(f"{server.url}/ui/runs/{run['id']}")
    assert page.locator("#costs td:last-child").all_inner_texts() == ["$0.018", "$0.036", "$0.036"]
    assert page.inner_text("#costs td") == "read m → m-2027"
    assert "note.txt text/plain, 5 Bytes" in page.inner_text("#files")
    assert "not one of" in page.inner_text("#caught")
    assert "broken" in page.inner_text(".lane.failed") and not page.locator(".lane.tool").count()
    page.click("[data-step=read]")
    expect(page.locator("details[open]")).to_contain_text("reply as sentIt is:")
    page.goto(f"{server.url}/?workflow=All")
    assert page.inner_text(".workflows td:last-child") == "$0.090"


def test_a_line_that_starts_in_arabic_reads_from_the_right(page, dry):
    source = "thread Mixed { inputs { x: string, y: [string] } emit text { inputs.x } }"
    line = "أول ABC آخر"
    run = dry.reach(dry.submit(source, x=f"English\n{line}", y=[line]))
    first_is_right = """(element) => {
      const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
      while (!texts.nextNode().data.includes("أول"));
      const [node, range] = [texts.currentNode, new Range()];
      const [first, last] = ["أول", "آخر"].map((word) => {
        range.setStart(node, node.data.indexOf(word));
        range.setEnd(node, node.data.indexOf(word) + 3);
        return range.getBoundingClientRect().left;
      });
      return first > last;
    }"""
    page.goto(f"{dry.url}/ui/runs/{run['id']}/")
    blocks = page.locator(".pair pre").all()
    assert [block.evaluate(first_is_right) for block in blocks] == [True] * 3
    dry.reach(dry.submit(ECHO, x=line))
    page.goto(dry.url)
    assert all(page.locator(cell).first.evaluate(first_is_right) for cell in (".input", ".result"))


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
    expect(page.locator(".figures dd").first).to_have_text("55")
    expect(rows.first).to_contain_text("echo 54")
    page.click("text=Older")
    expect(rows).to_have_count(5)
    expect(page.get_by_text("51–55 of 55")).to_be_visible()
    rows.last.locator("a").click()
    expect(page.locator("#output pre")).to_have_text("echo 0")

    page.goto(f"{server.url}/ui/")
    page.get_by_label("Search").fill("ECHO 17")
    page.keyboard.press("Enter")
    expect(rows.locator(".input")).to_have_text(["echo 17"])
    expect(page.locator(".figures dd").first).to_have_text("1")
    today = rows.locator("time").get_attribute("datetime")[:10]
    expect(rows).to_contain_text(today)
    for day, found in ((today, 1), ("2020-01-01", 0)):
        page.get_by_label("To", exact=True).fill(day)
        with page.expect_navigation():
            page.click("button")
        assert rows.count() == found


def test_a_long_trace_is_paged(dry):
    source = """thread Many { steps { while true limit 400 { step a { llm "m" { "x" } } } }
      emit text { "" } }"""
    path = f"/ui/runs/{dry.reach(dry.submit(source))['id']}"
    first, last = dry.get(path).text, dry.get(f"{path}?calls=300&events=600").text
    assert first.count('class="lane ') == first.count("<details") == 300
    assert last.count('class="lane ') == 100 and "Output emitted" in last
    assert '<details id="event-700" open>' in dry.get(f"{path}?event=700").text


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
