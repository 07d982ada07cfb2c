"""The hashes in a plan. They are compared with those of saved plans, so their text is frozen."""

import hashlib

from ..syntax import nodes as n
from ..workflow_ir.v2 import TITLES, members


def part_hash(part: n.Node) -> str:
    return _hash(_text(part))


def flow_hash(block: n.Block) -> str:
    """Of statements, with each step reduced to its name."""
    return _hash(_outline(block))


def _outline(part: object) -> str:
    if isinstance(part, n.Step):
        return ascii(part.name.text)
    if isinstance(part, tuple):
        return f"[{', '.join(map(_outline, part))}]"
    if isinstance(part, n.Statement | n.Clause):
        form, found = members(part)
        return _outline((TITLES[form], *found.values()))
    return _text(part)


def _text(part: object) -> str:
    if isinstance(part, tuple):
        return f"({', '.join(map(_text, part))}{',' * (len(part) == 1)})"
    if isinstance(part, n.Name):
        return f"Name(text={part.text!a})"
    if isinstance(part, n.Node):
        form, found = members(part)
        return f"{TITLES[form]}({', '.join(f'{k}={_text(v)}' for k, v in found.items())})"
    return ascii(part)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
