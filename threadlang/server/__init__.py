"""The control plane: an HTTP API, workers and a dashboard in one process.

| File | Holds |
|---|---|
| `process.py` | `serve`: the socket, the signals and the order of starting and stopping |
| `app.py`, `guard.py` | The application and its errors; who may ask |
| `sessions.py`, `sign_in.py` | The token and browsers' sessions; signing in and out |
| `api.py`, `schemas.py` | The routes and their handlers; the types of requests and replies |
| `routes.py`, `messages.py` | Serving a table of routes; reading requests and writing JSON |
| `openapi.py` | The OpenAPI document, derived from the table |
| `service.py` | The parts of the server that a handler is given |
| `catalog.py` | The workflows that the server can run |
| `fairness.py` | Moving a run that computes a great deal off the event loop |
| `workers.py`, `storage.py` | Running queued runs; using the store from an event loop |
| `dashboard.py`, `run_page.py` | The list of runs and the inbox; the page of one run |
| `pages.py`, `display.py` | What all pages share; how values are shown on them |
| `questions.py`, `forms.py`, `actions.py` | Open questions; their forms; what a posted form does |
| `drawing.py`, `layout.py`, `path.py` | A run's flowchart; where its boxes go; the way it took |
| `settings.py` | Defaults and time limits |
"""

from .process import serve

__all__ = ["serve"]
