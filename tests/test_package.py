"""What the package says about itself agrees with pyproject.toml."""

import json
import subprocess
import sys

import pytest

import threadlang
from tests.lowest import EXTRAS
from tests.support import ROOT

USES = {
    "lsp": ("pygls", "from threadlang.cli.lsp import lsp; lsp()"),
    "mcp": ("mcp", "import runtime_support as rt; rt.mcp_tools('x').__enter__()"),
    "otel": ("opentelemetry", "import runtime_support.telemetry"),
    "temporal": ("temporalio", "import runtime_support.temporal"),
}


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"dev"}))
def test_a_missing_extra_is_named_with_the_command_that_installs_it(extra):
    module, use = USES[extra]
    code = f"import sys; sys.modules[{module!r}] = None; {use}"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    (requirement,) = EXTRAS[extra]
    message = done.stderr.splitlines()[-1]
    assert f"threadlang[{extra}]" in message
    assert message.endswith(f'pip install "{requirement}"')


def test_the_extension_and_the_changelog_have_the_version_of_the_package():
    extension = json.loads((ROOT / "editors/vscode/package.json").read_text("utf-8"))
    assert extension["version"] == threadlang.__version__
    assert f"\n## {threadlang.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
