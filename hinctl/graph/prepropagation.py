"""Pre-propagation: every node receives the identities of a type before any relation is switched off.

This is what makes node switches independent of edge switches. docs/methods.md gives the rules and their reasons.
"""

from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import embedding_bag

from hinctl.data.database import Matrix
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection

# A node that holds more identities than this, and would pass them to more nodes than this, is a hub.
HUB_SIZE = 32
DENSE_CHUNK_ENTRIES = 1 << 22


def prepropagate(graph: Graph, origin: str, mean: bool = False) -> dict[str, Matrix]:
    """For each type that `origin` reaches, a matrix of its nodes by the identities of `origin`.

    A node aggregates its neighbours' values by the largest magnitude, or by their `mean`.
    """
    graph = graph.whole or graph
    if (origin, mean) not in graph.propagated:
        graph.propagated[origin, mean] = _propagate(graph, origin, mean)
    return graph.propagated[origin, mean]


def input_blocks(graph: Graph, selection: Selection, node_type: str) -> list[Matrix]:
    """A type's input features: what it received from each selected type."""
    by_origin = (prepropagate(graph, origin) for origin in selection.nodes)
    return [propagated[node_type] for propagated in by_origin if node_type in propagated]


def _propagate(graph: Graph, origin: str, mean: bool) -> dict[str, Matrix]:
    identities = sparse.eye_array(graph.sizes[origin], graph.seen[origin], dtype=np.float32, format="csr")
    reached: dict[str, Matrix] = {origin: identities.toarray() if origin in graph.dense_types else identities}
    while True:
        received: dict[str, list[Matrix]] = {}
        for arc in (arc for arc in graph.arcs if arc.to_source or not graph.isolates_rows):
            # A dense type's nodes touch every row, so whatever they received would be the same for all.
            if arc.sender in reached and arc.receiver not in reached and arc.receiver not in graph.dense_types:
                held = reached[arc.sender]
                if arc.sender == origin:
                    block = arc.unit[:, : graph.seen[origin]]
                else:
                    edges = _without_hubs(arc.mean if mean else arc.unit, held, graph.seen[arc.receiver])
                    block = edges @ held if mean else _relay(edges, held)
                received.setdefault(arc.receiver, []).append(block)
        if not received:
            return reached
        reached |= {name: _mean(blocks) if mean else reduce(_stronger, blocks) for name, blocks in received.items()}


def _mean(blocks: list[Matrix]) -> Matrix:
    return blocks[0] if len(blocks) == 1 else reduce(add, blocks) * np.float32(1 / len(blocks))


def _without_hubs(edges: sparse.csr_array, held: Matrix, seen: int) -> sparse.csr_array:
    """Leaving hubs out bounds what is relayed at HUB_SIZE times the size of the inputs.

    Only the `seen` receivers count, or attaching many rows would change the features that the model was trained on.
    """
    if isinstance(held, np.ndarray):
        return edges
    receivers = np.bincount(edges.indices[: edges.indptr[seen]], minlength=held.shape[0])
    is_hub = (np.diff(held.indptr) > HUB_SIZE) & (receivers > HUB_SIZE)
    entries = edges.tocoo()
    relayed = ~is_hub[entries.col]
    return sparse.csr_array((entries.data[relayed], (entries.row[relayed], entries.col[relayed])), edges.shape)


def _stronger(first: Matrix, second: Matrix) -> Matrix:
    """Entry by entry, the value of larger magnitude; of two opposite ones, the positive."""
    if isinstance(first, np.ndarray):
        return _signed_peak(np.maximum(first, second), np.minimum(first, second))
    high, low = first.maximum(second), first.minimum(second)
    negative_wins = (high + low) < 0
    return (high - high * negative_wins + low * negative_wins).tocsr()


def _signed_peak(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return np.where(high >= -low, high, low)


def _peaks(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return _signed_peak(np.maximum.reduceat(values, starts), np.minimum.reduceat(values, starts))


def _relay(edges: sparse.csr_array, held: Matrix) -> Matrix:
    """The product `edges @ held`, with the strongest term in place of the sum of terms."""
    return _relay_dense(edges, held) if isinstance(held, np.ndarray) else _relay_sparse(edges, held)


def _relay_dense(edges: sparse.csr_array, held: np.ndarray) -> np.ndarray:
    received = np.zeros((edges.shape[0], held.shape[1]), np.float32)
    step = max(1, DENSE_CHUNK_ENTRIES // held.shape[1])
    starts = np.unique(np.searchsorted(edges.indptr, np.arange(0, edges.nnz, step)))
    for start, end in pairwise([*starts, len(received)]):
        part = edges[start:end]
        messages = torch.from_numpy(held[part.indices] * part.data[:, None])
        every = torch.arange(part.nnz)
        offsets = torch.from_numpy(part.indptr[:-1].astype(np.int64))
        high, low = (sign * embedding_bag(every, sign * messages, offsets, mode="max").numpy() for sign in (1, -1))
        received[start:end] = _signed_peak(high, low)
    return received


def _relay_sparse(edges: sparse.csr_array, held: sparse.csr_array) -> sparse.csr_array:
    shape = (edges.shape[0], held.shape[1])
    entries = edges.tocoo()
    # One message for each edge.
    messages = held[entries.col]
    if not messages.nnz:
        return sparse.csr_array(shape, dtype=np.float32)
    counts = np.diff(messages.indptr)
    cells = np.repeat(entries.row.astype(np.int64), counts) * shape[1] + messages.indices
    order = np.argsort(cells)
    cells = cells[order]
    values = (np.repeat(entries.data, counts) * messages.data)[order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    return sparse.csr_array((_peaks(values, starts), np.divmod(cells[starts], shape[1])), shape)
