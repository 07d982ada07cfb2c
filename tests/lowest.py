"""Print what pip must install to test the lower bounds in pyproject.toml, one requirement a line.

`python tests/lowest.py otel` pins the dependencies and that extra. The test tools are not pinned.
"""

import re
import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
TEST_TOOLS = ("hypothesis", "mypy", "playwright", "psutil", "pytest", "trustme")


def pinned(requirement):
    name, bound = re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()
    return f"{name}=={bound}"


if __name__ == "__main__":
    required = PROJECT["dependencies"] + [each for name in sys.argv[1:] for each in EXTRAS[name]]
    tools = [each for each in EXTRAS["dev"] if each.startswith(TEST_TOOLS)]
    print(*map(pinned, required), *tools, sep="\n")
