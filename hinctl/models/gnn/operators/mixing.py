"""One layer of message passing over all relations at once, each weighted by a learned scalar."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hinctl.graph.receptive_field import Edges, ReceptiveField
from hinctl.models.gnn.operators.dropout import DropoutMasks
from hinctl.models.gnn.operators.sparse import Csr, indices


@dataclass(frozen=True)
class Wiring:
    """Sparse edges, and the edge type of each."""

    matrix: Csr
    edge_types: Tensor

    def weighted(self, strengths: Tensor) -> Csr:
        return self.matrix.scaled(strengths.index_select(0, self.edge_types))

    def dropping(self, mask: Tensor) -> "Wiring":
        if mask.is_cuda:
            # Counting the edges that are left would make the host wait for the device.
            return Wiring(self.matrix.scaled(mask), self.edge_types)
        # Dropped edges are taken out, not zeroed, so that no head pays for them.
        matrix, entries = self.matrix.scaled(mask).keeping(mask > 0)
        return Wiring(matrix, self.edge_types.index_select(0, entries))


@dataclass(frozen=True)
class Block:
    """A dense relation: `weights` has a row for each of `receivers` and a column for each of `senders`."""

    weights: Tensor
    receivers: Tensor
    senders: Tensor
    edge_type: int


@dataclass(frozen=True)
class Messages:
    """All edges of one layer."""

    incoming: Wiring
    # The same edges by sender, for the backward pass, and where each is in `incoming`.
    outgoing: Wiring
    outgoing_entries: Tensor
    blocks: list[Block]

    def dropping(self, masks: DropoutMasks) -> Self:
        mask = masks.like(self.incoming.matrix.values)
        if mask is None:
            return self
        return replace(
            self,
            incoming=self.incoming.dropping(mask),
            outgoing=self.outgoing.dropping(mask.index_select(0, self.outgoing_entries)),
            blocks=[replace(block, weights=masks.drop(block.weights)) for block in self.blocks],
        )


def layers_of(field: ReceptiveField, device: torch.device, dtype: torch.dtype = torch.float32) -> list[Messages]:
    """Each layer's edges, first layer first. The first reads nodes type by type, the others in the field's order."""
    depth = len(field.within) - 1
    edges = field.sparse_edges(field.within[max(0, depth - 1)])
    built: dict[tuple[int, int, bool], Messages] = {}
    layers = []
    for hops in range(depth, 0, -1):
        shape = field.within[hops - 1], field.within[hops], hops == depth
        if shape not in built:
            places = field.places if hops == depth else np.arange(field.within[hops])
            built[shape] = _messages(field, edges, shape[0], places, device, dtype)
        layers.append(built[shape])
    return layers


def _messages(
    field: ReceptiveField, edges: Edges, count: int, places: np.ndarray, device: torch.device, dtype: torch.dtype
) -> Messages:
    """The edges into the first `count` nodes, from an input that holds node i in row `places[i]`."""
    end = np.searchsorted(edges.receivers, count)
    receivers = edges.receivers[:end]
    senders = places[edges.senders[:end]]
    weights = torch.tensor(edges.weights[:end], dtype=dtype, device=device)
    edge_types = indices(edges.edge_types[:end], device)
    order = np.argsort(senders, kind="stable")
    entries = indices(order, device)
    incoming = Csr.from_rows(receivers, senders, weights, (count, len(places)))
    outgoing = Csr.from_rows(senders[order], receivers[order], weights[entries], (len(places), count))
    blocks = [
        Block(
            torch.tensor(arc.mean[receiving], dtype=dtype, device=device),
            torch.tensor(field.numbers[arc.receiver][receiving], dtype=torch.int64, device=device),
            torch.tensor(places[field.numbers[arc.sender]], dtype=torch.int64, device=device),
            edge_type,
        )
        for edge_type, arc in enumerate(field.edge_types.arcs)
        if arc.is_dense and len(receiving := field.nodes_below(arc.receiver, count))
    ]
    return Messages(Wiring(incoming, edge_types), Wiring(outgoing, edge_types[entries]), entries, blocks)


def mix(states: Tensor, strengths: Tensor, messages: Messages, mask: Tensor | None, residual: bool) -> Tensor:
    """The sum over edge types t of `strengths[t] * A_t @ (states * mask)`, plus `states`' first rows if `residual`.

    Differentiable in `states` and `strengths`. No tensor of one row per edge, or one matrix per relation, is ever made.
    """
    return _Mix.apply(states, strengths, messages, mask, residual)


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, states: Tensor, strengths: Tensor, messages: Messages, mask: Tensor | None, residual: bool
    ) -> Tensor:
        sent = states if mask is None else states * mask
        mixed = messages.incoming.weighted(strengths).times(sent)
        for block in messages.blocks:
            received = block.weights @ sent.index_select(0, block.senders)
            mixed.index_add_(0, block.receivers, received.mul_(strengths[block.edge_type]))
        ctx.save_for_backward(sent, strengths)
        ctx.messages = messages
        ctx.mask = mask
        ctx.residual = residual
        return mixed.add_(states[: len(mixed)]) if residual else mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sent, strengths = ctx.saved_tensors
        messages = ctx.messages
        gradient = gradient.contiguous()
        incoming = messages.incoming
        per_edge = incoming.matrix.dots(gradient, sent) * incoming.matrix.values
        to_strengths = torch.zeros_like(strengths).index_add_(0, incoming.edge_types, per_edge)
        to_states = messages.outgoing.weighted(strengths).times(gradient)
        for block in messages.blocks:
            returned = block.weights.T @ gradient.index_select(0, block.receivers)
            to_strengths[block.edge_type] += (returned * sent.index_select(0, block.senders)).sum()
            to_states.index_add_(0, block.senders, returned.mul_(strengths[block.edge_type]))
        if ctx.mask is not None:
            to_states.mul_(ctx.mask)
        if ctx.residual:
            to_states[: len(gradient)].add_(gradient)
        return to_states, to_strengths, None, None, None
