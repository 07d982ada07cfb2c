"""The language server. `server.py` takes the messages, and each feature is a plain function."""
