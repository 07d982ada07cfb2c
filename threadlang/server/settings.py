"""The server's defaults and time limits."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8765
DEFAULT_WORKERS = 1_000
DEFAULT_MAX_PENDING = 1_000
TOKEN_VARIABLE = "THREADLANG_AUTH_TOKEN"

MIN_TOKEN_CHARS = 16
SMALL_BODY_BYTES = 64 * 1024
"""Only a submission may be larger, and it is then read off the event loop."""
MAX_KEY_CHARS = 255
DEFAULT_PAGE = 100
MAX_PAGE = 1_000
MAX_OFFSET = 2**63 - 1

DRAIN_SECONDS = 25
"""How long runs in flight have to finish after SIGTERM."""
LOCK_SECONDS = 2
"""How long a request waits for a locked store."""
BODY_SECONDS = 60
SESSION_SECONDS = 12 * 60 * 60
