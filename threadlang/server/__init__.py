"""The control plane: an HTTP API, workers and a dashboard in one process.

| File | Holds |
|---|---|
| `process.py` | `serve`: the socket, the signals and the order of starting and stopping |
| `app.py`, `guard.py`, `wire.py` | Routing and errors; who may ask; reading and writing JSON |
| `api.py`, `openapi.py` | The routes of the API, and their description |
| `plane.py` | What the routes do: submit, resume, cancel and approve |
| `catalog.py` | The workflows that the server can run |
| `workers.py`, `storage.py` | Running queued runs; using the store from an event loop |
| `dashboard.py`, `display.py` | The pages, and how values are shown on them |
"""

from .process import serve

__all__ = ["serve"]
