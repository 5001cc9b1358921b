"""Meta-paths from the target back to the target, and the pairs of rows that they join."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from hinctl.graph.hin import Graph, kept_entries
from hinctl.graph.metapaths import MetaPath, extended, steps_of
from hinctl.graph.selection import Selection

# At each step a node leads on to at most this many others, drawn at random. So pairs grow with rows, not their square.
MAX_NEIGHBOURS = 32
# A block of anchors makes at most about this many numbers, one for each pair and class.
BLOCK_NUMBERS = 1 << 21
MAX_BLOCK_ROWS = 2048

# The node types along a meta-path, which is how users write one.
NodeTypes = tuple[str, ...]


def default_metapaths(graph: Graph, selection: Selection) -> list[NodeTypes]:
    """Out and back along each relation that the teacher uses at the target.

    A child row leads back to its own parent only, so a path through a child table goes on to what the child links to.
    """
    steps = steps_of(relation for relation in graph.manifest.relations if not relation.is_dense)
    kept = [step for step in steps if step.name in selection.edges]
    steps = kept or [step for step in steps if step.relation.structural]
    if graph.isolates_rows:
        # An example's latest keys join it to nearly every other.
        steps = [step for step in steps if graph.manifest.encoders_of(step.relation)[0].type == "category"]
    paths = []
    for path in extended([MetaPath(graph.target)], steps):
        (first,) = path.steps
        if path.end == graph.target:
            paths.append(path)
            continue
        onwards = [step for step in steps if step.to_source and step != first.reverse]
        halves = extended([path], onwards) if first.leads_to_children else [path]
        paths += [half.then(*half.backwards().steps) for half in halves]
    return list(dict.fromkeys(path.node_types for path in paths))


class Walk:
    """Follows one meta-path. Each step takes every relation between its two types."""

    def __init__(self, graph: Graph, path: NodeTypes, generator: np.random.Generator) -> None:
        self._generator = generator
        self._is_ordered = graph.isolates_rows
        classes = len(graph.manifest.target.classes)
        self._block_rows = min(MAX_BLOCK_ROWS, BLOCK_NUMBERS // (MAX_NEIGHBOURS * classes))
        self._steps = [self._thinned(_adjacency(graph, here, there)) for here, there in pairwise(path)]

    def pairs(self, anchors: np.ndarray) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
        """Blocks of anchors, each with the number of paths from each anchor to each neighbour."""
        for start in range(0, len(anchors), self._block_rows):
            block = anchors[start : start + self._block_rows]
            counts = self._steps[0][block]
            for step in self._steps[1:]:
                counts = self._thinned(counts @ step)
            if self._is_ordered:
                # Examples are numbered in the order of time, and none learns from a later one.
                counts = kept_entries(counts, counts.indices <= np.repeat(block, np.diff(counts.indptr)))
            yield block, counts

    def _thinned(self, matrix: sparse.csr_array) -> sparse.csr_array:
        sizes = np.diff(matrix.indptr)
        if sizes.max(initial=0) <= MAX_NEIGHBOURS:
            return matrix
        rows = np.repeat(np.arange(len(sizes)), sizes)
        shuffled = np.argsort(rows + self._generator.random(matrix.nnz), kind="stable")
        kept = shuffled[np.arange(matrix.nnz) - matrix.indptr[rows] < MAX_NEIGHBOURS]
        return sparse.csr_array((matrix.data[kept], (rows[kept], matrix.indices[kept])), matrix.shape)


def _adjacency(graph: Graph, here: str, there: str) -> sparse.csr_array:
    arcs = [arc for arc in graph.arcs if (arc.receiver, arc.sender) == (here, there)]
    # Where rows send no messages, a graph has the edges in one direction only.
    edges = (arc.weights if arc.to_source else graph.arc(arc.reverse).weights.T for arc in arcs)
    return sparse.csr_array(sum((matrix != 0).astype(np.float32) for matrix in edges))
