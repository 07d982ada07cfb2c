"""The README and the docs are true: their snippets run and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^(<!-- [^\n]* -->\n)?```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


@each_page
def test_python_blocks_run_in_order(page, tmp_path):
    runnable = []
    for mark, language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python" and not mark:
            runnable.append(code)
        elif language == "python" and "needs a service" in mark:
            compile(code, page.name, "exec")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "page.py").write_text("\n".join(runnable), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    environment |= dict.fromkeys(
        ["ANTHROPIC_BASE_URL", "THREADLANG_BASE_URL"], "http://127.0.0.1:9"
    )
    command = [sys.executable, "page.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr.decode()


@each_page
def test_excerpts_are_in_their_files(page):
    for mark, _, code in BLOCK.findall(page.read_text("utf-8")):
        if found := re.fullmatch(r"<!-- from (\S+) -->\n", mark):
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
