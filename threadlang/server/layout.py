"""Where the boxes and arrows of a flowchart go: in rows from the top, as few as the arrows allow.

An arrow that skips rows takes a narrow place in each of them, so it never runs through a box.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from ..analysis.graph import Arrow, Node
from .display import line

_LONGEST_LINE = 26
_CHAR, _LINE, _PADDING = 7, 16, 8
"""Pixels, for the style sheet's fixed-width font."""
_ROW_GAP, _GAP, _LANE = 36, 14, 8


@dataclass
class Box:
    """`x` is its middle, and `y` its top."""

    lines: list[str]
    width: float
    height: float = 0
    x: float = 0
    y: float = 0
    above: list["Box"] = field(default_factory=list)


@dataclass
class Line:
    """The arrows that have the same ends. `x` and `y` are the place of their label."""

    arrows: list[Arrow]
    path: str
    label: str
    x: float
    y: float


class Layout:
    def __init__(self, nodes: Mapping[str, Node], arrows: Sequence[Arrow]) -> None:
        self.boxes = {name: _box(node.lines) for name, node in nodes.items()}
        place = {name: index for index, name in enumerate(nodes)}
        ends = [sorted((arrow.tail, arrow.head), key=place.__getitem__) for arrow in arrows]
        depth = dict.fromkeys(nodes, 0)
        for upper, lower in sorted(ends, key=lambda pair: place[pair[1]]):
            depth[lower] = max(depth[lower], depth[upper] + (upper != lower))

        rows: list[list[Box]] = [[] for _ in range(max(depth.values()) + 1)]
        for name, box in self.boxes.items():
            rows[depth[name]].append(box)
        together: dict[tuple[str, str], list[Arrow]] = {}
        for arrow in arrows:
            together.setdefault((arrow.tail, arrow.head), []).append(arrow)
        routes = []
        for (tail, head), group in together.items():
            label = line(", ".join(each.label for each in group if each.label != "next"), 18)
            upper, lower = sorted((tail, head), key=place.__getitem__)
            route = [self.boxes[upper]]
            for row in rows[depth[upper] + 1 : depth[lower]]:
                row.append(Box([], _LANE + (len(label) * _CHAR if len(route) == 1 else 0)))
                route.append(row[-1])
            route.append(self.boxes[lower])
            routes.append((group, label, route, lower == tail))
            for before, box in pairwise(route):
                box.above.append(before)

        self.width, self.height = _arrange(rows)
        self.lines = [_line(*each) for each in routes]


def _box(texts: list[str]) -> Box:
    lines = [line(text, _LONGEST_LINE) for text in texts]
    width = max(map(len, lines)) * _CHAR + 3 * _PADDING
    return Box(lines, max(width, 72), len(lines) * _LINE + 2 * _PADDING)


def _arrange(rows: list[list[Box]]) -> tuple[float, float]:
    """Put each box as near as it can be to those above it, and give the size of the whole."""

    def wanted(box: Box) -> float:
        return fmean(each.x for each in box.above) if box.above else 0

    top = _PADDING
    for row in rows:
        row.sort(key=wanted)
        free = -float("inf")
        for box in row:
            box.x = max(wanted(box), free + box.width / 2)
            free = box.x + box.width / 2 + _GAP
        shift = fmean(box.x - wanted(box) for box in row)
        height = int(max(box.height for box in row))
        for box in row:
            box.x, box.y, box.height = box.x - shift, top, height
        top += height + _ROW_GAP
    boxes = [box for row in rows for box in row]
    left = min(box.x - box.width / 2 for box in boxes) - 2 * _GAP
    for box in boxes:
        box.x = round(box.x - left)
    return max(box.x + box.width / 2 for box in boxes) + 2 * _GAP, top - _ROW_GAP + _PADDING


def _line(arrows: list[Arrow], label: str, route: list[Box], upwards: bool) -> Line:
    """One that goes upwards keeps to the right of its boxes, clear of the one that goes down."""
    points = []
    for box in route:
        x = box.x + (box.width / 2 - 10 if upwards and box.lines else 0)
        points += [(x, box.y), (x, box.y + box.height)]
    points = points[-2:0:-1] if upwards else points[1:-1]
    path = "M{:g} {:g}".format(*points[0])
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (y0 + y1) / 2
        path += f"C{x0:g} {middle:g} {x1:g} {middle:g} {x1:g} {y1:g}"
    (x0, y0), (x1, y1) = points[:2]
    if len(route) > 2:
        return Line(arrows, path, label, route[1].x, route[1].y + _LINE)
    return Line(arrows, path, label, (x0 + 7 * x1) / 8, (y0 + y1) / 2 + 5)
