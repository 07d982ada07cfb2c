import errno
import os
import stat
import sys
from pathlib import Path

import pytest

from tests.cli.workflows import BROKEN, HELLO, TWO, TYPED, UNUSED_CONTEXT, importing
from tests.support import mypy_errors
from threadlang.codegen.build import same_code


def modules():
    return sorted(path.as_posix() for path in Path().rglob("*.py"))


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("src/a.thread", ["src/a_flow.py"]),
        ("src/a.thread -o out/named.py", ["out/named.py"]),
        ("src/deep/a.thread -o out", ["out/a_flow.py"]),
        ("src src/a.thread", ["src/a_flow.py", "src/deep/a_flow.py"]),
        (
            "src -o out/",
            ["out/__init__.py", "out/a_flow.py", "out/deep/__init__.py", "out/deep/a_flow.py"],
        ),
    ],
)
def test_where_modules_go(cli, write, words, expected):
    for name in ("a", "deep/a", ".hidden/b", "env/c"):
        write(f"src/{name}.thread", HELLO)
    write("src/env/pyvenv.cfg", "")
    assert cli("compile", *words.split())[:2] == (0, "")
    assert modules() == expected
    assert cli("compile", *words.split(), "--check").code == 0


NOTE = """type Note { text: string }
thread Make { inputs { text: string } emit value { Note(text = inputs.text) } }
"""


def calling(path, name, callee="Make"):
    return f"""import "{path}"
thread {name} {{
  inputs {{ text: string }}
  steps {{ step inner {{ call {callee} {{ text = inputs.text }} }} }}
  emit value {{ steps.inner.output }}
}}
"""


def write_importers(write, root, shared="shared"):
    """`one` reaches `make` through `two`, which is in another folder."""
    write(f"{root}/{shared}/make.thread", NOTE)
    write(f"{root}/b/deep/two.thread", calling(f"../../{shared}/make.thread", "Two"))
    one = f'import "../{shared}/make.thread"\n' + calling("../b/deep/two.thread", "One", "Two")
    write(f"{root}/a/one.thread", one)


APPLICATION = """from {root}a import one_flow
from {root}b.deep import two_flow
{make}

one: make_flow.Note = one_flow.run({{"text": "x"}}).output
assert one == two_flow.run({{"text": "x"}}).output == make_flow.Note("x")
"""


@pytest.mark.parametrize(
    ("root", "shared", "commands", "package", "made"),
    [
        ("flows", "shared", ["flows -o out"], "out.", "out.shared"),
        ("flows", "2 for-all", ["flows -o out"], "out.", "out._2_for_all"),
        ("flows", "import", ["flows -o out"], "out.", "out.import_"),
        ("flows", "../lib", ["flows -o out"], "out.", "out"),
        ("flows", "shared", ["flows -o out", "flows/a/one.thread -o out/a"], "out.", "out.shared"),
        ("flows", "email", ["flows"], "flows.", "flows.email"),
        ("flows", "shared", ["flows/b", "flows/a/one.thread"], "flows.", "flows.shared"),
        (".", "shared", ["."], "", "shared"),
    ],
)
def test_importers_share_one_module(cli, spawn, write, root, shared, commands, package, made):
    write_importers(write, root, shared)
    assert [cli("compile", *each.split()).code for each in commands] == [0] * len(commands)
    assert [cli("compile", *each.split(), "--check").code for each in commands] == [0] * len(
        commands
    )
    assert len([*Path().rglob("*_flow.py")]) == 3 and not Path("__init__.py").exists()
    write("app.py", APPLICATION.format(root=package, make=f"from {made} import make_flow"))
    assert spawn(sys.executable, "app.py")[:3] == (0, "", "")
    if shared == "shared" and len(commands) == 1:
        assert mypy_errors(Path()) == []


@pytest.mark.parametrize("shared", ["email", "v1.0 for-all"])
def test_a_module_with_imports_in_other_folders_runs_as_a_script(cli, spawn, write, shared):
    write_importers(write, "flows", shared)
    assert cli("compile", "flows").code == 0
    assert '"text"' in spawn(sys.executable, "flows/a/one_flow.py", "--input", "text=x").out
    assert cli("verify", "flows/a/one.thread", "flows/a/one_flow.py").code == 0
    assert shared == "email" or mypy_errors(Path()) == []
    Path(f"flows/{shared}/make_flow.py").unlink()
    assert "run `threadlang compile` again" in spawn(sys.executable, "flows/a/one_flow.py").err


def test_check_wants_the_init_files(cli, write):
    write_importers(write, "flows")
    cli("compile", "flows", "-o", "out")
    Path("out/b/__init__.py").unlink()
    code, _, err = cli("compile", "flows", "-o", "out", "--check")
    assert code == 1 and f"{Path('out/b/__init__.py')} is missing" in err


@pytest.mark.parametrize("output", [[], ["-o", "out"]])
@pytest.mark.parametrize("new_name", [None, "flows/new.thread", "flows/deep/old.thread"])
def test_a_leftover_module_is_named_and_kept(cli, write, output, new_name):
    source = Path(write("flows/old.thread", HELLO))
    leftover = Path("out" if output else "flows", "old_flow.py")
    cli("compile", "flows", *output)
    write(str(leftover.with_name("own_flow.py")), "print('written by hand')\n")
    source.unlink()
    if new_name:
        write(new_name, HELLO)
        code, _, err = cli("compile", "flows", *output)
        assert code == 0 and f"{leftover} is left over" in err
    code, _, err = cli("compile", "flows", *output, "--check")
    assert code == 1 and f"{leftover} is left over" in err and "own_flow" not in err
    leftover.unlink()
    assert cli("compile", "flows", *output, "--check").code == (0 if new_name else 2)


def test_workflow_ir_compiles_under_its_files_name(cli, spawn, write):
    write("hello.thread", HELLO)
    cli(write("outer.thread", importing("hello.thread")), "--emit-ir", "ir/stored.json")
    assert cli("compile", "--from-ir", "ir").code == 0
    assert spawn(sys.executable, "ir/stored_flow.py", "--input", "name=x").out == "Hello, x!\n"


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("a.thread x/a.thread -o out", 2, "would both be compiled to"),
        ("outer.thread a.thread -o out", 2, "would both be compiled to"),
        ("outer.thread -o A_flow.py", 2, "would both be compiled to"),
        ("a.thread mine.thread", 2, "did not generate: mine_flow.py"),
        ("a.thread -o a.thread", 2, "neither a folder nor a .py file"),
        ("a.thread mine.thread -o one.py", 2, "2 workflows"),
        ("a.thread broken.thread", 2, "broken.thread:1:"),
        ("a.thread absent.thread", 2, "absent.thread"),
        ("a.thread idle.thread --strict", 1, "spare"),
        ("empty", 2, "no .thread file"),
        ("a.thread -o a.thread/out", 1, "cannot write"),
        ("a.thread --check", 1, "a_flow.py is missing"),
        ("mine.thread --check", 1, "was not generated"),
    ],
)
def test_a_refusal_writes_nothing(cli, write, words, code, cause):
    sources = {"a": TWO, "x/a": HELLO, "mine": HELLO, "broken": BROKEN, "idle": UNUSED_CONTEXT}
    for name, text in (sources | {"outer": importing("x/a.thread")}).items():
        write(f"{name}.thread", text)
    write("mine_flow.py", "print('written by hand')\n")
    write("empty/notes.txt", "")
    before = snapshot()
    outcome = cli("compile", *words.split())
    assert outcome.code == code and cause in outcome.err
    assert snapshot() == before


def test_a_full_disk_leaves_every_old_module_whole(cli, write, monkeypatch):
    names = [write(name, HELLO) for name in ("a.thread", "b.thread")]
    cli("compile", ".")
    for name in names:
        write(name, TWO)
    before, room = snapshot(), iter([True])

    def fsync(_descriptor):
        if not next(room, False):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    code, _, err = cli("compile", ".")
    assert code == 1 and "b_flow.py" in err and "No space left" in err
    assert snapshot() == before


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_permissions_links_and_unchanged_files_are_kept(cli, write):
    source, module = write("a.thread", HELLO), Path("a_flow.py")
    cli("compile", source)
    assert module.stat().st_mode == source.stat().st_mode
    real = module.rename("real.py")
    real.chmod(0o750)
    os.utime(real, (0, 0))
    module.symlink_to(real)
    assert "already current" in cli("compile", source).err and real.stat().st_mtime == 0
    cli("compile", write(source, TWO))
    assert module.is_symlink() and "One: " in real.read_text()
    assert stat.S_IMODE(real.stat().st_mode) == 0o750


@pytest.mark.parametrize("edited", ["two.thread", "two_flow.py"])
def test_check_shows_an_edit(cli, write, edited):
    cli("compile", write("two.thread", TWO))
    write(edited, Path(edited).read_text().replace("One: ", "Uno: "))
    before = snapshot()
    code, out, err = cli("compile", "two.thread", "--check")
    assert code == 1 and "two_flow.py" in err and snapshot() == before
    changes = [line for line in out.splitlines() if line.startswith(("+ ", "- "))]
    assert any("Uno: " in line for line in changes) and any("One: " in line for line in changes)


def test_a_module_that_no_longer_parses_is_stale(cli, write):
    cli("compile", write("two.thread", TWO))
    write("two_flow.py", Path("two_flow.py").read_text() + "<<<<<<< HEAD\n")
    code, out, _ = cli("compile", ".", "--check")
    assert code == 1 and "-<<<<<<< HEAD" in out
    assert cli("compile", ".").code == cli("compile", ".", "--check").code == 0


@pytest.mark.parametrize("width", [30, 320])
def test_check_passes_after_another_formatter(cli, spawn, write, width):
    write("two.thread", TWO.replace("One: ", 'It\'s \\"a\\" {long} line\\n' * 20))
    write("typed.thread", "/// An order.\n///   Indented.\n" + TYPED)
    cli("compile", ".")
    before = snapshot()
    style = 'format = {quote-style = "single", indent-style = "tab", line-ending = "cr-lf"}'
    options = ["--isolated", "--no-cache", f"--line-length={width}", "--config", style]
    assert spawn(sys.executable, "-m", "ruff", "format", *options, ".").code == 0
    assert snapshot() != before
    assert cli("compile", ".", "--check").code == 0
    write("two_flow.py", Path("two_flow.py").read_text().replace("Two: ", "Dos: "))
    assert cli("compile", ".", "--check").out.count("\n") < 15


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('"""A\n   b. """', '"A b."', True),
        ('x = "a" "b"', "x = u'ab'", True),
        ('x = f"a" "b"', 'x = "ab"', True),
        ('x = "" f"{y}" "a" f"b"', 'x = f"{y}ab"', True),
        ('x = "a  b"', 'x = "a b"', False),
        ('"""A."""', '"""B."""', False),
        ("x = 1", "x = 1.0", False),
        ("x = 1", "x = True", False),
        ("x = [[a], b]", "x = [[a, b]]", False),
        ("if a:\n b\n c", "if a:\n b\nc", False),
    ],
)
def test_what_counts_as_the_same_code(one, other, same):
    assert same_code(one, other) is same


def test_how_a_file_was_saved_and_the_locale_change_nothing(cli, spawn, write):
    clean = 'thread Zh {\n  emit llm "m" {\n    """\n    你好\n    ${inputs.x}\n    """\n  }\n}\n'
    saved = "\ufeff" + clean.replace("  ", "\t").replace("\n", "\r\n").rstrip()
    assert cli("compile", write("zh.thread", clean)).code == 0
    module = Path("zh_flow.py")
    expected = module.read_bytes()
    module.unlink()
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert spawn("threadlang", "compile", write("zh.thread", saved), env=ascii_locale).code == 0
    assert module.read_bytes() == expected and "你好".encode() in expected
