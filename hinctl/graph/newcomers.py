"""How much of a trained model's graph new rows may change."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from hinctl.graph.hin import Arc, Graph

# In one relation. Beside this many others, a row's own echo from the node is too faint to matter.
HUB_NEIGHBOURS = 32


def with_steady_hubs(graph: Graph, exempt: Mapping[str, np.ndarray] | None = None) -> Graph:
    """A hub does not hear the nodes that training did not see, unless it is `exempt`.

    What a hub says is nearly the same for all rows, so a model can lean on it as on a constant. Were it to change, every
    score would shift. Other nodes do hear a new row, which so gets the echo of itself that training rows had.
    """
    arcs = []
    for arc in graph.arcs:
        weights, seen = arc.weights, graph.seen[arc.sender]
        if not arc.is_dense and weights.shape[1] > seen:
            rows, columns = weights.tocoo().coords
            is_hub = np.bincount(rows[columns < seen], minlength=weights.shape[0]) > HUB_NEIGHBOURS
            is_hub[graph.seen[arc.receiver] :] = False
            is_hub &= ~exempt[arc.receiver] if exempt else True
            heard = ~is_hub[rows] | (columns < seen)
            weights = sparse.csr_array((weights.data[heard], (rows[heard], columns[heard])), weights.shape)
        arcs.append(Arc(arc.relation, arc.to_source, weights))
    return replace(graph, arcs=arcs, spread={})
