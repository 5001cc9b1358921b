"""A target row's peers: the other rows that share a value or a parent with it, or are linked to it."""

import numpy as np
from scipy import sparse

from hinctl.data.database import Matrix
from hinctl.graph.hin import Arc, Graph, scale_rows
from hinctl.graph.selection import Selection


def peer_arcs(graph: Graph, selection: Selection) -> list[Arc]:
    """The target's sparse relations that the selection uses, for messages or for the identities at their end."""
    return [
        arc
        for arc in graph.arcs
        if arc.receiver == graph.target
        and not graph.isolates_rows
        and not arc.is_dense
        and (arc.relation.name in selection.edges or (arc.sender != graph.target and arc.sender in selection.nodes))
    ]


def peer_step(graph: Graph, arcs: list[Arc]) -> list[Matrix]:
    """Two matrices whose product averages over each row's peers, the row itself left out.

    Each shared node splits one vote among its rows. The product would be dense at a hub, and is never formed. New rows
    receive from their peers but send to none: after a few steps all rows are smoothed to nearly the same value, so any
    change in it would shift every score.
    """
    count = arcs[0].weights.shape[0]
    identity = sparse.eye_array(count, dtype=np.float32, format="csr")
    is_seen = sparse.diags_array((np.arange(count) < graph.seen[arcs[0].receiver]).astype(np.float32), format="csr")
    out, back = [], []
    for arc in arcs:
        out.append(abs(arc.weights))
        voters = is_seen if arc.sender == arc.receiver else abs(graph.arc(arc.reverse).weights) @ is_seen
        back.append(scale_rows(voters, voters.sum(axis=1)))
    there = sparse.hstack(out, format="csr")
    here = sparse.vstack(back, format="csr")
    to_itself = (there * here.T).sum(axis=1)
    total = there @ here.sum(axis=1)
    # A row with no peer is left with rounding error.
    divisors = np.where(total - to_itself > 1e-4 * total, total - to_itself, np.inf)
    return [
        scale_rows(sparse.hstack([there, sparse.diags_array(-to_itself)], format="csr"), divisors),
        sparse.vstack([here, identity], format="csr"),
    ]
