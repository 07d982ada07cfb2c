"""The tools of the triage agent. Both are pure, so they are safe to repeat and in a dry run."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from runtime_support import ToolRegistry, default_registry, tool

_SYSTEM = (
    r"(?:api|app|application|backend|checkout|cluster|console|dashboard|database|db|endpoint"
    r"|everything|log-?in|page|platform|portal|prod|production|server|service|site|system"
    r"|web ?site|webhook|(?:we|you|it)(?! down)|(?:are|is) (?:we|you|it))s?"
)
_IS = (
    r"(?:['’]s|['’]re)?(?: (?:is|are|was|were|went|goes|going|gone|keeps|has|have|been|got|seems?"
    r"|appears?|to be|still|now|all|completely|totally|just))*"
)
_SECRET = r"(?:keys?|tokens?|passwords?|credentials?|secrets?|accounts?|data)"
_PRIORITIES = (
    (
        "P0",
        "an outage, lost data or a security incident",
        rf"outage|unreachable|{_SYSTEM}{_IS} (?:down(?! to\b)|offline|unavailable|not responding)"
        r"|50[0234](?:s| errors?)|(?:error|http|status|returns?|returning) 50[0234]"
        rf"|data loss|lost (?:all )?(?:of )?(?:our |my )?data|data{_IS} (?:gone|lost|deleted|wiped)"
        r"|breach(?:ed)?|hacked|leaked|compromised|unauthori[sz]ed access"
        rf"|(?:stole|stolen|exposed|hijacked) (?:\w+ ){{0,3}}{_SECRET}"
        rf"|{_SECRET}{_IS} (?:stolen|exposed|hijacked)",
    ),
    (
        "P1",
        "a customer who is blocked or wrongly charged",
        r"urgent(?:ly)?|asap|blocked|locked out|(?:can['’]?t|cannot)(?! wait| thank)|unable|broken"
        r"|(?:not|doesn['’]t|isn['’]t|won['’]t|stopped) (?:work|load)(?:ing)?"
        r"|fail(?:s|ed|ing)?|errors?|crash(?:es|ed|ing)?|refund(?! polic)"
        r"|(?:charged|billed) (?:me |us )?twice|double[- ]charged|overcharged",
    ),
)
_DENIED = r"(?<!\bno )(?<!\bnot )(?<!\bnot an )(?<!\bnot a )(?<!\bnever )"
_DENIED += r"(?<!\bnothing )(?<!\bnothing is )"
_FILLER = "a an and api are can do for how i in is it me my of on or our the to we what with you"
_ARTICLES_GIVEN = 2


@tool(side_effects=False)
def classify_priority(text: str) -> str:
    """Rank a support ticket as P0, P1 or P2, given its whole text."""
    plain = " ".join(text.casefold().split())
    for priority, meaning, signs in _PRIORITIES:
        if found := re.search(rf"\b{_DENIED}(?:{signs})\b", plain):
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
