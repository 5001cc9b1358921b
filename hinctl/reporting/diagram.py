"""The schema as a picture: a box for each table, in columns by its distance from the target. Units are inches."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from hinctl.data.manifest import Manifest, Relation
from hinctl.graph.selection import Selection, atomic, distances
from hinctl.reporting.style import BLUE, FAINT, INK, MUTED, ORANGE, label

WIDTH, LINE, HEAD, ACROSS, DOWN, MARGIN = 2.3, 0.17, 0.3, 0.7, 0.22, 0.4
MAX_LINES, MAX_HEIGHT, MIN_WIDTH = 18, 8.5, 7.0
GREY = "#aab2bd"


@dataclass
class _Line:
    text: str
    # None where there is no such switch.
    has_identity: bool | None
    has_messages: bool | None
    # The box that it refers to.
    parent: str | None = None

    @property
    def is_kept(self) -> bool:
        return bool(self.has_identity or self.has_messages)


@dataclass
class _Box:
    head: _Line
    is_target: bool
    lines: list[_Line] = field(default_factory=list)
    x: float = 0
    y: float = 0

    @property
    def height(self) -> float:
        return HEAD + LINE * len(self.lines) + (0.08 if self.lines else 0)


def diagram(manifest: Manifest, selection: Selection) -> Figure:
    boxes = _boxes(manifest, selection)
    width, height = _place(boxes, manifest)
    figure = Figure((width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.axis("off")
    for box in boxes.values():
        _draw(axes, box, boxes)
    legend = (_Line("identity: a feature", True, None), _Line("relation: carries messages", None, True))
    for x, line in zip((0, 1.8, 4.1), (*legend, _Line("dropped", False, False)), strict=True):
        _draw_line(axes, line, MARGIN + x, 0.2)
    return figure


def _boxes(manifest: Manifest, selection: Selection) -> dict[str, _Box]:
    pairs = [relation for relation in manifest.relations if relation.is_edge_table]
    ends = {end for relation in pairs for end in (relation.source, relation.target)}
    predicted = manifest.target.links
    boxes = {
        node_type.name: _Box(
            _Line(f"{label(node_type.name, 22)}  ({node_type.count:,})", node_type.name in selection.nodes, None),
            node_type.name == manifest.target.table and not predicted,
        )
        for node_type in manifest.node_types
        if node_type.kind == "rows" or node_type.name in ends
    }
    for relation in manifest.relations:
        is_on = relation.name in selection.edges
        if relation.is_edge_table:
            lines = [_Line(label(end, 28), None, is_on, end) for end in (relation.source, relation.target)]
            head = _Line(f"{label(relation.name, 20)}  ({relation.count:,})", None, is_on)
            boxes[_box_name(relation)] = _Box(head, relation.name in predicted, lines)
        else:
            parent = relation.target if relation.target in boxes else None
            has_identity = None if parent else relation.target in selection.nodes
            boxes[relation.source].lines.append(_Line(_title(manifest, relation), has_identity, is_on, parent))
    for box in boxes.values():
        box.lines.sort(key=lambda line: (not line.parent, not line.is_kept))
        if len(rest := [line for line in box.lines[MAX_LINES:] if not line.parent]) > 1:
            more = f"{len(rest):,} more, {sum(line.is_kept for line in rest):,} of them kept"
            box.lines[-len(rest) :] = [_Line(more, None, None)]
    return boxes


def _box_name(relation: Relation) -> str:
    """An edge table may be named like a type of value."""
    return f"\0{relation.name}"


def _title(manifest: Manifest, relation: Relation) -> str:
    if relation.holds_numbers:
        columns = [encoder.column for encoder in manifest.encoders if encoder.relation == relation.name]
        return f"{label(columns[0], 20)} (number)" if len(columns) == 1 else f"{len(columns):,} numbers and dates"
    return label(relation.name[len(relation.source) + 1 :], 28)


def _place(boxes: dict[str, _Box], manifest: Manifest) -> tuple[float, float]:
    """A box goes near the height of its placed neighbours. A column that is too tall spills to the target's left."""
    near: dict[str, float] = dict(distances(manifest, atomic(manifest).edges))
    far = max(near.values()) + 1
    for relation in manifest.relations:
        if relation.is_edge_table:
            ends = [near.get(end, far) for end in (relation.source, relation.target)]
            near[_box_name(relation)] = -1 if relation.name in manifest.target.links else min(ends) + 0.5
    neighbours = defaultdict[str, set[str]](set)
    for name, box in boxes.items():
        for parent in filter(None, (line.parent for line in box.lines)):
            neighbours[name].add(parent)
            neighbours[parent].add(name)
    columns = defaultdict[int, list[_Box]](list)
    places = dict[str, int]()
    for step in sorted({near.get(name, far) for name in boxes}):
        names = [name for name in boxes if near.get(name, far) == step]
        anchors = {name: sorted(neighbours[name] & places.keys()) for name in names}
        for name in sorted(names, key=lambda name: fmean([boxes[anchor].y for anchor in anchors[name]] or [0])):
            sides = [places[anchor] for anchor in anchors[name]]
            right, left = (max([*sides, 0]) + 1, min([*sides, 0]) - 1) if places.keys() - set(names) else (0, 0)
            options = [right, left] if not any(sides) else [right] if max(sides) > 0 else [left]
            place = min(options, key=lambda option: _height(columns[option]) + boxes[name].height > MAX_HEIGHT)
            boxes[name].y = _height(columns[place])
            places[name] = place
            columns[place].append(boxes[name])
    filled = [columns[place] for place in sorted(columns) if columns[place]]
    tallest = max(map(_height, filled))
    for index, column in enumerate(filled):
        for box in column:
            box.x, box.y = MARGIN + index * (WIDTH + ACROSS), box.y + 0.5 + (tallest - _height(column)) / 2
    return max(MIN_WIDTH, 2 * MARGIN + len(filled) * (WIDTH + ACROSS) - ACROSS), tallest + 0.4


def _height(column: list[_Box]) -> float:
    return sum(box.height + DOWN for box in column)


def _draw(axes: Any, box: _Box, boxes: dict[str, _Box]) -> None:
    is_kept = box.is_target or any(line.is_kept for line in (box.head, *box.lines))
    border = ORANGE if box.is_target else MUTED if is_kept else FAINT
    for height, fill in ((box.height, "white"), (HEAD, "#fdf0e1" if box.is_target else "#f1f4f7")):
        shape = FancyBboxPatch((box.x, box.y), WIDTH, height, "round,pad=0,rounding_size=0.04", zorder=2)
        axes.add_patch(shape).set(facecolor=fill, edgecolor=border, linewidth=0.9)
    _draw_line(axes, box.head, box.x, box.y + HEAD / 2, colour=INK if is_kept else MUTED)
    for index, line in enumerate(box.lines):
        y = box.y + HEAD + 0.04 + LINE * (index + 0.5)
        _draw_line(axes, line, box.x, y)
        if parent := boxes.get(line.parent or ""):
            start = (box.x + WIDTH if parent.x >= box.x else box.x, y)
            end = (parent.x + WIDTH if parent.x <= box.x else parent.x, parent.y + HEAD / 2)
            # Within a column an arrow bows out to the right.
            bend = min(1, 0.6 / abs(end[1] - y)) * (1 if end[1] < y else -1) if parent.x == box.x else 0
            arrow = FancyArrowPatch(
                start, end, connectionstyle=f"arc3,rad={bend}", arrowstyle="-|>", mutation_scale=8, shrinkA=0, shrinkB=0
            )
            style = {"color": BLUE, "linewidth": 1.2} if line.has_messages else {"color": GREY, "linestyle": ":"}
            axes.add_patch(arrow).set(zorder=1, **style)


def _draw_line(axes: Any, line: _Line, x: float, y: float, colour: str | None = None) -> None:
    for offset, mark, is_on in ((0.06, "●○", line.has_identity), (0.18, "■□", line.has_messages)):
        if is_on is not None:
            axes.text(x + offset, y, mark[0 if is_on else 1], va="center", size=7.5, color=BLUE if is_on else GREY)
    axes.text(x + 0.33, y, line.text, va="center", size=8, color=colour or (INK if line.is_kept else MUTED))
