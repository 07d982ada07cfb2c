from pathlib import Path

import pytest

from tests.cli.workflows import HELLO, importing
from threadlang.cli.commands import UsageError
from threadlang.cli.loading import load_workflow

SHOUT = """tool shout(text: string) -> string
thread Shout {
  steps { step loud { tool shout { text = inputs.text } } }
  emit text { steps.loud.output }
}
"""
TOOLS = """print("loading")

def shout(text):
    print("shouting")
    return text.upper()

class Kit:
    def shout(self, text):
        return shout(text)

kit = Kit()

def build():
    return {"shout": shout}
"""


@pytest.fixture(autouse=True)
def files(write):
    write("shout.thread", SHOUT)
    write("kit.py", TOOLS)
    write("lib/beside.py", TOOLS)
    write("lib/json.py", "from beside import shout\n__all__ = ['shout']")
    write("pkg/__init__.py", "")
    write("pkg/inner.py", TOOLS)
    write("pkg/kit.py", "from .inner import shout\n__all__ = ['shout']")
    write("raises.py", "import os\nos.environ['NO_SUCH_VARIABLE']\n")


@pytest.mark.parametrize(
    "reference",
    ["kit", "kit.py", "kit:kit", "kit:Kit", "kit.py:build", "pkg.kit", "pkg/kit.py", "lib/json.py"],
)
def test_tools_load_and_their_prints_stay_out_of_the_result(cli, reference):
    outcome = cli("shout.thread", "--input", "text=hi", "--tools", reference)
    assert outcome == (0, "HI\n", "loading\nshouting\n")


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("absent", "No module named 'absent'"),
        ("absent.py", "no such file"),
        ("kit:absent", "no attribute 'absent'"),
        ("raises", "raises.py, line 2"),
    ],
)
def test_tools_that_do_not_load_are_explained(cli, reference, cause):
    code, _, err = cli("shout.thread", "--input", "text=hi", "--tools", reference)
    assert code == 2 and cause in err


def test_missing_tools_name_the_flag(cli):
    code, _, err = cli("shout.thread", "--input", "text=hi")
    assert code == 1 and "shout" in err and "--tools" in err


@pytest.mark.parametrize("place", ["lib", "pkg"])
def test_a_generated_module_loads_by_path_with_its_imports(cli, write, place):
    write("hello.thread", HELLO)
    assert cli("compile", write("outer.thread", importing("hello.thread")), "-o", place).code == 0
    workflow = load_workflow(Path(place, "outer_flow.py"))
    assert workflow.run({"name": "x"}, None, None, {}).output == "Hello, x!"
    with pytest.raises(UsageError, match="not a module that"):
        load_workflow(Path("kit.py"))
