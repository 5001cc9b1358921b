"""What a student reads about one row."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from hinctl.graph.hin import Arc, Graph, Matrix, unit_length

# A key or value that this many rows have enters at half its weight.
HALF_WEIGHT_USES = 10


def student_inputs(graph: Graph, with_keys: bool) -> list[Matrix]:
    """Blocks with a row for each target row, each of about unit length.

    Without keys: the row's plain attributes. With keys: also its foreign keys and entity values, its partners in edge
    tables, and the keys and values in the rows that refer to it. Never the row's own key.
    """
    blocks: list[Matrix] = []
    for arc in _arcs_into(graph, graph.target):
        if arc.relation.structural and not with_keys:
            continue
        if not _is_from_children(arc):
            blocks.append(unit_length(_seen_part(graph, arc)))
        elif arc.sender != graph.target:
            blocks += _children(graph, arc)
    return [_favouring_the_common(block, graph.seen[graph.target]) for block in blocks]


def _favouring_the_common(block: Matrix, seen: int) -> Matrix:
    """Adam moves rare keys as fast as common ones, and would memorise rows by them before it learned any rule."""
    if isinstance(block, np.ndarray):
        return block
    uses = np.bincount(block[:seen].indices, minlength=block.shape[1])
    return sparse.csr_array(block * (uses / (uses + HALF_WEIGHT_USES)).astype(np.float32))


def _arcs_into(graph: Graph, node_type: str) -> Iterator[Arc]:
    return (arc for arc in graph.arcs if arc.receiver == node_type)


def _is_from_children(arc: Arc) -> bool:
    return arc.relation.kind == "link" and not arc.to_source


def _seen_part(graph: Graph, arc: Arc) -> Matrix:
    """A key that training never saw has no embedding, and so adds nothing."""
    return arc.weights[:, : graph.seen[arc.sender]]


def _children(graph: Graph, link: Arc) -> Iterator[Matrix]:
    """How many child rows there are, the bags of their keys and values, and the means of their numbers."""
    yield np.log1p(np.diff(link.weights.indptr), dtype=np.float32)[:, None] / np.float32(2)
    for arc in _arcs_into(graph, link.sender):
        if not _is_from_children(arc) and not arc.reverses(link):
            yield unit_length(link.mean @ _seen_part(graph, arc))
