"""A student's features: their piecewise-linear encoding, and the parents' values that it stores."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from hinctl.data.database import places_of
from hinctl.features.compute import compute
from hinctl.features.feature import Feature
from hinctl.graph.hin import Graph

PIECES = 16
SAMPLE_ROWS = 20_000
# Of one table. Those that the most rows refer to are kept.
MAX_PARENTS = 1_000_000
# Knots closer than this share of their size, or of their usual gap, differ by rounding alone.
MIN_GAP = 1e-6


@dataclass(frozen=True)
class EncodedFeatures:
    """A feature enters as a flag that it is present, and for each piece how much of that piece lies below its value."""

    features: list[Feature] = field(default_factory=list)
    # The pieces' ends, filled up with NaN: [features, PIECES + 1].
    knots: np.ndarray = field(default_factory=lambda: np.zeros((0, PIECES + 1)))
    # The mean of each entry of the encoding, which is taken off: [features, PIECES + 1].
    centres: np.ndarray = field(default_factory=lambda: np.zeros((0, PIECES + 1), np.float32))
    # For each type of parent: its keys, and their values of `parent_features`.
    parent_keys: dict[str, pa.Array] = field(default_factory=dict)
    parent_values: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def fitted(
        cls,
        features: list[Feature],
        graph: Graph,
        learned: Mapping[Feature, np.ndarray] | None = None,
        rows: np.ndarray | None = None,
    ) -> Self:
        """`learned` has the values, for every node, of those parents' features that come from labels.

        The pieces are fitted to `rows`, by default all.
        """
        learned = learned or {}
        encoded = cls(features)
        for name, of_parent in encoded.parent_features.items():
            uses = sum(np.diff(arc.weights.indptr) for arc in graph.arcs if arc.receiver == name and not arc.is_dense)
            nodes = np.sort(np.argsort(-uses, kind="stable")[:MAX_PARENTS])
            encoded.parent_keys[name] = graph.keys[name].take(nodes).combine_chunks()
            others = [feature for feature in of_parent if feature not in learned]
            computed = iter(compute(others, graph, nodes, askers=np.full(len(nodes), -1)).T)
            columns = [learned[feature][nodes] if feature in learned else next(computed) for feature in of_parent]
            encoded.parent_values[name] = np.column_stack(columns).astype(np.float64)
        rows = np.arange(graph.target_count) if rows is None else rows
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:SAMPLE_ROWS])
        knots = [_knots(values) for values in encoded.values(graph, rows).T]
        encoded = replace(encoded, knots=np.reshape(knots, (-1, PIECES + 1)))
        positions = encoded.positions(graph, rows).T
        centres = [(column[:, None] - np.arange(-1, PIECES)).clip(0, 1).mean(axis=0) for column in positions]
        return replace(encoded, centres=np.reshape(centres, (-1, PIECES + 1)).astype(np.float32))

    @property
    def parent_features(self) -> dict[str, list[Feature]]:
        by_type = defaultdict[str, dict[Feature, None]](dict)
        features = list(self.features)
        # The list grows as it is read: a parent that is new may have one that is known.
        for feature in features:
            for cell in feature.cells:
                if cell.inner and not cell.inner.window:
                    features.append(cell.inner)
                if cell.inner:
                    by_type[cell.step.sender][cell.inner] = None
        return {name: list(features) for name, features in by_type.items()}

    @property
    def scale(self) -> float:
        """Of the encoding, so that its length does not grow with the number of features."""
        return 2 / np.sqrt(max(1, self.centres.size))

    def values(self, graph: Graph, rows: np.ndarray, as_new: bool = False) -> np.ndarray:
        """[rows, features], with the stored values of parents and not the graph's.

        Those cover a parent's every row. `as_new` leaves each row out of its own siblings, as a new one is.
        """
        columns = self.parent_features

        def stored(features: list[Feature], nodes: np.ndarray) -> np.ndarray:
            name = features[0].path.start
            places = places_of(graph.keys[name].take(pa.array(nodes, mask=nodes < 0)), self.parent_keys[name])
            values = self.parent_values[name][:, [columns[name].index(feature) for feature in features]]
            return np.vstack([values, np.full(len(features), np.nan)])[places]

        values = compute(self.features, graph, rows, stored)
        if as_new:
            places = [place for place, feature in enumerate(self.features) if feature.reads_siblings(graph.target)]
            values[:, places] = compute([self.features[place] for place in places], graph, rows)
        return values

    def positions(self, graph: Graph, rows: np.ndarray, as_new: bool = False) -> np.ndarray:
        """How many pieces lie below each value, or -1 where it is missing: [rows, features]."""
        positions = np.empty((len(rows), len(self.features)), np.float32)
        for column, (values, knots) in enumerate(zip(self.values(graph, rows, as_new).T, self.knots, strict=True)):
            knots = knots[~np.isnan(knots)]
            positions[:, column] = np.where(np.isnan(values), -1, np.interp(values, knots, np.arange(len(knots))))
        return positions


def _knots(values: np.ndarray) -> np.ndarray:
    """Quantiles, so that no outlier can flatten the rest. A common value takes one knot, and leaves the others."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) > PIECES + 1:
        shares = np.cumsum(np.minimum(counts, counts.sum() / PIECES))
        distinct = np.unique(distinct[np.searchsorted(shares, np.linspace(0, shares[-1], PIECES + 1))])
    if len(distinct) > 1:
        gaps = np.diff(distinct)
        distinct = distinct[np.append(True, gaps > MIN_GAP * np.maximum(np.median(gaps), 1e-3 * np.abs(distinct[1:])))]
    knots = distinct if len(distinct) else np.zeros(1)
    return np.pad(knots, (0, PIECES + 1 - len(knots)), constant_values=np.nan)
