"""Hints on prompts whose order keeps a provider from caching their shared part."""

from collections.abc import Iterator

from runtime_support.limits import MIN_CACHED_CHARS

from ..execir import lower
from ..execir.sharing import ITEM, Prompt, PromptFinder, Term
from ..source import Diagnostic, quote
from ..syntax.nodes import Program


def cache_hints(program: Program) -> Iterator[Diagnostic]:
    for prompt in PromptFinder(lower(program)).prompts:
        if found := _misordered(prompt):
            varying, shared = found
            is_named = shared.path and shared.path[0] != ITEM
            what = quote(".".join(shared.path)) if is_named else "a later part"
            when = "on each pass" if varying.changes.loops else "in each row of a batch"
            subject, hint = "this", "put it first and what changes last"
            if varying.is_files:
                subject, hint = "the attached file", "move it to `system`, which is sent first"
            yield Diagnostic(
                "hint",
                f"{subject} changes {when} and comes before {what}, which does not, "
                "so the provider cannot cache that part",
                program.source,
                varying.pos,
                f"if that part is large, {hint}",
            )


def _misordered(prompt: Prompt) -> tuple[Term, Term] | None:
    """The first value that varies, and a shared one after it that is or may be large."""
    varying = None
    for term in prompt.terms:
        is_long = len(term.text or "") >= MIN_CACHED_CHARS
        is_shared = is_long or (term.may_be_large and term.changes.loops < prompt.loops)
        if is_shared and varying:
            return varying, term
        if term.text is None and term.changes.loops == prompt.loops:
            varying = varying or term
    return None
