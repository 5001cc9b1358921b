"""The graph in memory."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from hinctl.data.manifest import Manifest, Relation

# A SciPy CSR array, or a NumPy array for a dense block. SciPy ships no types to form the union from.
Matrix: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Arc:
    """One direction of a relation. `weights[v, u]` is the edge that brings sender u's message to receiver v."""

    relation: Relation
    # Whether the receiver is the relation's source, as when a row hears from its own values.
    to_source: bool
    weights: Matrix

    @property
    def sender(self) -> str:
        return self.relation.target if self.to_source else self.relation.source

    @property
    def receiver(self) -> str:
        return self.relation.source if self.to_source else self.relation.target

    @property
    def is_dense(self) -> bool:
        return self.relation.kind == "dense"

    def reverses(self, other: "Arc") -> bool:
        return self.relation is other.relation and self.to_source != other.to_source

    @cached_property
    def mean(self) -> Matrix:
        """The weights of each receiver's average over its senders. A negative weight keeps its sign.

        A dense block is standardised already. It is divided by its width alone, which keeps each row's magnitude.
        """
        if self.is_dense:
            return self.weights / np.float32(max(1, self.weights.shape[1]))
        return scale_rows(self.weights, abs(self.weights).sum(axis=1))

    @cached_property
    def unit(self) -> Matrix:
        """The weights, scaled so that those into each receiver have a mean magnitude of 1."""
        if self.is_dense:
            return self.weights
        degree = np.maximum(np.diff(self.weights.indptr), 1)
        return scale_rows(self.weights, abs(self.weights).sum(axis=1) / degree)


@dataclass(frozen=True)
class Examples:
    """Target rows, in ascending order, with a true-or-false column for each class, or one column of numbers.

    For a link task each row is a relation's number, a source and a target, and the one column says if they are linked.
    """

    rows: np.ndarray
    classes: np.ndarray
    # Rows with the same number stay together in any split. None if each row stands alone.
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> "Examples":
        return Examples(self.rows[chosen], self.classes[chosen], None if self.groups is None else self.groups[chosen])

    def joined(self, other: "Examples") -> "Examples":
        rows, classes = np.concatenate([self.rows, other.rows]), np.concatenate([self.classes, other.classes])
        groups = None if self.groups is None or other.groups is None else np.concatenate([self.groups, other.groups])
        return Examples(rows, classes, groups).take(np.lexsort(np.atleast_2d(rows.T)))

    def sample(self, most: int, seed: int) -> "Examples":
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:most]))


@dataclass(eq=False)
class Graph:
    """Each type's nodes are numbered in the order of their keys, with any unseen ones last."""

    manifest: Manifest
    keys: dict[str, pa.ChunkedArray]
    arcs: list[Arc]
    train: Examples
    valid: Examples
    # Pre-propagated identities, which every selection of this graph shares.
    spread: dict[tuple[str, bool], dict[str, Matrix]] = field(default_factory=dict)
    # The graph that this one is a sample of.
    whole: "Graph | None" = None

    @property
    def target(self) -> str:
        return self.manifest.target.table

    @property
    def has_links(self) -> bool:
        return self.manifest.target.kind == "link"

    @cached_property
    def targets(self) -> list[str]:
        """Target rows are numbered through these types in turn. Only a link task has more than one."""
        return self.manifest.targets

    @cached_property
    def target_starts(self) -> dict[str, int]:
        return dict(zip(self.targets, accumulate((self.sizes[name] for name in self.targets), initial=0), strict=False))

    @property
    def target_count(self) -> int:
        return sum(self.sizes[name] for name in self.targets)

    def by_type(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Target rows as nodes."""
        starts = self.target_starts.items()
        return {name: rows[(rows >= start) & (rows < start + self.sizes[name])] - start for name, start in starts}

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {name: len(keys) for name, keys in self.keys.items()}

    @cached_property
    def seen(self) -> dict[str, int]:
        """How many nodes of each type training sees. Only these have an identity."""
        return {node_type.name: node_type.count - node_type.unseen for node_type in self.manifest.node_types}

    @cached_property
    def dense_types(self) -> set[str]:
        return {node_type.name for node_type in self.manifest.node_types if node_type.kind == "dense"}

    @property
    def nbytes(self) -> int:
        """Roughly the memory of its edges and of what has been pre-propagated."""
        held = [matrix for reached in self.spread.values() for matrix in reached.values()]
        # A sparse matrix's size is its number of entries.
        return 8 * sum(matrix.size for matrix in [*held, *(arc.weights for arc in self.arcs)])

    @cached_property
    def known(self) -> Examples:
        """The training and validation rows together."""
        return self.train.joined(self.valid)


def both_ways(relation: Relation, weights: Matrix) -> list[Arc]:
    """From a matrix of sources by targets."""
    return [
        Arc(relation, True, weights),
        Arc(relation, False, weights.T if relation.kind == "dense" else weights.T.tocsr()),
    ]


def unit_length(block: Matrix) -> Matrix:
    """Sparse rows at length 1. Dense rows are standardised, and keep their differences in length."""
    if isinstance(block, np.ndarray):
        return block / np.float32(np.sqrt(block.shape[1]))
    block = sparse.csr_array(block)
    return scale_rows(block, np.sqrt(block.power(2).sum(axis=1)))


def scale_rows(matrix: sparse.csr_array, divisors: np.ndarray) -> sparse.csr_array:
    """Each row divided by its divisor; a divisor of 0 leaves its row as it is."""
    per_entry = np.repeat(np.where(divisors == 0, 1, divisors), np.diff(matrix.indptr))
    return sparse.csr_array(((matrix.data / per_entry).astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
