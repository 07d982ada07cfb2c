"""The clients that call a provider over HTTP."""

PROVIDERS = {"anthropic": "AnthropicClient", "openai": "OpenAICompatClient"}
"""The class that each `--backend` stands for."""
