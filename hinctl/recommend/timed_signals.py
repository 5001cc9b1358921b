"""Signals of links with time: habits of a pair, of a source and of a target. Spans are in horizons."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from hinctl.data.database import Matrix
from hinctl.data.manifest import Manifest
from hinctl.graph.pairs import either_way
from hinctl.recommend.history import History
from hinctl.recommend.scores import Scores, SourceScores, SparseScores, TargetScores
from hinctl.recommend.signals import Signal, half_life_name
from hinctl.recommend.sparse_rows import row_of_entries, scaled, with_data

# A share of repeats is drawn towards the usual one, as if by so many more links.
PRIOR_LINKS = 4


@dataclass(frozen=True)
class Repeats(Signal):
    """The source's own earlier links to the target."""

    half_life: float
    kind: Literal["repeats"] = "repeats"

    def name(self, manifest: Manifest) -> str:
        return "repeats" + half_life_name(manifest, self.half_life)

    def scores(self, history: History) -> Scores:
        return SparseScores(history.recent(self.relation, self.half_life))


Measure = Literal["idle time", "visits", "share of visits", "recency", "source's repeats", "target's repeats"]


@dataclass(frozen=True)
class Habit(Signal):
    """A visit is a time at which the source made any link."""

    measure: Measure
    kind: Literal["habit"] = "habit"

    def name(self, manifest: Manifest) -> str:
        return self.measure

    def scores(self, history: History) -> Scores:
        times = _Times(history, self.relation)
        match self.measure:
            case "idle time":
                return SourceScores(times.idle())
            case "visits":
                return SourceScores(times.visits())
            case "share of visits":
                return SparseScores(scaled(times.counts(), 1 / (1 + times.visits())))
            case "recency":
                return SparseScores(times.recency())
            case "source's repeats":
                return SourceScores(_repeat_shares(times.counts()))
        return TargetScores(_repeat_shares(times.counts().T.tocsr()))


class _Times:
    def __init__(self, history: History, relation: int) -> None:
        assert history.events is not None
        self.history = history
        self.relation = relation
        self.shape = history.links[relation].shape
        events = history.events.take(history.events.rows[:, 0] == relation)
        self.sources, self.targets = events.rows[:, 1], events.rows[:, 2]
        self.ages = (history.cutoff - events.times) / history.horizon

    def counts(self) -> Matrix:
        return self.history.recent(self.relation, np.inf)

    def idle(self) -> np.ndarray:
        """Since each source's last link."""
        idle = np.full(self.shape[0], self.ages.max(initial=0))
        np.minimum.at(idle, self.sources, self.ages)
        return idle

    def visits(self) -> np.ndarray:
        order = np.lexsort((self.ages, self.sources))
        is_first = (np.diff(self.sources[order], prepend=-1) != 0) | (np.diff(self.ages[order], prepend=-1) != 0)
        return np.bincount(self.sources[order[is_first]], minlength=self.shape[0])

    def recency(self) -> Matrix:
        """1 for a target of the source's last visit, and less for one whose last link was before that."""
        order = np.argsort(self.ages, kind="stable")
        pairs = self.sources.astype(np.int64) * self.shape[1] + self.targets
        last = order[np.unique(pairs[order], return_index=True)[1]]
        values = 1 / (1 + self.ages[last] - self.idle()[self.sources[last]])
        matrix = scipy.sparse.csr_array((values, (self.sources[last], self.targets[last])), self.shape)
        matrix = either_way(self.history.manifest.predicted[self.relation], matrix)
        return with_data(matrix, matrix.data)


def _repeat_shares(counts: Matrix) -> np.ndarray:
    """For each row, of its pairs: those that were linked more than once."""
    is_repeated = counts.data > 1
    usual = is_repeated.sum() / max(1, counts.nnz)
    repeated = np.bincount(row_of_entries(counts), is_repeated, counts.shape[0])
    return (repeated + PRIOR_LINKS * usual) / (np.diff(counts.indptr) + PRIOR_LINKS)
