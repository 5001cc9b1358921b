"""Neighbour sampling, as a thinner graph with the same nodes. Any teacher can take its view of that."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from hinctl.graph.hin import Arc, Graph, without_edges
from hinctl.graph.selection import Selection


def sampled(graph: Graph, selection: Selection, rows: np.ndarray, fan_out: int, draw: np.random.Generator) -> Graph:
    """Each node within reach of `rows` keeps at most `fan_out` of its edges in each relation."""
    if graph.isolates_rows:
        # An example's edges are a sample of its past already, and no other row's draw may change them.
        return graph
    frontier = graph.by_type(rows)
    reached = {name: np.zeros(size, bool) for name, size in graph.sizes.items()}
    kept: dict[Arc, list[np.ndarray]] = {arc: [] for arc in graph.arcs}
    for _ in range(selection.depth):
        senders: dict[str, list[np.ndarray]] = {}
        for name, nodes in frontier.items():
            reached[name][nodes] = True
        for arc in graph.arcs:
            if arc.relation.name in selection.edges and arc.receiver in frontier and not arc.is_dense:
                kept[arc].append(_some_entries(arc.weights.indptr, frontier[arc.receiver], fan_out, draw))
                senders.setdefault(arc.sender, []).append(arc.weights.indices[kept[arc][-1]])
        reached_next = {name: np.unique(np.concatenate(parts)) for name, parts in senders.items()}
        frontier = {name: nodes[~reached[name][nodes]] for name, nodes in reached_next.items()}
    return replace(graph, arcs=[_thinned(arc, parts) for arc, parts in kept.items()], whole=graph)


def _some_entries(offsets: np.ndarray, nodes: np.ndarray, fan_out: int, draw: np.random.Generator) -> np.ndarray:
    """Evenly spaced from a random start, so that every edge has the same chance and none is taken twice."""
    starts, degrees = offsets[nodes], offsets[nodes + 1] - offsets[nodes]
    counts = np.minimum(degrees, fan_out)
    owners = np.repeat(np.arange(len(nodes)), counts)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return starts[owners] + (places * degrees[owners] + draw.integers(np.maximum(degrees, 1))[owners]) // counts[owners]


def _thinned(arc: Arc, parts: list[np.ndarray]) -> Arc:
    if arc.is_dense:
        # A dense block's nodes would bring in every row, so they send but do not receive.
        return arc if arc.to_source else without_edges(arc, arc.weights.shape)
    whole = arc.weights
    entries = np.sort(np.concatenate([np.zeros(0, np.int64), *parts]))
    thin = whole.data[entries], whole.indices[entries], np.searchsorted(entries, whole.indptr)
    return Arc(arc.relation, arc.to_source, sparse.csr_array(thin, whole.shape))
