"""One relation's edges in one layer, and the two ways to aggregate along them: a mean, and attention."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hinctl.data.database import Matrix
from hinctl.models.gnn.operators.dense import add_linear, fast_linear
from hinctl.models.gnn.operators.sparse import Csr, SparseMatrix, indices

States = dict[str, Tensor]


class Bipartite:
    """`weights` are those of each receiver's mean. The receivers are the first rows of their type's states."""

    def __init__(self, edge_type: str, receiver: str, sender: str, weights: Matrix, device: torch.device) -> None:
        self.edge_type = edge_type
        self.receiver = receiver
        self.sender = sender
        self.count = weights.shape[0]
        self._weights = weights
        self._device = device
        # Whether the states that it is given never change.
        self.is_fixed = False
        self._own_is_mean: bool | None = None
        self._kept: Tensor | None = None
        self._edges: dict[int, Edges] = {}

    @cached_property
    def _matrix(self) -> Tensor | SparseMatrix:
        return self._on_device(self._weights)

    def _on_device(self, matrix: Matrix) -> Tensor | SparseMatrix:
        if isinstance(matrix, np.ndarray):
            return torch.tensor(matrix, device=self._device)
        return SparseMatrix(sparse.csr_array(matrix), self._device)

    @cached_property
    def degrees(self) -> Tensor:
        """Each receiver's number of senders: [receivers, 1]."""
        is_dense = isinstance(self._weights, np.ndarray)
        counts = np.full(self.count, self._weights.shape[1]) if is_dense else np.diff(self._weights.indptr)
        return torch.tensor(counts, dtype=torch.float32, device=self._device)[:, None]

    def own(self, states: States) -> Tensor:
        return first_rows(states[self.receiver], self.count)

    def mean(self, sent: Tensor) -> Tensor:
        return self._matrix @ sent

    @cached_property
    def _shared_with_own(self) -> tuple[Tensor | SparseMatrix, Tensor]:
        shares = 1 / (self.degrees + 1)
        rest = 1 - shares.numpy(force=True)
        return self._on_device(self._weights * rest), shares

    def mean_with_own(self, sent: Tensor, own: Tensor) -> Tensor:
        """The receiver counts as one more of its senders."""
        matrix, shares = self._shared_with_own
        return (matrix @ sent).addcmul_(own, shares)

    def own_is_mean(self, states: States) -> bool:
        """True of a type whose only features are its neighbours' mean. Its maps can then be applied before the mean."""
        if self._own_is_mean is None:
            sent = states[self.sender]
            self._own_is_mean = self.is_fixed and torch.allclose(self.own(states), self.mean(sent), atol=1e-6)
        return self._own_is_mean

    def once(self, compute: Callable[[], Tensor]) -> Tensor:
        """Cache a result that depends on no learned weights, if the states are fixed."""
        if not self.is_fixed:
            return compute()
        if self._kept is None:
            self._kept = compute()
        return self._kept

    def linear_of_mean(self, sent: Tensor, weight: Tensor) -> Tensor:
        """A linear map of the mean, applied on whichever side has fewer rows."""
        if len(sent) < self.count:
            return self.mean(fast_linear(sent, weight))
        return fast_linear(self.once(lambda: self.mean(sent)), weight)

    def add_linear_of_mean(self, total: Tensor, sent: Tensor, weight: Tensor) -> Tensor:
        """`linear_of_mean`, added to `total` in place."""
        if len(sent) < self.count:
            return total.add_(self.mean(fast_linear(sent, weight)))
        return add_linear(total, self.once(lambda: self.mean(sent)), weight)

    def edges(self, heads: int) -> "Edges":
        if heads not in self._edges:
            self._edges[heads] = Edges(self._weights, heads, self._device)
        return self._edges[heads]


class Edges:
    """A relation's edges, once for each head: node n's head h is node `n * heads + h` of a graph with one head."""

    def __init__(self, means: Matrix, heads: int, device: torch.device) -> None:
        if isinstance(means, np.ndarray):
            height, width = means.shape
            pattern = np.tile(np.arange(width), height), np.arange(height + 1) * width
            means = sparse.csr_array((means.ravel(), *pattern), means.shape)
        degrees = np.diff(means.indptr)
        self.heads = heads
        rows = np.repeat(np.arange(len(degrees) * heads), np.repeat(degrees, heads))
        offsets = np.concatenate([[0], np.cumsum(np.repeat(degrees, heads))])
        entries = np.arange(len(rows)) - offsets[rows] + means.indptr[rows // heads]
        columns = means.indices[entries].astype(np.int64) * heads + rows % heads
        # Into each receiver their mean magnitude is 1.
        weights = torch.tensor(means.data[entries] * degrees[rows // heads], dtype=torch.float32, device=device)
        shape = len(degrees) * heads, means.shape[1] * heads
        order = np.argsort(columns, kind="stable")
        self.rows = indices(rows, device)
        self._order = indices(order, device)
        self.incoming = Csr.from_rows(rows, columns, weights, shape)
        self._outgoing = Csr.from_rows(columns[order], rows[order], weights[self._order], shape[::-1])

    def scores(self, of_senders: Tensor, of_receivers: Tensor) -> Tensor:
        """For each edge, the sum of its two ends' scores. Both have a row for each node and a column for each head."""
        sent = of_senders.flatten().index_select(0, self.incoming.columns)
        return sent + of_receivers.flatten().index_select(0, self.rows)

    def by_receiver(self, values: Tensor, how: str, initial: float) -> Tensor:
        if not len(values):
            return values.new_full((self.incoming.height,), initial)
        return torch.segment_reduce(values, how, offsets=self.incoming.offsets, initial=initial, unsafe=True)

    def summed(self, shares: Tensor, sent: Tensor) -> Tensor:
        """Each receiver's sum of share times edge weight times what was sent. A row holds its heads side by side."""
        width = sent.shape[1] // self.heads
        return _Weighted.apply(shares, sent.reshape(-1, width), self).view(-1, sent.shape[1])


def softmax_over(edges: Sequence[Edges], scores: Sequence[Tensor]) -> list[Tensor]:
    """One softmax over all of these relations' edges into each receiver."""
    pairs = list(zip(edges, scores, strict=True))
    peaks = torch.stack([relation.by_receiver(values.detach(), "max", -torch.inf) for relation, values in pairs]).amax(
        dim=0
    )
    raised = [(values - peaks.index_select(0, relation.rows)).exp() for relation, values in pairs]
    totals = torch.zeros_like(peaks)
    for relation, values in zip(edges, raised, strict=True):
        totals = totals.index_add(0, relation.rows, values)
    return [values / totals.index_select(0, relation.rows) for relation, values in zip(edges, raised, strict=True)]


def first_rows(tensor: Tensor, count: int) -> Tensor:
    """A slice of everything would still cost a copy in the backward pass."""
    return tensor if count == len(tensor) else tensor[:count]


class _Weighted(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shares: Tensor, sent: Tensor, edges: Edges) -> Tensor:
        ctx.save_for_backward(shares, sent)
        ctx.edges = edges
        return edges.incoming.scaled(shares).times(sent)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        shares, sent = ctx.saved_tensors
        edges = ctx.edges
        gradient = gradient.contiguous()
        to_shares = edges.incoming.dots(gradient, sent) * edges.incoming.values
        return to_shares, edges._outgoing.scaled(shares.index_select(0, edges._order)).times(gradient), None
