"""Support triage: rank a ticket, find the article that answers it, and draft the reply."""

from .tools import build_registry, classify_priority, search_kb

__all__ = ["build_registry", "classify_priority", "search_kb"]
