"""LightGBM on a row's columns, its parents', aggregates along meta-paths, and its peers' labels."""

from copy import copy

import numpy as np
import torch
from pydantic import Field

from hinctl.data.examples import Examples
from hinctl.errors import InputError
from hinctl.features.choice import choose_features
from hinctl.features.compute import compute
from hinctl.features.feature import Feature, as_array, from_array
from hinctl.features.peer_labels import PeerLabels, choose_peer_labels, fit_peer_labels
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.models.boosters import Boosters, Table, shapes_for
from hinctl.models.model import Arrays, Model
from hinctl.schema.strict import Strict
from hinctl.tasks import RowTask

# Training rows times outputs; and rows times outputs times features in one pass of scoring.
MAX_TRAINING_ENTRIES = 1_000_000
SCORING_ENTRIES = 20_000_000
# A key or category with more values than this is read through its peers' labels alone.
MAX_CATEGORIES = 255
MIN_CATEGORY_ROWS = 3
SCREENING_LEAVES = 15
SCREENING_RATE = 0.15
NEGLIGIBLE_GAIN = 0.04
FEW_FEATURES = 24


class TreeSettings(Strict):
    rate: float = Field(0.05, gt=0, le=1)
    # None tries several shapes of tree, and keeps the best on the validation rows.
    leaves: int | None = Field(None, ge=2, le=4096)
    epochs: int = Field(2000, ge=1)
    peer_labels: bool = True


class Trees(Model):
    NAME = "trees"
    Settings = TreeSettings

    def __init__(self, task: RowTask, selection: Selection, settings: TreeSettings) -> None:
        super().__init__(task, selection, settings)
        self.features: list[Feature] = []
        # For each categorical feature, by its place: the nodes that have a code, in ascending order.
        self.categories: dict[int, np.ndarray] = {}
        self.peers: list[PeerLabels] = []
        self.boosters = Boosters(task.boosting, task.outputs)
        self.training_rows = 0

    def refitted(self, title: str | None) -> "Trees":
        """With the same features, shapes of tree and rounds."""
        trees = copy(self)
        train = self._with_targets(self.task.known)
        paths = [peers.paths for peers in self.peers]
        fitted = [
            fit_peer_labels(self.task.graph, path, self.boosters.modelled(train), torch.initial_seed())
            for path in paths
        ]
        trees.peers = [peers for peers, _ in fitted]
        table = Table(self._table(self.task.graph, train.rows).columns, [values for _, values in fitted])
        trees.boosters = copy(self.boosters)
        trees.boosters.refit((table, self.task.boosting_labels(train.labels)), list(self.categories), self.boosters)
        return trees

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, 1 + len(rows) * self.boosters.entries_for_a_row // SCORING_ENTRIES)
        return np.concatenate([self.boosters.logits(self._table(graph, part)) for part in parts])

    def importances(self) -> dict[Feature, float]:
        gains = self.boosters.gains
        ranked = sorted(zip(self.features, gains, strict=False), key=lambda pair: -pair[1])
        return {feature: gain / gains.sum() for feature, gain in ranked if gain}

    def is_in(self, selection: Selection) -> bool:
        features = [*self.features, *(feature for peers in self.peers for feature in peers.as_features())]
        return all(feature.is_in(selection) for feature in features)

    def save(self) -> Arrays:
        return {
            "features": as_array(self.features),
            **{f"peers.{place}": as_array(peers.as_features()) for place, peers in enumerate(self.peers)},
            **{f"categories.{place}": nodes for place, nodes in self.categories.items()},
            **{f"effects.{place}": peers.effects for place, peers in enumerate(self.peers)},
            **self.boosters.save(),
        }

    def load(self, arrays: Arrays) -> None:
        self.features = from_array(arrays["features"])
        places = [place for place, feature in enumerate(self.features) if feature.is_categorical]
        self.categories = {place: arrays[f"categories.{place}"] for place in places}
        self.peers = [
            PeerLabels.from_features(from_array(arrays[f"peers.{place}"]), arrays[f"effects.{place}"])
            for place in range(sum(name.startswith("peers.") for name in arrays))
        ]
        self.boosters.load(arrays)

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        graph = self.task.graph
        seed = torch.initial_seed() % 2**31
        train, valid = (self._with_targets(part) for part in (train, valid))
        self.training_rows = len(train)
        self._choose(choose_features(graph, self.selection, train, valid, title and "features"), train)
        shown = self.boosters.modelled(train), self.boosters.modelled(valid)
        peers = choose_peer_labels(graph, self.selection, *shown, seed) if self.settings.peer_labels else []
        if not self.features and not peers:
            remedy = "Switch on more in the selection, or choose another --model."
            raise InputError(f"{graph.target} has no column that varies, for trees to read. {remedy}")
        table = Table(self._table(graph, train.rows).columns, [values for _, values in peers])
        self.peers = [of_path for of_path, _ in peers]
        held_out = self._table(graph, valid.rows)

        def fit(kept: np.ndarray, leaves: int | None, rate: float) -> None:
            labels = self.task.boosting_labels
            parts = (table.only(kept), labels(train.labels)), (held_out.only(kept), labels(valid.labels))
            options = {"learning_rate": rate, "seed": seed, "num_iterations": self.settings.epochs}
            categorical = [place for place, old in enumerate(kept) if old in self.categories]
            self.boosters.fit(*parts, categorical, shapes_for(len(train), leaves), options, title)

        # A quick first fit finds the features that trees use. Tuning on those alone is as good, and far sooner done.
        kept = np.arange(len(self.features))
        if len(kept) > FEW_FEATURES:
            fit(kept, SCREENING_LEAVES, SCREENING_RATE)
            gains = self.boosters.gains[: len(kept)]
            ranked = np.argsort(-gains, kind="stable")
            count = np.searchsorted(np.cumsum(gains[ranked]), (1 - NEGLIGIBLE_GAIN) * gains.sum()) + 1
            kept = np.sort(ranked[: max(count, FEW_FEATURES)])
        fit(kept, self.settings.leaves, self.settings.rate)
        self.features = [self.features[old] for old in kept]
        self.categories = {place: self.categories[int(old)] for place, old in enumerate(kept) if old in self.categories}
        self.epochs = self.boosters.rounds

    def _with_targets(self, examples: Examples) -> Examples:
        sample = examples.sample(MAX_TRAINING_ENTRIES // self.task.outputs, 0)
        return Examples(sample.rows, self.task.targets(sample.labels), sample.groups)

    def _choose(self, features: list[Feature], train: Examples) -> None:
        self.features = [feature for feature in features if not feature.is_categorical]
        self.categories = {}
        categorical = [feature for feature in features if feature.is_categorical]
        for feature, values in zip(categorical, compute(categorical, self.task.graph, train.rows).T, strict=True):
            nodes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            nodes = nodes[counts >= MIN_CATEGORY_ROWS]
            if 0 < len(nodes) <= MAX_CATEGORIES or (len(nodes) and not self.settings.peer_labels):
                self.categories[len(self.features)] = nodes
                self.features.append(feature)

    def _table(self, graph: Graph, rows: np.ndarray) -> Table:
        columns = np.empty((len(rows), len(self.features)), np.float32)
        for place, column in enumerate(compute(self.features, graph, rows).T):
            if (nodes := self.categories.get(place)) is not None:
                # Rare and unknown values share the last code.
                codes = np.where(np.isin(column, nodes), np.searchsorted(nodes, column), len(nodes))
                column = np.where(np.isnan(column), np.nan, codes)
            columns[:, place] = column.clip(-1e38, 1e38)
        return Table(columns, [peers.of(graph, rows) for peers in self.peers])
