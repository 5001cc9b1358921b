"""The atomic HIN: a database seen as nodes that pass messages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa
import scipy

from hinctl.data.database import Database, Masks, Matrix
from hinctl.data.manifest import Manifest
from hinctl.graph.metapaths import MetaPath, Step

# A node with more neighbours than this in one relation is a hub: one row's part in its message is negligible.
HUB_NEIGHBOURS = 32


@dataclass(frozen=True, eq=False)
class Arc(Step):
    """A step with its edges. `weights[v, u]` is the edge that brings sender u's message to receiver v."""

    weights: Matrix
    # The same with its entries of 0, if it has any. A rating of 0 carries no message, but is a row to count.
    with_zeros: Matrix = None

    @property
    def entries(self) -> Matrix:
        return self.weights if self.with_zeros is None else self.with_zeros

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


@dataclass(eq=False)
class Graph:
    database: Database
    arcs: list[Arc]
    # The graph that this one is a sample of.
    whole: "Graph | None" = None
    # Pre-propagated identities, which every selection of this graph shares.
    propagated: dict[tuple[str, bool], dict[str, Matrix]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, database: Database, replaced: Masks | None = None, isolates_new: bool = False) -> Self:
        """The one way in which rows enter a graph. Nodes beyond those that training saw are new.

        A hub sends nearly the same to all rows, so a model may use it as a constant. It is therefore frozen: it
        receives nothing from new nodes, unless it is `replaced` itself. `isolates_new` freezes every seen node.
        """
        seen = database.manifest.seen_counts()
        arcs = []
        for relation in database.manifest.relations:
            weights = database.cells[relation.name]
            if relation.holds_numbers:
                weights = database.manifest.standardised(relation, weights)
            arcs.append(Arc(relation, True, weights))
            if database.manifest.timing:
                arcs.append(without_edges(Step(relation, False), weights.shape[::-1]))
                continue
            arcs.append(Arc(relation, False, weights.T if relation.is_dense else weights.T.tocsr()))
        return cls(database, [_without_zeros(_with_frozen_hubs(arc, seen, replaced, isolates_new)) for arc in arcs])

    @property
    def manifest(self) -> Manifest:
        return self.database.manifest

    @property
    def keys(self) -> dict[str, pa.ChunkedArray]:
        return self.database.keys

    @property
    def target(self) -> str:
        return self.manifest.target.table

    @property
    def isolates_rows(self) -> bool:
        """Examples at cut-offs send no messages. Through a value that two share, the earlier would see the later."""
        return self.manifest.timing is not None

    def arc(self, step: Step) -> Arc:
        return self._arc_of[step]

    @cached_property
    def _arc_of(self) -> dict[Step, Arc]:
        return {arc: arc for arc in self.arcs}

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
        return self.manifest.seen_counts()

    @cached_property
    def dense_types(self) -> set[str]:
        return {node_type.name for node_type in self.manifest.node_types if node_type.kind == "dense"}

    def fan_out(self, path: MetaPath) -> float:
        """How many nodes a path leads to from one, by each step's mean."""
        return math.prod(self.arc(step).weights.size / max(1, self.sizes[step.receiver]) for step in path.steps)

    def input_widths(self, origins: Sequence[str]) -> tuple[int, int]:
        """How many numbers, and how many identities, these node types bring."""
        dense = sum(self.seen[name] for name in origins if name in self.dense_types)
        return dense, sum(self.seen[name] for name in origins) - dense

    @property
    def nbytes(self) -> int:
        """Roughly the memory of its edges and of what has been pre-propagated."""
        held = [matrix for reached in self.propagated.values() for matrix in reached.values()]
        # A sparse matrix's size is its number of entries.
        return 8 * sum(matrix.size for matrix in [*held, *(arc.weights for arc in self.arcs)])


def without_edges(step: Step, shape: tuple[int, int]) -> Arc:
    relation = step.relation.model_copy(update={"kind": "attribute"}) if step.is_dense else step.relation
    return Arc(relation, step.to_source, scipy.sparse.csr_array(shape, dtype=np.float32))


def _with_frozen_hubs(arc: Arc, seen: dict[str, int], replaced: Masks | None, all_are_hubs: bool) -> Arc:
    weights = arc.weights
    seen_senders = seen[arc.sender]
    if weights.shape[1] <= seen_senders or (arc.is_dense and not all_are_hubs):
        return arc
    if arc.is_dense:
        # A dense block's mean divides by its width, and has to stay what it was.
        kept = weights[:, :seen_senders] * np.float32(weights.shape[1] / max(1, seen_senders))
        return Arc(arc.relation, arc.to_source, np.pad(kept, ((0, 0), (0, weights.shape[1] - seen_senders))))
    receivers = np.repeat(np.arange(weights.shape[0]), np.diff(weights.indptr))
    is_seen = weights.indices < seen_senders
    is_hub = (
        np.bincount(receivers[is_seen & (weights.data != 0)], minlength=weights.shape[0]) > HUB_NEIGHBOURS
    ) | all_are_hubs
    is_hub[seen[arc.receiver] :] = False
    if replaced:
        is_hub &= ~replaced[arc.receiver]
    return Arc(arc.relation, arc.to_source, kept_entries(weights, is_seen | ~is_hub[receivers]))


def _without_zeros(arc: Arc) -> Arc:
    if arc.is_dense or arc.weights.data.all():
        return arc
    return Arc(arc.relation, arc.to_source, kept_entries(arc.weights, arc.weights.data != 0), arc.weights)


def kept_entries(matrix: Matrix, is_kept: np.ndarray) -> Matrix:
    offsets = np.append(0, np.cumsum(is_kept))[matrix.indptr].astype(matrix.indptr.dtype)
    return scipy.sparse.csr_array((matrix.data[is_kept], matrix.indices[is_kept], offsets), matrix.shape)


def unit_length(block: Matrix) -> Matrix:
    """Sparse rows at length 1. Dense rows are standardised, and keep their differences in length."""
    if isinstance(block, np.ndarray):
        return block / np.float32(np.sqrt(block.shape[1]))
    block = scipy.sparse.csr_array(block)
    return scale_rows(block, np.sqrt(block.power(2).sum(axis=1)))


def scale_rows(matrix: Matrix, divisors: np.ndarray) -> Matrix:
    """Each row divided by its divisor; a divisor of 0 leaves its row as it is."""
    per_entry = np.repeat(np.where(divisors == 0, 1, divisors), np.diff(matrix.indptr))
    return scipy.sparse.csr_array(
        ((matrix.data / per_entry).astype(np.float32), matrix.indices, matrix.indptr), matrix.shape
    )
