"""Features' values, from a graph's raw cells. runtime/aggregates.py computes a student's in ONNX."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow.compute as pc

from hinctl.features.events import Events
from hinctl.features.feature import Cell, Feature
from hinctl.graph.hin import Graph
from hinctl.graph.metapaths import MetaPath, Step

# Gives some features of some nodes of one type, which may be -1: [nodes, features].
ParentValues = Callable[[list[Feature], np.ndarray], np.ndarray]
# In memory at once.
MAX_EVENTS = 4_000_000
OPERATIONS = {"-": np.subtract, "*": np.multiply, "/": np.divide}


def compute(
    features: Sequence[Feature],
    graph: Graph,
    nodes: np.ndarray,
    stored: ParentValues | None = None,
    askers: np.ndarray | None = None,
) -> np.ndarray:
    """[nodes, features], NaN where there is no value. All of a node's are NaN if it is -1.

    Parents' features are looked up in `stored`, if given. For a parent, `askers` has the target row that each of
    `nodes` is read for, or -1. That row is left out of its aggregates, as are all new target rows.
    """
    values = np.full((len(nodes), len(features)), np.nan, order="F")
    places = np.flatnonzero(nodes >= 0)
    nodes = nodes[places]
    askers = None if askers is None else askers[places]
    by_path = defaultdict[MetaPath, dict[int, Feature]](dict)
    for column, feature in enumerate(features):
        if feature.window:
            values[places, column] = _over_window(feature, graph, nodes)
        else:
            by_path[feature.path][column] = feature
    for path, of_path in by_path.items():
        # A parent's events are shared by its rows, and so are at most those of its table.
        expected = 0 if askers is not None else len(nodes) * graph.fan_out(path)
        for part in np.array_split(np.arange(len(nodes)), 1 + int(expected // MAX_EVENTS)):
            asking = None if askers is None else askers[part]
            computed = _along(path, list(of_path.values()), graph, nodes[part], stored, asking)
            for column, of_feature in zip(of_path, computed, strict=True):
                values[places[part], column] = of_feature
    values[np.isinf(values)] = np.nan
    return values


def _along(
    path: MetaPath,
    features: list[Feature],
    graph: Graph,
    nodes: np.ndarray,
    stored: ParentValues | None,
    askers: np.ndarray | None,
) -> Iterator[np.ndarray]:
    distinct, owners = np.unique(nodes, return_inverse=True) if path.steps else (nodes, np.arange(len(nodes)))
    events = Events(graph, path, distinct, of_parents=askers is not None)
    left_out = np.full(len(nodes), -1)
    if askers is not None and path.steps and path.end == graph.target:
        left_out = events.find(owners, askers)
    reader = _CellReader(graph, path, events, features, stored, askers)
    for feature in features:
        with np.errstate(all="ignore"):
            term = reader.term(feature.cells, feature.operator)
            values = events.aggregate(feature.aggregate, term, owners, left_out) if feature.aggregate else term
        yield values


def _over_window(feature: Feature, graph: Graph, nodes: np.ndarray) -> np.ndarray:
    assert feature.window and feature.aggregate
    numbers = graph.database.cells[feature.window.date.step.name]
    dates = numbers[:, feature.window.date.index]
    to_parents = graph.arc(feature.path.steps[0]).weights
    parents = np.unique(to_parents[nodes].indices)
    events = Events(graph, feature.path.tail(1), parents).latest(nodes, dates, feature.window.rows)
    values = numbers[events.nodes[-1], feature.cells[0].index]
    return events.aggregate(feature.aggregate, values, np.arange(len(nodes)), np.full(len(nodes), -1))


class _CellReader:
    """Gives a value for each event."""

    def __init__(
        self,
        graph: Graph,
        path: MetaPath,
        events: Events,
        features: list[Feature],
        stored: ParentValues | None,
        askers: np.ndarray | None,
    ) -> None:
        self.graph = graph
        self.path = path
        self.events = events
        self.stored = stored
        self.askers = events.nodes[0] if askers is None else askers
        self.cells = list(dict.fromkeys(cell for feature in features for cell in feature.cells))
        self._held = cache(lambda level, step: graph.arc(step).weights[events.nodes[level]].tocsc())
        self._parents = cache(self._parent_values)

    def term(self, cells: tuple[Cell, ...], operator: str | None) -> np.ndarray:
        if not cells:
            return np.zeros(len(self.events))
        values = [self._read(cell) for cell in cells]
        return OPERATIONS[operator](*values) if operator else values[0]

    def _read(self, cell: Cell) -> np.ndarray:
        if cell.kind == "number":
            return self.graph.database.cells[cell.step.name][self.events.nodes[cell.level], cell.index].astype(float)
        if cell.kind == "size":
            return np.diff(self.graph.arc(cell.step).weights.indptr)[self.events.nodes[cell.level]].astype(float)
        if cell.kind == "weight":
            return self.events.weights
        if cell.kind == "parent":
            columns, places = self._parents(cell.level, cell.step)
            return columns[cell][places]
        if cell.kind == "code":
            nodes = self._reached(cell.level, cell.step)
            return np.where(nodes >= 0, nodes, np.nan)
        node = pc.index(self.graph.keys[cell.step.sender], cell.key).as_py()
        if self._is_on_path(cell.level, cell.step):
            return (self._reached(cell.level, cell.step) == node).astype(float)
        indicators = np.zeros(len(self.events))
        held = self._held(cell.level, cell.step)
        if node >= 0:
            indicators[held.indices[held.indptr[node] : held.indptr[node + 1]]] = 1
        return indicators

    def _is_on_path(self, level: int, step: Step) -> bool:
        """True of an edge table, whose row is read at its far end."""
        return self.path.steps[level : level + 1] == (step,)

    def _reached(self, level: int, step: Step) -> np.ndarray:
        """Each event's one node along a step, or -1."""
        if self._is_on_path(level, step):
            return self.events.nodes[level + 1]
        edges = self.graph.arc(step).weights
        starts = edges.indptr[self.events.nodes[level]]
        has_edge = edges.indptr[self.events.nodes[level] + 1] > starts
        nodes = np.full(len(starts), -1)
        nodes[has_edge] = edges.indices[starts[has_edge]]
        return nodes

    def _parent_values(self, level: int, step: Step) -> tuple[dict[Cell, np.ndarray], np.ndarray]:
        """Each cell's values for some parents, and each event's place among those."""
        cells = [cell for cell in self.cells if cell.inner and (cell.level, cell.step) == (level, step)]
        features = [cell.inner for cell in cells if cell.inner]
        parents = self._reached(level, step)
        if self.stored or self.path.steps:
            parents, places = np.unique(parents, return_inverse=True)
            values = self.stored(features, parents) if self.stored else compute(features, self.graph, parents)
        else:
            places = np.arange(len(parents))
            values = compute(features, self.graph, parents, askers=self.askers)
        return dict(zip(cells, values.T, strict=True)), places
