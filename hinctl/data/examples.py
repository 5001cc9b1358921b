"""Examples: the rows or pairs that a model learns from and is judged on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from hinctl.data.database import Database, Matrix

# The rarest class is rare if the commonest has this share of the rows. Among a few classes it also is below the second.
DOMINANT_SHARE = 0.8
RARE_SHARE = 0.04
FEW_CLASSES = 5


@dataclass(frozen=True)
class Examples:
    # Target rows in ascending order: [examples]. For links a relation's number, a source, a target and a cut-off.
    rows: np.ndarray
    # [examples, outputs]: a truth value for each class, or one number. For links, whether the pair is linked.
    labels: np.ndarray
    # Examples with the same number stay together in any split. None if each stands alone.
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> Self:
        groups = None if self.groups is None else self.groups[chosen]
        return type(self)(self.rows[chosen], self.labels[chosen], groups)

    def joined(self, other: Self) -> Self:
        rows = np.concatenate([self.rows, other.rows])
        labels = np.concatenate([self.labels, other.labels])
        groups = None if self.groups is None or other.groups is None else np.concatenate([self.groups, other.groups])
        return type(self)(rows, labels, groups).take(np.lexsort(np.atleast_2d(rows.T)))

    def sample(self, count: int, seed: int) -> Self:
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:count]))

    def rare_class(self) -> int | None:
        """Where each example has one class: the rarest, if it is rare."""
        if self.labels.dtype != bool or self.labels.shape[1] < 2 or (self.labels.sum(axis=1) != 1).any():
            return None
        shares = self.labels.mean(axis=0)
        rarest = int(np.where(shares > 0, shares, np.inf).argmin())
        is_rare = shares.max() >= DOMINANT_SHARE or (len(shares) <= FEW_CLASSES and shares[rarest] < RARE_SHARE)
        return rarest if is_rare and shares[rarest] < 1 else None

    def stratified(self, count: int, seed: int) -> Self:
        """A sample in which, if a class is rare, the classes take turns. A random one might have none of it."""
        if self.rare_class() is None:
            return self.sample(count, seed)
        order = np.random.default_rng(seed).permutation(len(self))
        labels = self.labels[order]
        turns = labels.cumsum(axis=0)[labels]
        return self.take(np.sort(order[np.argsort(turns, kind="stable")[:count]]))


@dataclass(frozen=True)
class Links:
    """Links that exist. Without time, their `times` are 0."""

    # A relation's number, a source and a target: [links, 3].
    rows: np.ndarray
    times: np.ndarray

    @classmethod
    def among(cls, examples: Examples) -> Self:
        rows = examples.rows[examples.labels[:, 0], :3]
        return cls(rows, np.zeros(len(rows), np.int64))

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(self.rows[chosen], self.times[chosen])

    def joined(self, other: "Links") -> Self:
        """A link that both have at the same time stands once."""
        both = np.vstack([np.column_stack([links.rows, links.times]) for links in (self, other)])
        both = both[np.lexsort(both.T)]
        both = both[np.append(True, np.diff(both, axis=0).any(axis=1))[: len(both)]]
        return type(self)(both[:, :3], both[:, 3])

    def matrix(self, database: Database, relation: int, weights: np.ndarray | None = None) -> Matrix:
        """Sources by targets: the sum of each pair's `weights`, or its number of links."""
        ends = database.manifest.predicted[relation]
        shape = len(database.keys[ends.source]), len(database.keys[ends.target])
        chosen = self.rows[:, 0] == relation
        data = np.ones(chosen.sum()) if weights is None else weights[chosen]
        return scipy.sparse.csr_array((data, tuple(self.rows[chosen, 1:].T.astype(np.int32))), shape, np.float32)


@dataclass(frozen=True)
class Pairs(Examples):
    """One part of a link task, as it is stored."""

    # The links that this part adds to the history: with time its events, and else those given of unseen sources.
    history: Links | None = None
    # For each pair, whether training knows no link of its source.
    unseen: np.ndarray | None = None
