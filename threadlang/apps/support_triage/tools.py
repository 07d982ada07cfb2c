"""The tools of the triage agent. Both are pure, so they are safe to repeat and in a dry run."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from runtime_support import ToolRegistry, default_registry, tool

_PRIORITIES = (
    (
        "P0",
        "an outage, lost data or a security incident",
        r"outage|(?:is|are|was|went|been|site|server|service|production) down"
        r"|50[0234](?:s| errors?)|(?:error|http|status) 50[0234]"
        r"|unreachable|data loss|lost (?:all )?(?:our |my )?data|breach(?:ed)?|hacked|leaked"
        r"|compromised",
    ),
    (
        "P1",
        "a customer who is blocked or wrongly charged",
        r"urgent(?:ly)?|asap|blocked|locked out|can['’]?t|cannot|unable|broken|fail(?:s|ed|ing)?"
        r"|errors?|crash(?:es|ed|ing)?|refund|(?:charged|billed) (?:me |us )?twice|overcharged",
    ),
)
_FILLER = "a an and api are can do for how i in is it me my of on or our the to we what with you"
_ARTICLES_GIVEN = 2


@tool(side_effects=False)
def classify_priority(text: str) -> str:
    """Rank a support ticket as P0, P1 or P2, given its whole text."""
    plain = " ".join(text.casefold().split())
    for priority, meaning, signs in _PRIORITIES:
        if found := re.search(rf"\b(?:{signs})\b", plain):
            return f'{priority}: {meaning} (it says "{found[0]}")'
    return "P2: a question or a minor problem"


@tool(side_effects=False)
def search_kb(query: str) -> str:
    """Find the help articles that best fit a few words about a problem."""
    wanted = _terms(query)
    ranked = sorted(_articles(), key=lambda article: -len(wanted & article[0]))
    found = [text for terms, text in ranked[:_ARTICLES_GIVEN] if wanted & terms]
    return "\n\n".join(found) or "No article matches."


def build_registry() -> ToolRegistry:
    """The built-in tools and these two."""
    registry = default_registry()
    registry.register(classify_priority)
    registry.register(search_kb)
    return registry


def _terms(text: str) -> set[str]:
    words = set(re.findall(r"\w\w+", text.casefold())).difference(_FILLER.split())
    return {word.removesuffix("s") for word in words}


@cache
def _articles() -> list[tuple[set[str], str]]:
    """The terms and the text of each article."""
    document = tomllib.loads((files(__package__) / "knowledge_base.toml").read_text("utf-8"))
    return [
        (_terms(f"{each['title']} {each['keywords']}"), "{id} {title}: {advice}".format(**each))
        for each in document["article"]
    ]
