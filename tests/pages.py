"""Reads the code blocks of a page, and follows a page as its reader would.

A comment on the line before a block says what to do with it: `save as FILE`, `add to FILE`, or
`edit FILE` for a diff. In a `console` block each `$` line is run in one shell, and must print the
lines under it, where `...` stands for anything. It must exit 0, or as `exits N` says.
"""

import doctest
import re
import subprocess
from pathlib import Path

BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUN_ID = re.compile(r"(?<=^run_id: )\w+", re.MULTILINE)
DONE = "-- the command has ended --"


def open_shell(folder, environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(["bash"], cwd=folder, env=environment, encoding="utf-8", **pipes)


class Reader:
    """`own` maps text on the page, such as an address, to what this reader has in its place."""

    def __init__(self, shell, own):
        self.shell = shell
        self.own = dict(own)

    def follow(self, mark, language, code):
        action, _, name = mark.rpartition(" ")
        if action in ("save as", "add to", "edit"):
            self.change(Path(self.type("pwd")[0].strip(), name), action, code)
        elif language == "console":
            for command, shown in COMMAND.findall(code):
                self.check(command, shown, int(name) if action == "exits" else 0)

    def change(self, path, action, code):
        if action == "add to":
            code = f"{path.read_text('utf-8')}\n\n{code}"
        elif action == "edit":
            lines, whole = code.splitlines(keepends=True), path.read_text("utf-8")
            old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
            assert whole.count(old) == 1, old
            code = whole.replace(old, new)
        path.write_text(code, "utf-8")

    def check(self, command, shown, expected_code):
        printed, code = self.type(self.as_own(command))
        self.own |= zip(RUN_ID.findall(shown), RUN_ID.findall(printed), strict=False)
        same = doctest.OutputChecker().check_output(self.as_own(shown), printed, doctest.ELLIPSIS)
        assert same and code == expected_code, f"$ {command}\n{printed}(exit code {code})"

    def as_own(self, text):
        for shown, own in self.own.items():
            text = text.replace(shown, own)
        return text

    def type(self, command):
        print(f"{{ {command}; }} </dev/null; echo {DONE}$?", file=self.shell.stdin, flush=True)
        printed = ""
        for line in self.shell.stdout:
            before, done, code = line.partition(DONE)
            printed += before
            if done:
                return printed, int(code)
        raise AssertionError(f"the shell ended at `{command}`:\n{printed}")
