"""The clients that call a provider over HTTP."""

PROVIDERS = {"anthropic": "AnthropicClient", "openai": "openai_backend"}
"""What makes the client of each `--backend`."""
