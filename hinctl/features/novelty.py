"""How often a new row brings a key that training does not have. The validation rows stand for new ones."""

import numpy as np

from hinctl.data.examples import Examples
from hinctl.features.feature import Feature
from hinctl.graph.hin import Graph
from hinctl.graph.metapaths import Step

# From this share on, as under a split by that key or by time, a key is taken to be always new.
ALWAYS = 0.9


def new_key_shares(graph: Graph, train: Examples, valid: Examples) -> dict[Step, float]:
    """For each of the target's foreign keys and entity columns."""
    shares: dict[Step, float] = {}
    for arc in graph.arcs:
        if arc.receiver == graph.target and arc.to_source and arc.relation.structural:
            named = arc.weights[valid.rows].indices
            if len(named) and not arc.relation.is_edge_table:
                shares[arc] = 1 - float(np.isin(named, arc.weights[train.rows].indices).mean())
    return shares


def always_new(graph: Graph, train: Examples, valid: Examples) -> set[Step]:
    return {step for step, share in new_key_shares(graph, train, valid).items() if share >= ALWAYS}


def needs_known_siblings(feature: Feature, steps: set[Step], graph: Graph) -> bool:
    """Whether it reads the other rows of a parent along one of `steps`. Validation rows have some; new rows do not.

    Where no test row is unseen, the rows to score are meant to be in the graph.
    """
    near = [cell.inner for cell in feature.cells if cell.inner and not cell.level and cell.step in steps]
    return graph.manifest.target.split["unseen"] > 0 and any(graph.target in one.path.node_types[1:] for one in near)
