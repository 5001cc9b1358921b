"""Every term of the student's loss, folded into one weight and one target for each row.

The gradient of cross-entropy, as of squared error, is linear in its target. So the sum of w * KL(z, y) over any number
of terms that share a row's output y has the same gradient as one cross-entropy against the sum of w * z.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from hinctl.data.examples import Examples
from hinctl.graph.hin import Graph
from hinctl.tasks import RowTask


@dataclass
class Targets:
    # For each row, the sum of its terms' weights, and the sum of their weighted targets.
    weights: np.ndarray
    sums: np.ndarray

    @classmethod
    def empty(cls, rows: int, classes: int) -> Self:
        return cls(np.zeros(rows), np.zeros((rows, classes)))

    @classmethod
    def from_labels(cls, task: RowTask, examples: Examples, weight: float = 1.0) -> Self:
        targets = cls.empty(task.graph.target_count, task.outputs)
        targets.add_mean(weight, examples.rows, task.targets(examples.labels))
        return targets

    def add_mean(self, weight: float, rows: np.ndarray, targets: np.ndarray) -> None:
        """Add `weight` times the mean loss of distinct `rows` against their `targets`."""
        self.weights[rows] += weight / max(1, len(rows))
        self.sums[rows] += weight / max(1, len(rows)) * targets

    def add_pairs(self, anchors: np.ndarray, pairs: sparse.csr_array, soft_labels: np.ndarray) -> None:
        """Add `pairs[i, u]` times the loss of row `anchors[i]` against the soft label of row u."""
        self.weights[anchors] += pairs.sum(axis=1)
        self.sums[anchors] += pairs @ soft_labels

    def scale(self, factor: float) -> Self:
        self.weights *= factor
        self.sums *= factor
        return self

    def add(self, other: "Targets") -> None:
        self.weights += other.weights
        self.sums += other.sums

    def padded(self, rows: int) -> "Targets":
        return Targets(np.pad(self.weights, (0, rows)), np.pad(self.sums, ((0, rows), (0, 0))))

    def means(self, rows: np.ndarray) -> np.ndarray:
        return self.sums[rows] / self.weights[rows, None]


@dataclass(frozen=True)
class DistillationSet:
    # With any synthetic rows.
    graph: Graph
    targets: Targets
    # Rows that are held out of training, and their targets, to stop early on.
    held_out: tuple[np.ndarray, np.ndarray] | None = None
    # What HG2M+ kept, and how many synthetic rows there are.
    report: dict[str, Any] = field(default_factory=dict)
