"""The clients that call a provider over HTTP."""
