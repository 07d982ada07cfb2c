from tests.cli.workflows import BROKEN, HELLO, TWO, UNUSED_CONTEXT, importing


def test_check_reports_every_file_in_one_pass(cli, write):
    for name, text in {"a": BROKEN, "b": UNUSED_CONTEXT, "c": HELLO, "d": "thread {"}.items():
        write(f"{name}.thread", text)
    code, out, err = cli("check", ".")
    assert (code, out) == (2, "")
    assert all(f"{name}.thread:1:" in err for name in "abd") and "c.thread" not in err


def test_warnings_fail_only_when_strict(cli, write):
    write("idle.thread", UNUSED_CONTEXT)
    for command in ("check", "compile"):
        code, _, err = cli(command, "idle.thread")
        assert code == 0 and "warning" in err
        assert cli(command, "idle.thread", "--strict").code == 1


def test_a_shared_import_is_reported_once(cli, write):
    write("hello.thread", HELLO.replace("{}", '{ spare = "x" }'))
    write("a/outer.thread", importing("../hello.thread"))
    write("b/outer.thread", importing("../hello.thread"))
    assert cli("check", ".").err.count(": warning:") == 1


def test_fmt_checks_and_then_formats(cli, write):
    messy = "# Kept.\n" + " ".join(TWO.split())
    path = write("two.thread", messy)
    document = cli(path, "--emit-ir", "-").out
    code, out, _ = cli("fmt", "--check", ".")
    assert code == 1 and "+thread Two {" in out and path.read_text() == messy
    assert cli("fmt", ".").code == cli("fmt", "--check", ".").code == 0
    assert path.read_text().startswith("# Kept.\nthread Two {\n")
    assert cli(path, "--emit-ir", "-").out == document


def test_fmt_leaves_a_file_that_does_not_parse_and_goes_on(cli, write):
    bad, good = write("a.thread", "thread  {"), write("b.thread", HELLO)
    code, _, err = cli("fmt", ".")
    assert code == 2 and "a.thread:1:" in err
    assert bad.read_text() == "thread  {" and good.read_text() != HELLO
