import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime_support.errors import LimitError
from runtime_support.limits import MAX_TEXT_CHARS
from runtime_support.regex import helper as regex_helper
from runtime_support.regex import pool as regex_pool
from runtime_support.regex.cost import is_cheap
from runtime_support.regex.match import afullmatch, fullmatch

SLOW = ("(a+)+b", "a" * 60)
WORDS = r"(\w+ ?)+"  # never matched in this process
posix = pytest.mark.skipif(os.name != "posix", reason="uses fork or signals")

patterns = st.recursive(
    st.sampled_from(["a", "b", ".", r"\w", "[^a]", r"\b", "$", "", "é", "\ud800", "x{d}"]),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("({}){}".format, inner, st.sampled_from(["*", "+?", "?", "{2,3}"])),
        st.builds("(?{}{})".format, st.sampled_from(["=", "!", ">", "i:"]), inner),
    ),
    max_leaves=5,
)


def python(code, *options):
    command = [sys.executable, *options, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(patterns, st.lists(st.sampled_from("abAé \n\ud800\udc00"), max_size=5).map("".join))
def test_every_path_agrees_with_re(pattern, text):
    expected = re.fullmatch(pattern, text) is not None
    assert fullmatch(pattern, text) is expected
    assert regex_pool.current.match(pattern, text) is expected
    assert asyncio.run(regex_pool.current.amatch(pattern, text)) is expected


def test_two_lone_surrogates_stay_two_characters():
    assert regex_pool.current.match("..", "\ud83d\ude00")
    assert not regex_pool.current.match("..", "\U0001f600")


@pytest.mark.parametrize(
    ("pattern", "length", "cheap"),
    [
        (r"\d{4}-\d\d", 2**24, True),
        (r"(?s).+", 4096, True),
        (r"yes|no", 2**24, True),
        (r".*a.*", 64, True),
        (r".*a.*", 4096, False),
        (r"(a+)+b", 32, False),
        (r"(a|aa)*b", 64, False),
        (r"(a*)\1b", 4096, False),
        (r"(?:(?=.*x).)*", 4096, False),
        (r"(?:){999999999}", 1, False),
        ("a?" * 30 + "a" * 30, 32, False),
    ],
)
def test_only_bounded_work_stays_in_process(pattern, length, cheap):
    assert is_cheap(pattern, length) is cheap


@pytest.mark.parametrize("pattern", ["(", r"(a+)+(?<=b+)"])
def test_a_bad_pattern_raises_as_in_re(pattern):
    with pytest.raises(re.error):
        fullmatch(pattern, "a" * 100)


def test_the_longest_text():
    text = "é" * MAX_TEXT_CHARS
    assert fullmatch(".+", text)
    assert not asyncio.run(afullmatch(".+x", text))


def test_slow_matches_stop_and_hold_up_no_other_thread():
    with ThreadPoolExecutor(12) as threads:
        slow = [threads.submit(fullmatch, *SLOW) for _ in range(2)]
        time.sleep(0.1)
        texts = ["some words", "no!"] * 50
        assert list(threads.map(lambda text: fullmatch(WORDS, text), texts)) == [True, False] * 50
        assert not any(future.done() for future in slow)
        for future in slow:
            with pytest.raises(LimitError, match="more than 1 s"):
                future.result()


def test_the_event_loop_goes_on_and_cancelling_leaves_no_stale_answer(caplog):
    async def main():
        await afullmatch(WORDS, "warm")
        cancelled, slow = (asyncio.create_task(afullmatch(*SLOW)) for _ in range(2))
        await asyncio.sleep(0.05)
        cancelled.cancel()
        results = await asyncio.gather(*(afullmatch(WORDS, t) for t in ["a b", "!?"] * 50))
        assert results == [True, False] * 50
        assert cancelled.cancelled() and not slow.done()
        with pytest.raises(LimitError):
            await slow

    asyncio.run(main())
    assert not caplog.records


def test_helpers_killed_while_idle_are_replaced():
    for match in (fullmatch, lambda *arguments: asyncio.run(afullmatch(*arguments))):
        assert fullmatch(WORDS, "some words")
        for helper in list(regex_pool.current._idle):
            helper.process.kill()
            helper.process.wait()
        assert match(WORDS, "some words")


@posix
def test_ctrl_c_leaves_the_pool_usable():
    interrupt = (threading.get_ident(), signal.SIGINT)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, signal.pthread_kill, interrupt).start()
            fullmatch(*SLOW)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert fullmatch(WORDS, "some words")


@posix
def test_a_forked_child_has_its_own_helpers_and_exit_is_quiet():
    done = python(
        f"""
        import os, sys
        from runtime_support.regex.match import fullmatch
        fullmatch({WORDS!r}, "warm up")
        child = os.fork()
        text = "a b c d e" if child else "!!!!!!!!!"
        assert all(fullmatch({WORDS!r}, text) is bool(child) for _ in range(300))
        sys.exit(child and os.waitpid(child, 0)[1])
        """,
        "-Xdev",
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("prelude", ["", "import signal; vars(signal).pop('setitimer', 0); "])
@pytest.mark.parametrize("match", [SLOW, ("a", "a")])
def test_a_helper_ends_by_itself_when_its_parent_is_gone(prelude, match):
    code = prelude + "from runtime_support.regex.helper import serve; serve(0.2)"
    request = regex_helper.encode_request(*match)
    done = subprocess.run(
        [sys.executable, "-c", code], input=request, capture_output=True, timeout=20
    )
    assert done.stdout == (b"" if match is SLOW else regex_helper.MATCH)


def test_a_simple_match_loads_nothing_heavy():
    done = python(r"""
        import sys
        from runtime_support.regex.match import fullmatch
        print(fullmatch(r"\d+", "12"), {"asyncio", "subprocess"} & set(sys.modules))
    """)
    assert done.stdout == "True set()\n"


@posix
@pytest.mark.parametrize("disguise", ["sys.frozen = True", "sys.executable = '/bin/false'"])
def test_a_frozen_or_embedded_interpreter_starts_no_program(disguise):
    done = python(
        f"""
        import atexit, os, subprocess, sys
        from concurrent.futures import ThreadPoolExecutor
        from runtime_support import LimitError, limits
        limits.MAX_REGEX_SECONDS = 0.2
        from runtime_support.regex.match import fullmatch
        {disguise}
        subprocess.Popen = None
        atexit.register(print, "ended")
        reader, writer = os.pipe()
        print(ThreadPoolExecutor().submit(fullmatch, {WORDS!r}, "a b c d e").result())
        os.close(writer)
        assert os.read(reader, 1) == b""  # The helper holds none of the application's files.
        try:
            fullmatch(*{SLOW!r})
        except LimitError:
            print(fullmatch({WORDS!r}, "!!!!!!!!!"))
        """
    )
    assert (done.stdout.split(), done.stderr) == (["True", "False", "ended"], "")


def test_the_helper_starts_from_a_zip_file(tmp_path):
    package = Path(regex_helper.__file__).parents[1]
    archive = shutil.make_archive(tmp_path / "app", "zip", package.parent, package.name)
    done = python(f"""
        import sys
        sys.path.insert(0, {str(archive)!r})
        from runtime_support.regex import match as regex
        print(".zip" in regex.__file__, regex.fullmatch({WORDS!r}, "a b c d e"))
        """)
    assert done.stdout == "True True\n"
