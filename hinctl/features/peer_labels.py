"""Target encoding along meta-paths: the mean training label of the rows that reach the same keys and values."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hinctl.data.examples import Examples
from hinctl.features.candidates import LONGEST_PATH
from hinctl.features.feature import Cell, Feature
from hinctl.graph.hin import Graph
from hinctl.graph.metapaths import MetaPath, Step, metapaths, steps_of
from hinctl.graph.selection import Selection

FOLDS = 10
# Of each length.
MAX_PATHS = 64
MAX_KEPT = 16
# Pairs of a row and a key along one path, by the schema's mean degrees; and keys times outputs.
MAX_PAIRS = 30_000_000
MAX_EFFECTS = 5_000_000
# In standard deviations, on training rows out of fold.
MIN_SIGNAL = 3.0

Paths = tuple[MetaPath, ...]


@dataclass(frozen=True)
class PeerLabels:
    # To one type. Several are pooled, as are the columns for a film's first and second actor.
    paths: Paths
    # For each seen node at their end: how far its rows' mean label is from that of all, [nodes, outputs]; and then the
    # number of those rows, as one more column.
    effects: np.ndarray

    def of(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        """Each column of `effects`, averaged over the nodes that a row reaches and that training rows reached."""
        return _averaged(_reached(graph, self.paths, rows), self.effects)

    def for_student(self, graph: Graph, outputs: range) -> tuple[list[Feature], dict[Feature, np.ndarray]]:
        """As a mean over the rows that a student is given, of a value that it stores for each key that those name.

        Gives a feature for each output; and the stored values of their inner ones, for each type on the path. So a new
        parent takes its value from the keys and categories that it names.
        """
        (path,) = self.paths
        level = next(level for level, step in enumerate(path.steps) if not step.leads_to_children)
        key = " ".join(step.name for step in path.steps)
        features = [Feature(MetaPath(path.end), (Cell(0, path.steps[-1], "label", key, output),)) for output in outputs]
        stored: dict[Feature, np.ndarray] = {}
        for taken in range(path.length, level, -1):
            rest = path.tail(taken)
            nodes = np.arange(graph.seen[rest.start])
            effects = _averaged(_reached(graph, (rest,), nodes), self.effects) if rest.steps else self.effects
            values = np.where(effects[:, -1:] > 0, effects, np.nan)
            stored |= {feature: values[:, output] for feature, output in zip(features, outputs, strict=True)}
            step = path.steps[taken - 1]
            is_first = taken - 1 == level
            rows = path.head(level + step.relation.is_edge_table) if is_first else MetaPath(step.receiver)
            cells = [Cell(level if is_first else 0, step, "parent", inner=feature) for feature in features]
            features = [Feature(rows, (cell,), "mean" if rows.steps else None) for cell in cells]
        return features, stored

    def as_features(self) -> list[Feature]:
        """The same paths, in the form that a model's file holds."""
        return [
            Feature(path.head(path.length - 1), (Cell(path.length - 1, path.steps[-1], "code"),)) for path in self.paths
        ]

    @classmethod
    def from_features(cls, features: list[Feature], effects: np.ndarray) -> "PeerLabels":
        return cls(tuple(feature.path.then(feature.cells[0].step) for feature in features), effects)


def fit_peer_labels(graph: Graph, paths: Paths, train: Examples, seed: int) -> tuple[PeerLabels, np.ndarray]:
    """With their values for the training rows, which come from the other folds alone."""
    groups = np.unique(train.rows if train.groups is None else train.groups, return_inverse=True)[1]
    folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLDS
    labels = train.labels.astype(np.float32)
    reached = _reached(graph, paths, train.rows)
    values = np.zeros((len(train), labels.shape[1] + 1), np.float32)
    for fold in np.unique(folds):
        is_held = folds == fold
        values[is_held] = _averaged(reached[is_held], _effects(reached[~is_held], labels[~is_held]))
    return PeerLabels(paths, _effects(reached, labels)), values


def choose_peer_labels(
    graph: Graph,
    selection: Selection,
    train: Examples,
    valid: Examples,
    seed: int,
    wanted: Callable[[MetaPath], bool] = bool,
) -> list[tuple[PeerLabels, np.ndarray]]:
    """Those of the paths that tell most."""
    if graph.isolates_rows:
        return []
    found = []
    for paths in _pooled(list(filter(wanted, _paths(graph, selection, len(train), train.labels.shape[1])))):
        peers, values = fit_peer_labels(graph, paths, train, seed)
        in_training = _correlation(values[:, :-1], train.labels)
        # Under a split by time, a key such as an hour tells much in training and nothing after it.
        held_out = _correlation(peers.of(graph, valid.rows)[:, :-1], valid.labels)
        if in_training * np.sqrt(train.labels.size) > MIN_SIGNAL and held_out > in_training / 2 - 2 / np.sqrt(
            len(valid)
        ):
            found.append((in_training, peers, values))
    found.sort(key=lambda entry: -entry[0])
    return [(peers, values) for _, peers, values in found[:MAX_KEPT]]


def _paths(graph: Graph, selection: Selection, rows: int, outputs: int) -> list[MetaPath]:
    """Down to related rows, then up to their parents, and perhaps on to a column's values."""

    def allows(path: MetaPath, step: Step) -> bool:
        if path.steps and (step == path.steps[-1].reverse or not selection.opens(path)):
            return False
        if step.to_source and not step.relation.is_edge_table:
            return not step.is_dense and not step.relation.holds_quantiles
        is_down = step.leads_to_children or step.relation.is_edge_table
        return is_down and all(past.leads_to_children for past in path.steps)

    paths = metapaths(graph.target, steps_of(graph.manifest.relations), LONGEST_PATH + 1, allows, MAX_PATHS)[1:]
    return [
        path
        for path in paths
        if not path.steps[-1].leads_to_children and selection.reads(path.steps[-1])
        if rows * graph.fan_out(path) <= MAX_PAIRS and graph.seen[path.end] * outputs <= MAX_EFFECTS
    ]


def _pooled(paths: list[MetaPath]) -> list[Paths]:
    """Each alone; and together, those that differ only in which column leads to their end."""
    alike = defaultdict[tuple[MetaPath, str], list[MetaPath]](list)
    for path in paths:
        alike[path.head(path.length - 1), path.end].append(path)
    return [*((path,) for path in paths), *(tuple(twins) for twins in alike.values() if len(twins) > 1)]


def _reached(graph: Graph, paths: Paths, rows: np.ndarray) -> sparse.csr_array:
    """Rows by seen nodes: 1 where a path leads from the one to the other."""
    by_path = []
    for path in paths:
        reached = graph.arc(path.steps[0]).weights[rows].astype(bool)
        for step in path.steps[1:]:
            reached = reached @ graph.arc(step).weights.astype(bool)
        by_path.append(reached[:, : graph.seen[path.end]])
    return sum(by_path[1:], by_path[0]).astype(np.float32)


def _effects(reached: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    counts = reached.sum(axis=0)[:, None]
    # One more row with the mean label shrinks a rare key's effect.
    return np.hstack([reached.T @ (labels - labels.sum(axis=0) / max(1, len(labels))) / (counts + 1), counts])


def _averaged(reached: sparse.csr_array, effects: np.ndarray) -> np.ndarray:
    return reached @ effects / np.maximum(reached @ (effects[:, -1:] > 0), 1)


def _correlation(values: np.ndarray, labels: np.ndarray) -> float:
    labels = labels - labels.mean(axis=0)
    values = values - values.mean(axis=0)
    return float((values * labels).sum() / max(np.linalg.norm(values) * np.linalg.norm(labels), 1e-24))
