"""Where a provider is, and the rules for sending a key there."""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

from ..errors import LLMError
from .extras import checked_body, checked_headers, secret_headers

_HIDDEN = "[hidden]"
_SHORTEST_TELLING_PART = 8


class Endpoint:
    """A checked base URL, and what goes with every request. Only `name` may appear in a message."""

    def __init__(
        self,
        base_url: str,
        key: str,
        key_variable: str,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        self.headers, self.extra_body = checked_headers(headers), checked_body(extra_body)
        origin, key = origin_of(base_url), key.strip()
        if not (key.isascii() and key.isprintable()):
            raise LLMError(
                f"the API key has a line break or a character outside ASCII; check {key_variable}"
            )
        secret = secret_headers(self.headers)
        self.secrets = tuple(filter(None, (key, *secret.values())))
        self.key_source = key_variable if key or not secret else f"the header {min(secret)}"
        """Where to look when the key is refused."""
        url = urlsplit(origin)
        if self.secrets and url.scheme == "http" and not is_loopback(url.hostname or ""):
            raise LLMError(
                f"refusing to send an API key over plain HTTP to {origin}; use https, "
                f"or unset {self.key_source} if the server needs no key"
            )
        self.name, self.base_url = origin, base_url.strip()
        self.key = key
        self.billing_host = url.netloc if url.scheme == "https" else None
        """Whose price list applies. A server without TLS is nobody's public API."""

    def url(self, path: str) -> str:
        parts = urlsplit(self.base_url)
        full_path = parts.path.rstrip("/").removesuffix(path) + path
        return urlunsplit(parts._replace(path=full_path, fragment=""))

    def without_secrets(self, text: str) -> str:
        """A provider's text with no word that is a secret, or shows its start or its end."""
        secrets, url = self.secrets, urlsplit(self.base_url)
        in_url = [*url.path.split("/"), *(pair.split("=", 1)[-1] for pair in url.query.split("&"))]
        for secret in (*secrets, *self.headers.values(), *in_url, *map(unquote, in_url)):
            if len(secret) >= _SHORTEST_TELLING_PART:
                text = text.replace(secret, _HIDDEN)
        ends = [
            end
            for secret in secrets
            if len(secret) > _SHORTEST_TELLING_PART
            for end in (secret[:_SHORTEST_TELLING_PART], secret[-_SHORTEST_TELLING_PART:])
        ]

        def shown(word: str) -> str:
            masked = "***" in word and word.strip("*")
            tells = masked or word in secrets or any(end in word for end in ends)
            return _HIDDEN if tells else word

        return re.sub(r"[\w*-]+", lambda word: shown(word[0]), text)

    def proxy(self) -> str | None:
        """The proxy that the environment names. A key in plain HTTP never goes through one."""
        from urllib.request import getproxies, proxy_bypass

        parts = urlsplit(self.base_url)
        proxy = getproxies().get(parts.scheme)
        if not proxy or (self.secrets and parts.scheme == "http") or proxy_bypass(parts.netloc):
            return None
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        if not proxy.startswith(("http://", "https://")):
            raise LLMError(f"{parts.scheme}_proxy must name an http:// or https:// proxy")
        return proxy


def origin_of(base_url: str) -> str:
    """The scheme, host and port. The rest of a URL may be secret, so no error repeats it."""
    try:
        parts = urlsplit(base_url.strip())
        host, port = parts.hostname, parts.port
        if parts.scheme not in ("http", "https") or not host or " " in host:
            raise ValueError
    except ValueError:
        raise LLMError(
            "the base URL must be http:// or https:// and a host, as in http://localhost:11434/v1"
        ) from None
    if parts.username is not None:
        raise LLMError("the base URL must not hold a user name or password; pass an API key")
    netloc = parts.netloc.lower()
    if (parts.scheme, port) in (("http", 80), ("https", 443)):
        netloc = netloc.rpartition(":")[0]
    return f"{parts.scheme}://{netloc}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
