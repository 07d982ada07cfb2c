"""The certificates that every transport trusts."""

import os
import ssl

from ..errors import LLMError


def trusted_certificates(*urls: str | None) -> ssl.SSLContext:
    """The system's authorities, and those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.

    Loading them takes a while, so none are loaded unless one of the URLs is https.
    """
    if not any(url and url.lower().startswith("https:") for url in urls):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    file, folders = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if not (file or folders):
        import httpx2  # It finds the system's authorities where Python alone does not, as on macOS.

        return httpx2.create_ssl_context()
    context = ssl.create_default_context()  # It reads both variables, and ignores a bad one.
    if file:
        try:
            context.load_verify_locations(file)
        except OSError as error:
            why = (
                "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            )
            raise LLMError(f"cannot use SSL_CERT_FILE ({file}): {why}", shared=True) from None
    return context
