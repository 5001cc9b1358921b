"""How much of a trained model's graph new rows may change."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from hinctl.data.manifest import Manifest
from hinctl.graph.hin import Arc, Graph

# In one relation. Beside this many others, a row's own echo from the node is too faint to matter.
HUB_NEIGHBOURS = 32


def with_steady_hubs(graph: Graph, exempt: Mapping[str, np.ndarray] | None = None) -> Graph:
    """A hub does not hear the nodes that training did not see, unless it is `exempt`.

    What a hub says is nearly the same for all rows, so a model can lean on it as on a constant. If it changed,
    every score would shift. Other nodes do hear a new row, and echo it as they did the training rows.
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


def echoing_relations(manifest: Manifest) -> set[str]:
    """Those in which an unknown value becomes a node with no identity.

    It echoes its row, as a value that one training row had did. A word that one row has was never a node.
    """
    values = {each.name for each in manifest.node_types if each.kind == "values" and each.role != "derived"}
    words = {each.relation for each in manifest.encoders if each.type == "text"}
    return {each.name for each in manifest.relations if {each.source, each.target} & values} - words
