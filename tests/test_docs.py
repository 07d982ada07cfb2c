"""The README and the docs are true: their snippets run and their links lead somewhere."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import runtime_support as rt
from examples import complaint_tools
from generated import complaint_flow
from tests.commands import cli, folder  # noqa: F401
from tests.pages import BLOCK, Reader, open_shell
from tests.provider import Provider
from tests.support import MYPY_CACHE, NOWHERE, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES += [ROOT / "examples/README.md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


@each_page
def test_python_blocks_run_in_order(page, tmp_path):
    runnable = []
    for mark, language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python" and not mark:
            runnable.append(code)
        elif language == "python" and mark in ("needs a service", "another library"):
            compile(code, page.name, "exec")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "page.py").write_text("\n".join(runnable), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    environment |= dict.fromkeys(["ANTHROPIC_BASE_URL", "THREADLANG_BASE_URL"], NOWHERE)
    command = [sys.executable, "page.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr.decode()


def refund_desk_model(request):
    """Reads the tutorial's emails. One misleads it, unless the labels are described."""
    email = request.prompt.splitlines()[1]
    misled = "No refund" in email and "Only asks where" not in request.prompt
    refund = misled or re.search("back|refund me", email)
    order = re.search(r"A-\d+", email)[0]
    return json.dumps({"order": order, "wants": "refund" if refund else "status"})


def from_the_checkout(tmp_path):
    """The environment of a reader who installs nothing. mypy is set up as in `mypy_errors`."""
    (tmp_path / "mypy").mkdir()
    (tmp_path / "mypy/config").write_text(
        "[mypy]\nno_site_packages = True\nfollow_imports = silent\n"
        "enable_error_code = possibly-undefined\nsqlite_cache = False\n"
    )
    return {
        "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
        "PYTHONPATH": str(ROOT),
        "MYPYPATH": str(ROOT),
        "MYPY_CACHE_DIR": str(MYPY_CACHE),
        "XDG_CONFIG_HOME": str(tmp_path),
    }


@pytest.mark.parametrize(("name", "calls"), [("tutorial.md", 17), ("coming-from.md", 0)])
def test_a_reader_sees_what_the_page_shows(name, calls, tmp_path):
    """THREADLANG_TEST_PACKAGE names a wheel, for the tutorial's first block to install."""
    package = os.environ.get("THREADLANG_TEST_PACKAGE", "") if name == "tutorial.md" else ""
    environment = {k: v for k, v in os.environ.items() if not k.endswith(("_KEY", "PYTHONPATH"))}
    environment |= {} if package else from_the_checkout(tmp_path)
    (tmp_path / "empty").mkdir()
    with Provider(refund_desk_model) as model:
        environment["ANTHROPIC_BASE_URL"] = model.anthropic_url
        environment["THREADLANG_BASE_URL"] = model.openai_url
        own = {"http://localhost:11434/v1": model.openai_url, "/path/to/checkout": package}
        with open_shell(tmp_path / "empty", environment) as shell:
            reader = Reader(shell, own)
            for mark, language, code in BLOCK.findall((ROOT / "docs" / name).read_text("utf-8")):
                if package or mark != "installs the package":
                    reader.follow(mark, language, code)
    assert len(model.requests) == calls


@each_page
def test_excerpts_are_in_their_files(page):
    for mark, _, code in BLOCK.findall(page.read_text("utf-8")):
        if found := re.fullmatch(r"from (\S+)", mark):
            whole = (ROOT / found[1]).read_text("utf-8")
            assert all(piece.strip() in whole for piece in code.split("\n...\n")), found[1]


@each_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def example(name, *arguments, cwd):
    command = [sys.executable, "-m", name, *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("triage_app", ["Charged twice"], "team: billing"),
        ("critique_app", ["A haiku", "A limerick"], "A limerick"),
        ("review_app", ["Tidy up", "notes.txt"], "Nothing serious."),
    ],
)
def test_each_example_application_runs_offline(tmp_path, name, arguments, expected):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(["git", *identity, "commit", "-qm.", "--allow-empty"], cwd=tmp_path, check=True)
    done = example(f"examples.{name}", *arguments, "--dry-run", cwd=tmp_path)
    assert expected in done.stdout, done.stderr


def test_the_invoice_application_waits_for_its_approval(tmp_path):
    command = ["examples.invoice_app", ROOT / "examples/invoice.txt", "--dry-run"]
    waiting = example(*command, cwd=tmp_path)
    assert waiting.returncode == 3, waiting.stderr
    assert example(*waiting.stdout.splitlines()[-1].split(), cwd=tmp_path).returncode == 0
    assert "book has side effects" in example(*command, cwd=tmp_path).stdout
    assert not (tmp_path / "ledger").exists()


EXAMPLES = (ROOT / "examples/README.md").read_text("utf-8")


@pytest.mark.parametrize("command", re.findall(r"`threadlang (\w+ examples/.*)` \|", EXAMPLES))
def test_each_command_to_try_runs_offline(cli, folder, command):  # noqa: F811
    shutil.copytree(ROOT / "examples", folder / "examples")
    outcome = cli(*shlex.split(command))
    assert outcome.code == (3 if "--store" in command else 0), outcome.err


def test_a_complaint_waits_for_a_large_credit_and_for_its_reply(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    credits = [
        rt.ToolCall(str(amount), "give_credit", {"customer": "ann", "amount": amount})
        for amount in (-5, 45, 10)
    ]
    client = rt.ScriptedClient({"settle": [*credits, {"subject": "Sorry", "body": "It was late."}]})
    result = complaint_flow.run(
        {"customer": "ann", "complaint": "My lamp came late."},
        llm_client=client,
        tools=complaint_tools,
        approver=lambda request: False,
        answerer=lambda question: question.default | {"subject": "Your lamp"},
    )
    assert result.output == complaint_flow.Email("Your lamp", "It was late.")
    assert (tmp_path / "credits.csv").read_text() == "ann,10.0\n"
