"""The program that a helper process runs: it answers matches until its input closes.

A request is two 8-byte lengths, the pattern and the text. The answer is one byte. The helper keeps
its own time limit by dying, so the limit holds even when its parent is gone.
"""

import faulthandler
import re
import signal
import sys
from collections.abc import Callable

MATCH, NO_MATCH, BAD_PATTERN = b"y", b"n", b"e"


def encode_request(pattern: str, text: str) -> bytes:
    parts = [part.encode("utf-8", "surrogatepass") for part in (pattern, text)]
    return b"".join([len(part).to_bytes(8) for part in parts] + parts)


def _watchdog() -> Callable[[float], object]:
    """A function that ends this process after so many seconds, or never if given 0."""
    if sys.platform != "win32" and hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        return lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)

    def by_thread(seconds: float) -> None:
        # Unlike a Python thread, faulthandler's needs no GIL.
        faulthandler.cancel_dump_traceback_later()
        if seconds:
            faulthandler.dump_traceback_later(seconds, exit=True)

    return by_thread


def serve(seconds: float) -> None:
    requests, answers = open(0, "rb", closefd=False), open(1, "wb", closefd=False)  # noqa: SIM115
    die_after = _watchdog()
    while header := requests.read(16):
        pattern, text = (
            requests.read(int.from_bytes(size)).decode("utf-8", "surrogatepass")
            for size in (header[:8], header[8:])
        )
        die_after(seconds)
        try:
            answer = MATCH if re.fullmatch(pattern, text) else NO_MATCH
        except re.error:
            answer = BAD_PATTERN
        die_after(0)
        del text
        answers.write(answer)
        answers.flush()
