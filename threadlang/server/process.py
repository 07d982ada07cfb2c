"""Starting and stopping the server."""

import asyncio
import gc
import os
import re
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from types import FrameType, ModuleType

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

import runtime_support as rt
from runtime_support import AnyWorkflow, LLMError, Options, Prices, RunStore, SetupError
from runtime_support.limits import DEFAULT_CONCURRENCY

from ..terminal import note
from . import settings
from .app import create_app
from .catalog import Catalog
from .service import RunService
from .storage import Storage
from .workers import Workers

if sys.platform != "win32":
    import resource


def serve(
    store_path: str | os.PathLike[str],
    *,
    host: str = settings.DEFAULT_HOST,
    port: int = settings.DEFAULT_PORT,
    n_workers: int = settings.DEFAULT_WORKERS,
    llm_client: object = None,
    tools: object = None,
    auth_token: str | None = None,
    max_pending: int = settings.DEFAULT_MAX_PENDING,
    max_retained: int | None = None,
    workflows: Iterable[ModuleType | AnyWorkflow] = (),
    max_concurrency: int = DEFAULT_CONCURRENCY,
    models: Mapping[str, str] | None = None,
    upgrade: bool = False,
    prices: Prices | None = None,
    max_cost: float | None = None,
    root_path: str = "",
    read_only_ui: bool = False,
) -> None:
    """Run the API, the workers and the dashboard until SIGTERM or Ctrl-C.

    `n_workers` is the most runs in flight. `workflows` are generated modules, which a request may
    name. Without `llm_client`, a model goes to Anthropic, or to its declared provider if one of
    `workflows` declares that too. Wrong settings raise `SetupError`.
    `max_cost` holds for each run. `root_path` is the prefix under which a proxy shows the server.
    """
    if min(n_workers, max_pending, max_concurrency) < 1 or (max_retained or 0) < 0:
        raise SetupError(
            "n_workers, max_pending and max_concurrency must be at least 1, "
            "and max_retained at least 0"
        )
    token, root_path = checked_token(auth_token, host), _checked_root_path(root_path)
    modules = [each.WORKFLOW if isinstance(each, ModuleType) else each for each in workflows]
    client = rt.ProviderClients() if llm_client is None else llm_client
    if isinstance(client, rt.ProviderClients):  # A posted source must not choose hosts or keys.
        client.allow_only(provider for each in modules for provider in each.providers)
    options = Options(
        upgrade=upgrade,
        max_concurrency=max_concurrency,
        models=models,
        prices=prices,
        max_cost=max_cost,
    )
    with ExitStack() as stack:
        catalog = stack.enter_context(closing(Catalog(modules, client, tools, options)))
        listener = stack.enter_context(_listen(host, port))
        store = stack.enter_context(RunStore(store_path))
        storage = stack.enter_context(closing(Storage(store)))
        workers = Workers(storage, catalog, n_workers, max_retained)
        service = RunService(store, storage, catalog, workers, max_pending, read_only_ui)
        config = uvicorn.Config(
            create_app(service, token, root_path),
            http=_Http,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=settings.LOCK_SECONDS + 1,
        )
        _allow_many_sockets()
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        access = "token required" if token else "loopback only"
        kind = ", dry run: replies are made up" if catalog.dry else ""
        banner = (
            f"threadlang is serving {os.fspath(store_path)} on http://{address} ({access}{kind})"
        )
        if root_path and not token:
            banner += f"\nwarning: a proxy needs a token: set {settings.TOKEN_VARIABLE}"
        stack.enter_context(_short_pauses())
        rt.run_async(_Server(config, workers, banner + _warning_about(client)).serve([listener]))


def checked_token(token: str | None, host: str) -> str | None:
    if token is None:
        if not rt.is_loopback(host):
            raise SetupError(
                f"listening on {host!r} needs a token: set {settings.TOKEN_VARIABLE} "
                "or pass auth_token, or listen on 127.0.0.1"
            )
        return None
    token = token.strip()
    if len(token) < settings.MIN_TOKEN_CHARS or not (token.isascii() and token.isprintable()):
        raise SetupError(
            f"the token must have at least {settings.MIN_TOKEN_CHARS} characters, "
            "all of them printable ASCII"
        )
    return token


def _checked_root_path(given: str) -> str:
    path = given.rstrip("/")
    if not re.fullmatch(r"(/(?!\.\.?(/|$))[\w.~-]+)*", path, re.ASCII):
        raise SetupError(
            f"the root path must be like /flows, with only letters, digits and -._~ after each "
            f"slash, not {given!r}"
        )
    return path


def _warning_about(client: object) -> str:
    try:
        rt.as_model_client(client).client_of(None)
    except (LLMError, SetupError) as error:
        return f"\nwarning: workflows that call a model with no provider will be refused: {error}"
    return ""


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def _allow_many_sockets() -> None:
    """Each call in flight is a socket, and the usual soft limit is 1,024 or less."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def _short_pauses() -> Iterator[None]:
    """Shorten the event loop's waits for the GIL while a thread works on a large value."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(0.001)  # The loop waits so long after each of its system calls.
    gc.set_threshold(50_000)  # Else collecting takes most of the time of making many records.
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)


class _Http(H11Protocol):
    def send_400_response(self, msg: str) -> None:
        """What is not even HTTP gets a JSON error too."""
        body = b'{"error":"the request is not valid HTTP, or its headers are too long"}'
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n"
            b"connection: close\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
        )
        self.transport.close()


class _Server(uvicorn.Server):
    """Runs the workers for as long as it listens, and returns normally after a signal."""

    def __init__(self, config: uvicorn.Config, workers: Workers, banner: str) -> None:
        super().__init__(config)
        self._workers = workers
        self._banner = banner

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._workers.start()
        note(self._banner)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True
        self._workers.wind_down()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(super().shutdown(sockets), self._workers.drain())
