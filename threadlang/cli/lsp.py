"""`threadlang lsp`."""

from importlib.util import find_spec
from typing import Annotated

from .commands import Option, UsageError


def lsp(
    stdio: Annotated[
        bool, Option("--stdio", help="Some editors pass this. It changes nothing.")
    ] = False,
) -> None:
    """Serve an editor with the Language Server Protocol, on stdin and stdout."""
    if find_spec("pygls") is None:
        raise UsageError(
            'the language server needs the extra threadlang[lsp]: pip install "pygls>=2,<4"'
        )
    from ..lsp.server import serve

    serve()
