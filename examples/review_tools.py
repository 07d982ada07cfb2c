"""The tools of review.thread, for the git checkout in the current directory."""

import subprocess
from pathlib import Path

from runtime_support import idempotency_key


def read_diff(path: str) -> str:
    command = ["git", "diff", "HEAD", "--", path]
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout


def post_comment(body: str) -> str:
    # A resumed run that repeats this call gets the same key, and so writes the same file.
    comment = Path(f"review-{idempotency_key()[:12]}.md")
    comment.write_text(body, "utf-8")
    return str(comment)
