"""Examples: the rows or pairs that a model learns from and is judged on."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Examples:
    # Target rows in ascending order: [examples]. For links a relation's number, a source and a target: [examples, 3].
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
