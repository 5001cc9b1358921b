"""Pre-propagation: every node hears the identities of a type before any relation is switched off.

This is what makes node switches independent of edge switches. docs/methods.md gives the rules and their reasons.
"""

import numpy as np
from scipy import sparse

from hinctl.graph.hin import Graph, Matrix
from hinctl.graph.selection import Selection

# A node that holds more identities than this, and would pass them to more nodes than this, is a hub.
HUB_SIZE = 32
DENSE_CHUNK_ENTRIES = 1 << 22


def prepropagate(graph: Graph, origin: str) -> dict[str, Matrix]:
    """For each type that `origin` reaches, a matrix of its nodes by the identities of `origin`."""
    if origin not in graph.spread:
        graph.spread[origin] = _spread(graph, origin)
    return graph.spread[origin]


def input_blocks(graph: Graph, selection: Selection, node_type: str) -> list[Matrix]:
    """A type's input features: what it heard from each selected type."""
    spreads = (prepropagate(graph, origin) for origin in selection.nodes)
    return [spread[node_type] for spread in spreads if node_type in spread]


def _spread(graph: Graph, origin: str) -> dict[str, Matrix]:
    identities = sparse.eye_array(graph.sizes[origin], graph.seen[origin], dtype=np.float32, format="csr")
    reached: dict[str, Matrix] = {origin: identities.toarray() if origin in graph.dense_types else identities}
    while True:
        heard: dict[str, Matrix] = {}
        for arc in graph.arcs:
            # A dense type's nodes touch every row, so whatever they heard would be the same for all.
            if arc.sender in reached and arc.receiver not in reached and arc.receiver not in graph.dense_types:
                block = (
                    arc.unit[:, : graph.seen[origin]] if arc.sender == origin else _relay(arc.unit, reached[arc.sender])
                )
                heard[arc.receiver] = _stronger(heard[arc.receiver], block) if arc.receiver in heard else block
        if not heard:
            return reached
        reached |= heard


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
    heard = np.zeros((edges.shape[0], held.shape[1]), np.float32)
    listening = np.flatnonzero(np.diff(edges.indptr))
    step = max(1, DENSE_CHUNK_ENTRIES // max(1, edges.nnz))
    for start in range(0, held.shape[1] if edges.nnz else 0, step):
        terms = held[edges.indices, start : start + step] * edges.data[:, None]
        heard[listening, start : start + step] = _peaks(terms, edges.indptr[listening])
    return heard


def _relay_sparse(edges: sparse.csr_array, held: sparse.csr_array) -> sparse.csr_array:
    shape = edges.shape[0], held.shape[1]
    audience = np.bincount(edges.indices, minlength=held.shape[0])
    is_hub = (np.diff(held.indptr) > HUB_SIZE) & (audience > HUB_SIZE)
    links = edges.tocoo()
    relayed = ~is_hub[links.col]
    # One row of terms for each edge. Leaving hubs out bounds them at HUB_SIZE times the size of the inputs.
    terms = held[links.col[relayed]]
    if not terms.nnz:
        return sparse.csr_array(shape, dtype=np.float32)
    counts = np.diff(terms.indptr)
    cells = np.repeat(links.row[relayed].astype(np.int64), counts) * shape[1] + terms.indices
    order = np.argsort(cells)
    cells, values = cells[order], (np.repeat(links.data[relayed], counts) * terms.data)[order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    return sparse.csr_array((_peaks(values, starts), np.divmod(cells[starts], shape[1])), shape)
