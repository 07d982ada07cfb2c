"""Why an attempt failed, in words that are safe to trace and store.

A provider's error text can quote the key or the prompt. It is searched for known causes, and only
its `type`, `code` and `param` are repeated, when they look like plain identifiers. The text
itself travels apart, as `provider_message`.
"""

import json
import re
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import causes_of, describe_error, is_shared_status
from ..limits import MAX_REPLY_BYTES
from .endpoint import Endpoint

BAD_GENERATION = re.compile(r"json_validate_failed|tool_use_failed")
"""Groq's 400 for one reply that did not fit. The next may."""
MAX_TOKENS = re.compile(r"max_(completion_|output_|new_)?tokens|maxoutputtokens")
"""What servers call the limit on a reply when they refuse it."""

_SDK_EXTRAS = {"boto3": "bedrock", "botocore": "bedrock", "google": "vertex"}
_PROXY_LOGIN = "the proxy wants a user name and password; put them in its URL"
_IDENTIFIER = re.compile(r"[A-Za-z][a-z_.]{0,47}|[A-Za-z][a-z]{2,12}(?:[A-Z][a-z]{2,12}){0,3}")
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance)|credit[_ ]balance|billing_error|exceeded_current_quota"
    r"|spend_limit|specified (workspace )?api usage limits"
)
_TOO_LONG = re.compile(r"context[_ ](length|size|window|limit)|prompt is too long")
_NO_MODEL = re.compile(r"model[_ ]not[_ ](found|exist)|(unknown|invalid) model|supported.{,9}model")
_BAD_KEY = re.compile(r"api[_ ]key[_ ](is )?(not valid|invalid|expired)|(invalid|incorrect)[_ ]api")
_BAD_SETTING = re.compile(
    r"(unsupported|unknown|unrecognized)[_ ](parameter|request argument)|extra inputs are not"
)
_SHORT_LIMIT = re.compile(r"per[ _-]?(min|sec)|\b[rt]p[ms]\b|concurren", re.IGNORECASE)
_FLAGGED = re.compile(r"moderation|flagged|content[_ ](filter|policy)")
_REQUEST_ID_HEADERS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
_RETRY_DELAY = re.compile(r'"retryDelay\\?":\s*\\?"(\d+(?:\.\d+)?)s')  # Gemini's, maybe quoted
_MESSAGE_CHARS = 2000
_PASSING_TROUBLE = re.compile(
    r"overloaded|rate_limit|api_error|server_error|timeout_error|throttling|serviceUnavailable"
)


class Failure(Exception):
    """One attempt gave no usable reply. `wait` is the delay that the provider asked for.

    It is `shared` if every call would fail alike. One that is `transient` is, if it lasts. A shared
    one that is not transient is `permanent`: it lasts until somebody mends its cause.
    """

    status: int | None = None
    provider_message: str | None = None
    cut_off = False
    """Whether the reply had begun, so that the provider may bill it."""

    def __init__(
        self,
        cause: str,
        *,
        transient: bool = False,
        shared: bool = False,
        wait: float | None = None,
    ) -> None:
        super().__init__(cause)
        self.transient = transient
        self.shared = shared or transient
        self.permanent = shared and not transient
        self.wait = wait

    @property
    def rate_limited(self) -> bool:
        """Whether a rate limit turned the call down, so that it only needs to wait its turn."""
        return self.transient and self.status == 429

    @property
    def names_a_short_limit(self) -> bool:
        """Whether the provider blames a limit that soon reopens, as one by the minute does."""
        return bool(_SHORT_LIMIT.search(self.provider_message or ""))


def too_large() -> Failure:
    return Failure(f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB")


def cut_off(how: str = "") -> Failure:
    failure = Failure(f"the reply was cut off before its end{how}", transient=True)
    failure.cut_off = True
    return failure


def model_refused() -> Failure:
    return Failure("the model refused to answer (refusal)")


def filtered() -> Failure:
    return Failure("the provider's content filter withheld the reply (content_filter)")


def truncated(max_tokens: int | None) -> Failure:
    limit = f"max_tokens ({max_tokens})" if max_tokens else "the server's own token limit"
    return Failure(f"the reply was truncated at {limit}; raise max_tokens or ask for less")


def from_connection(error: BaseException, *, in_body: bool = False) -> Failure:
    """Describe an HTTP library's exception by its causes' types: its text may quote the reply."""
    chain = causes_of(error)
    for link in chain:
        if isinstance(link, ssl.SSLCertVerificationError):
            why = next(
                filter(None, (getattr(each, "verify_message", "") for each in chain)), "untrusted"
            )
            return Failure(
                f"its TLS certificate was refused ({why}); "
                "SSL_CERT_FILE names other authorities to trust",
                shared=True,
            )
        if isinstance(link, ssl.SSLError) and "VERSION" in (getattr(link, "reason", "") or ""):
            return Failure(
                "it does not speak TLS; check the base URL's scheme and port", shared=True
            )
        if isinstance(link, socket.gaierror):
            return Failure("the host name (or the proxy's) was not found", transient=True)
        if isinstance(link, ConnectionRefusedError):
            advice = "check that the server (or the proxy, if one is set) is running there"
            return Failure(f"the connection was refused; {advice}", transient=True)
    how = f" ({type(error).__name__})"
    if in_body:
        return cut_off(how)
    return Failure(f"the connection failed before a reply came{how}", transient=True)


def from_proxy(status: int) -> Failure:
    """A proxy would not open a tunnel to the provider."""
    cause = _PROXY_LOGIN if status == 407 else "the proxy would not connect to the provider"
    failure = Failure(f"HTTP {status}: {cause}", transient=status >= 500, shared=True)
    failure.status = status
    return failure


def from_sdk(error: Exception, endpoint: Endpoint) -> Failure:
    """An SDK made no request, as when it finds no credentials or lacks a package."""
    said = endpoint.without_secrets(describe_error(error))[:_MESSAGE_CHARS]
    for link in causes_of(error):
        if isinstance(link, ImportError) and (
            extra := _SDK_EXTRAS.get(str(link.name).split(".")[0])
        ):
            said = f'a package is missing: pip install "anthropic[{extra}]"'
    return Failure(f"the SDK could not make the request ({said})", shared=True)


def from_status(status: int, headers: Mapping[str, str], body: str, endpoint: Endpoint) -> Failure:
    document = None
    with suppress(ValueError, RecursionError):
        document = json.loads(body)
    cause = f"HTTP {status}{_labels(document, endpoint)}"
    complaint = body.lower()
    if advice := _advice(status, complaint, endpoint):
        cause += f": {advice}"
    transient = status in (408, 409, 429) or (status >= 500 and status not in (501, 505))
    no_credit = bool(_NO_CREDIT.search(complaint))
    if no_credit or headers.get("x-should-retry") == "false":
        transient = False
    shared = _is_shared(status, complaint)
    if status == 429 and "request too large" in complaint:  # It alone passes the limit on tokens.
        transient = shared = False
    if status == 400 and BAD_GENERATION.search(complaint):
        transient, shared = True, False
    failure = Failure(cause, transient=transient, wait=_retry_after(headers, body))
    failure.status, failure.shared = status, shared
    failure.permanent = no_credit or (status == 400 and bool(_BAD_KEY.search(complaint)))
    failure.provider_message = _message(body if document is None else document, endpoint)
    return failure


def error_in(document: Mapping[str, Any]) -> object:
    """An error sent with status 200, as happens once a stream has begun."""
    kind, response = document.get("type"), document.get("response")
    if kind == "response.failed" and isinstance(response, dict):
        return response.get("error")
    return document.get("error") or (kind == "error" and document)


def from_error(error: object, endpoint: Endpoint) -> Failure:
    document = {"error": error}
    code = error.get("code") if isinstance(error, dict) else None
    if code == "rate_limit_exceeded":
        code = 429
    if isinstance(code, int) and 400 <= code < 600:
        return from_status(code, {}, json.dumps(document), endpoint)
    labels = _labels(document, endpoint)
    transient = bool(_PASSING_TROUBLE.search(labels))
    shared = _is_shared(400, json.dumps(error).lower())
    failure = Failure(f"the provider reported an error{labels}", transient=transient, shared=shared)
    failure.provider_message = _message(document, endpoint)
    return failure


def request_id(headers: Mapping[str, str], endpoint: Endpoint) -> str | None:
    given = next(filter(None, map(headers.get, _REQUEST_ID_HEADERS)), "")
    return endpoint.without_secrets(given) if re.fullmatch(r"[\w.:=/+-]{1,128}", given) else None


def _is_shared(status: int, complaint: str) -> bool:
    if _TOO_LONG.search(complaint) or (status == 403 and _FLAGGED.search(complaint)):
        return False
    causes = (_NO_CREDIT, _NO_MODEL, _BAD_KEY, _BAD_SETTING)
    return (
        is_shared_status(status)
        or any(cause.search(complaint) for cause in causes)
        or _advice_on_request(complaint) is not None
    )


def _message(said: object, endpoint: Endpoint) -> str | None:
    """What an error's body says. Providers nest that in several ways, and proxies send text."""
    while isinstance(said, list | dict) and said:
        if isinstance(said, list):
            said = said[0]
        else:
            inner = filter(None, map(said.get, ("message", "error", "detail", "msg", "Message")))
            said = next(inner, None) or json.dumps(said, ensure_ascii=False)
    if not isinstance(said, str):
        return None
    return endpoint.without_secrets(said).strip()[:_MESSAGE_CHARS] or None


def _advice_on_request(complaint: str) -> str | None:
    """For a 400 that blames the client's settings."""
    if MAX_TOKENS.search(complaint):
        return "the model does not accept this max_tokens"
    if "v1/responses" in complaint:
        return "the model needs the Responses API; use OpenAIClient, or end the URL in /responses"
    if "does not support tools" in complaint:
        return "the model cannot call tools"
    return None


def _labels(document: object, endpoint: Endpoint) -> str:
    error = document.get("error", document) if isinstance(document, dict) else None
    if not isinstance(error, dict):
        return ""
    labels = dict.fromkeys(
        label
        for label in map(error.get, ("type", "code", "param"))
        if isinstance(label, str)
        and _IDENTIFIER.fullmatch(label)
        and not any(secret in label for secret in endpoint.secrets)
    )
    return f" ({', '.join(labels)})" if labels else ""


def _advice(status: int, complaint: str, endpoint: Endpoint) -> str | None:
    if 300 <= status < 400:
        return "redirects are not followed; give the final address as the base URL"
    if status in (401, 403) and not endpoint.secrets and endpoint.key_source.isidentifier():
        return f"no API key was sent; set {endpoint.key_source}"
    if status == 402 or _NO_CREDIT.search(complaint):
        return "the account is out of credit or quota"
    if status == 400 and _TOO_LONG.search(complaint):
        return "the prompt does not fit the model's context window"
    if status in (400, 404) and _NO_MODEL.search(complaint):
        return "the provider has no such model; `--model OLD=NEW` replaces it"
    if status == 400 and _BAD_KEY.search(complaint):
        status = 401  # as Gemini means it
    return {
        400: _advice_on_request(complaint),
        401: f"the API key was refused; check {endpoint.key_source}",
        403: "the API key may not use this model or address",
        404: "check the model's name and the base URL's path",
        407: _PROXY_LOGIN,
        413: "the request is too large for the provider",
        429: "the rate limit was reached",
    }.get(status, "the provider is failing or overloaded" if status >= 500 else None)


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            return max(0.0, float(headers.get(name, "")) * unit)
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, moment.timestamp() - time.time())
    in_body = _RETRY_DELAY.search(body)
    return float(in_body[1]) if in_body else None
