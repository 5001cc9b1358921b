"""What the models on closed-form signals share, and those that are one signal alone."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from hinctl.data.examples import Examples
from hinctl.errors import InputError
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.models.model import Arrays, Model
from hinctl.recommend.history import History
from hinctl.recommend.offered import RANKS
from hinctl.recommend.proposer import Proposer, by_one_signal
from hinctl.recommend.ranking import Ranking
from hinctl.recommend.signals import LowRank
from hinctl.tasks import LinkTask, Task


class Recommender(Model):
    """It keeps no table: those are fitted on whatever links are known when it is asked."""

    def __init__(self, task: LinkTask, selection: Selection, settings: Any) -> None:
        super().__init__(task, selection, settings)
        # One for each relation.
        self.proposers: list[Proposer] = []

    @classmethod
    def supports(cls, task: type[Task]) -> bool:
        return issubclass(task, LinkTask)

    def as_log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Roughly, and in the same order. A signal's own scores may have any scale."""
        return (2 * np.arcsinh(scores / max(np.abs(scores).mean(), 1e-30)) - 4).astype(np.float32)

    def signal_shares(self, relation: int) -> np.ndarray:
        """Each signal's share in its scores."""
        return self.proposers[relation].weights

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        """Its embeddings are those of the low-rank signal, which is the part of it that a dot product can give."""
        history = self.task.history
        if graph is not self.task.graph:
            history = replace(history, database=graph.database, earlier=history)
        embeddings = np.zeros((graph.target_count, self._width), np.float32)
        for index, relation in enumerate(graph.manifest.predicted):
            scores = LowRank(index, self._rank).scores(history)
            ends = {0: scores.queries(np.arange(graph.sizes[relation.source])), 1: scores.keys}
            for end, node_type in enumerate((relation.source, relation.target)):
                start, first = graph.target_starts[node_type], self._first_column(index, end)
                scale = max(ends[end][: graph.seen[node_type]].std(), 1e-9)
                embeddings[start : start + len(ends[end]), first : first + self._rank] = ends[end] / scale
        return embeddings[rows]

    @property
    def bilinear_forms(self) -> np.ndarray:
        """Each picks its relation's columns of the two ends."""
        forms = np.zeros((len(self.proposers) if self._has_forms else 0, self._width, self._width), np.float32)
        for index, form in enumerate(forms):
            sources, targets = (self._first_column(index, end) + np.arange(self._rank) for end in (0, 1))
            form[sources, targets] = 1
        return forms

    @property
    def _has_forms(self) -> bool:
        first, *others = self.task.graph.manifest.predicted
        return bool(others) or first.source == first.target

    @property
    def _rank(self) -> int:
        return min(RANKS) if self._has_forms else max(RANKS)

    @property
    def _width(self) -> int:
        return self._rank * (2 * len(self.task.graph.manifest.predicted) if self._has_forms else 1)

    def _first_column(self, relation: int, end: int) -> int:
        return self._rank * (2 * relation + end) if self._has_forms else 0

    def save(self) -> Arrays:
        return {
            name: array for index, one in enumerate(self.proposers) for name, array in one.arrays(f"{index}.").items()
        }

    def load(self, arrays: Arrays) -> None:
        self.proposers = [
            Proposer.stored(arrays, f"{index}.") for index in range(len(self.task.graph.manifest.predicted))
        ]

    def refitted(self, title: str | None) -> Model:
        return self


class Baseline(Recommender):
    """One of the task's own rivals."""

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        if self.NAME == "repeats" and not self.task.graph.manifest.target.links_repeat:
            raise InputError("'repeats' is for a forecast of a list. Name another model.")
        self.proposers = [Proposer.of_one(signal) for signal in self.task.baseline_signals(self.NAME)]

    def rankings(self, history: History) -> list[Ranking]:
        return [proposer.ranking(history, by_one_signal, torch.get_num_threads()) for proposer in self.proposers]


class Popular(Baseline):
    NAME = "popularity"


class Ease(Baseline):
    NAME = "ease"


class Repeated(Baseline):
    NAME = "repeats"
