"""Clients that need no model: made-up, scripted and replayed replies."""
