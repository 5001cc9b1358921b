"""A signal's scores of all pairs, in factors. The whole matrix is never formed."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hinctl.data.database import Matrix
from hinctl.recommend.ranking import Ranking
from hinctl.recommend.sparse_rows import entries_at, pruned, row_of_entries

# Vectors are gathered for so many pairs at a time, and stay in the cache.
PAIRS_AT_ONCE = 1024
# Of a profile, so many of the strongest values propose targets. One of words may have thousands.
PROPOSING_VALUES = 48


class Block(Protocol):
    """The scores of some sources."""

    @property
    def proposals(self) -> Matrix:
        """Sources by targets, for those that it can find without trying all. None if it finds none."""

    def at(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """`rows` are places among the sources, in ascending order."""


class Scores(Protocol):
    def of(self, sources: np.ndarray) -> Block: ...


@dataclass(frozen=True)
class TargetScores:
    """The same for every source."""

    values: np.ndarray
    proposals = None

    def of(self, sources: np.ndarray) -> Block:
        return self

    def at(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.values[targets]


@dataclass(frozen=True)
class SourceScores:
    """The same for every target."""

    values: np.ndarray
    proposals = None

    def of(self, sources: np.ndarray) -> Block:
        return SourceScores(self.values[sources])

    def at(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.values[rows]


@dataclass(frozen=True)
class SparseScores:
    first: Matrix
    table: Matrix = None

    def of(self, sources: np.ndarray) -> "_SparseBlock":
        return _SparseBlock(self.first[sources] if self.table is None else self.first[sources] @ self.table)


@dataclass(frozen=True)
class _SparseBlock:
    proposals: Matrix

    def at(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return entries_at(self.proposals, rows, targets)


@dataclass(frozen=True)
class ProfileScores:
    """A source's profile over some values, times each target's."""

    first: Matrix
    table: Matrix
    # Targets by values; and values by some of their targets.
    values: Matrix
    proposed: Matrix

    def of(self, sources: np.ndarray) -> Block:
        profiles = SparseScores(self.first, self.table).of(sources).proposals
        return _ProfileBlock(profiles, self.values, pruned(profiles, PROPOSING_VALUES) @ self.proposed)


@dataclass(frozen=True)
class _ProfileBlock:
    profiles: Matrix
    values: Matrix
    proposals: Matrix

    def at(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        values = self.values[targets]
        pairs = row_of_entries(values)
        return np.bincount(pairs, values.data * entries_at(self.profiles, rows[pairs], values.indices), len(targets))


@dataclass(frozen=True)
class DenseScores:
    """A source's query is the sum of its rows of `table`, at length 1."""

    first: Matrix
    table: np.ndarray
    keys: np.ndarray

    def queries(self, sources: np.ndarray) -> np.ndarray:
        sums = self.first[sources] @ self.table
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9)

    def of(self, sources: np.ndarray) -> Block:
        return _DenseBlock(self.queries(sources), self.keys)


@dataclass(frozen=True)
class _DenseBlock:
    queries: np.ndarray
    keys: np.ndarray
    proposals = None

    def at(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        found = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            found[part] = np.einsum("ij,ij->i", self.queries.take(rows[part], 0), self.keys.take(targets[part], 0))
        return found


@dataclass(frozen=True)
class RankingScores:
    """Another model's, such as a network's."""

    ranking: Ranking
    sources: np.ndarray | None = None
    proposals = None

    def of(self, sources: np.ndarray) -> Block:
        return RankingScores(self.ranking, sources)

    def at(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        assert self.sources is not None
        return self.ranking.scores(np.column_stack([self.sources[rows], targets]))
