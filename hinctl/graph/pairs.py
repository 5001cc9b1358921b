"""The pairs of a link task. Each row of their `Examples` is a relation's number, a source, a target and a cut-off."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import scipy

from hinctl.data.database import Database, Matrix
from hinctl.data.examples import Examples
from hinctl.data.manifest import Relation
from hinctl.graph.hin import Graph, kept_entries
from hinctl.graph.metapaths import MetaPath, Step, extended

BLOCK_ENTRIES = 1 << 24
REDRAWS = 8


def pairs_of(examples: Examples, relation: int, linked: bool) -> np.ndarray:
    return examples.rows[(examples.rows[:, 0] == relation) & (examples.labels[:, 0] == linked), 1:3]


def known_links(graph: Graph, examples: Examples, relation: int) -> Matrix:
    """Sources by targets."""
    ends = graph.manifest.predicted[relation]
    pairs = pairs_of(examples, relation, linked=True)
    shape = graph.sizes[ends.source], graph.sizes[ends.target]
    return either_way(ends, scipy.sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape))


def either_way(relation: Relation, links: Matrix) -> Matrix:
    """Within one type a link is also its reverse."""
    return scipy.sparse.csr_array(links + links.T) if relation.source == relation.target else links


def without_links(database: Database, links: list[Matrix]) -> Database:
    """`links` has a matrix for each predicted relation. Those pairs go from every predicted relation of its types."""
    cells = dict(database.cells)
    predicted = database.manifest.predicted
    for ends, hidden in zip(predicted, links, strict=True):
        for relation in (one for one in predicted if (one.source, one.target) == (ends.source, ends.target)):
            edges = cells[relation.name]
            if edges.nnz:
                cells[relation.name] = kept_entries(edges, hidden[edges.tocoo().coords] == 0)
    return replace(database, cells=cells)


def drawn_negatives(graph: Graph, relation: int, sources: np.ndarray, excluded: Matrix, links: Examples) -> np.ndarray:
    """For each of `sources`, a pair that is not `excluded`, where there is one. The same for every model and seed.

    Two-hop negatives may be reached by `links`.
    """
    draw = np.random.default_rng(0)
    if graph.manifest.target.negatives == "two_hop":
        pairs = _two_hop(_routes(graph, relation, links), sources, excluded, draw)
        if len(pairs):
            return pairs
    found = []
    for _ in range(REDRAWS):
        pairs = np.column_stack([sources, draw.integers(excluded.shape[1], size=len(sources))])
        is_link = excluded[tuple(pairs.T)] if len(pairs) else np.zeros(0, bool)
        found.append(pairs[~is_link])
        sources = sources[is_link]
    # These sources link to most targets.
    for source, count in zip(*np.unique(sources, return_counts=True), strict=True):
        if len(open_targets := np.flatnonzero(excluded[[source]].toarray()[0] == 0)):
            found.append(np.column_stack([np.full(count, source), draw.choice(open_targets, count)]))
    return np.concatenate(found)


def _routes(graph: Graph, relation: int, links: Examples) -> list[tuple[Matrix, Matrix]]:
    """Each way from a source to a target in two steps. As in HGB, a held-out link can be a step."""
    edges: dict[Step, Matrix] = {arc: abs(arc.weights) for arc in graph.arcs if arc.relation.structural}
    for index, predicted in enumerate(graph.manifest.predicted):
        matrix = known_links(graph, links, index)
        edges |= {Step(predicted, True): matrix, Step(predicted, False): matrix.T.tocsr()}
    ends = graph.manifest.predicted[relation]
    paths = extended(extended([MetaPath(ends.source)], list(edges)), list(edges))
    return [(edges[path.steps[0]], edges[path.steps[1]]) for path in paths if path.end == ends.target]


def _two_hop(
    routes: list[tuple[Matrix, Matrix]], sources: np.ndarray, excluded: Matrix, draw: np.random.Generator
) -> np.ndarray:
    """HGB's negatives: drawn evenly, with replacement, from the targets that are two steps from the source."""
    found = [np.zeros((0, 2), np.int64)]
    if not routes:
        return found[0]
    for block in np.array_split(sources, max(1, len(sources) * excluded.shape[1] // BLOCK_ENTRIES)):
        distinct, places = np.unique(block, return_inverse=True)
        near = reduce(add, (first[distinct] @ second for first, second in routes))
        reached = scipy.sparse.csr_array(near.astype(bool) > excluded[distinct])
        counts = np.diff(reached.indptr)[places]
        picks = reached.indptr[places] + (draw.random(len(block)) * counts).astype(np.int64)
        found.append(np.column_stack([block[counts > 0], reached.indices[picks[counts > 0]]]))
    return np.concatenate(found)
