"""The providers that a source may name, and that speak OpenAI's chat completions."""

from typing import NamedTuple
from urllib.parse import urlsplit

from ..contracts.files import IMAGES
from ..core.attachments import FileLimits


class ChatProvider(NamedTuple):
    url: str
    file_limits: FileLimits
    telemetry_name: str | None
    """Its name in OpenTelemetry's conventions, if it has one."""
    needs_key: bool = True


_ONLY_IMAGES = FileLimits(media_types=IMAGES)

CHAT_PROVIDERS = {
    "deepseek": ChatProvider("https://api.deepseek.com/v1", _ONLY_IMAGES, "deepseek"),
    "gemini": ChatProvider(
        "https://generativelanguage.googleapis.com/v1beta/openai", _ONLY_IMAGES, "gcp.gemini"
    ),
    "groq": ChatProvider(
        "https://api.groq.com/openai/v1", FileLimits(IMAGES, image_bytes=3 * 2**20), "groq"
    ),
    "mistral": ChatProvider("https://api.mistral.ai/v1", _ONLY_IMAGES, "mistral_ai"),
    "ollama": ChatProvider("http://localhost:11434/v1", _ONLY_IMAGES, None, needs_key=False),
    "openrouter": ChatProvider("https://openrouter.ai/api/v1", FileLimits(), None),
}


def provider_at(address: str) -> ChatProvider | None:
    """A service is known by its host. A server that people run themselves is known by its port."""
    given = urlsplit(address)
    for provider in CHAT_PROVIDERS.values():
        usual = urlsplit(provider.url)
        if given.port == usual.port if usual.port else given.hostname == usual.hostname:
            return provider
    return None


def limits_at(origin: str) -> FileLimits:
    """What a server with OpenAI's formats takes. One that is not known takes what OpenAI does."""
    return provider.file_limits if (provider := provider_at(origin)) else FileLimits()
