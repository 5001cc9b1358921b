"""Similarities between target rows: one kernel for each meta-path and each type of identity at its end."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hinctl.engine.sparse import Csr
from hinctl.graph.hin import Arc, Graph, Matrix, unit_length
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import Selection, atomic

LONGEST_PATH = 3
# Of one length.
MOST_PATHS = 1024
# A column is multiplied densely once this share of the rows use it.
HEAVY_SHARE = 0.03
CHUNK_COLUMNS = 4096

Path = tuple[Arc, ...]
# A path from the target, and the type of the identities at its end.
Term = tuple[Path, str]


def paths_and_origins(graph: Graph, selection: Selection | None = None) -> Iterator[Term]:
    """The terms of a selection, or all, shortest path first.

    No path steps straight back: pre-propagation has put what it would find on the type between.
    """
    selection = selection or atomic(graph.manifest)
    arcs = [arc for arc in graph.arcs if arc.relation.name in selection.edges]
    paths: list[Path] = [()]
    for _ in range(min(selection.depth, LONGEST_PATH) + 1):
        # A caller may keep only the first of these, so the paths take turns, each with its nearest origins first.
        paths = sorted(paths, key=lambda path: not all(arc.relation.structural for arc in path))[:MOST_PATHS]
        by_path = [[(path, origin) for origin in _origins(graph, selection, _end(graph, path))] for path in paths]
        yield from (term for turn in zip_longest(*by_path) for term in turn if term)
        paths = [
            (*path, arc)
            for path in paths
            for arc in arcs
            if arc.receiver == _end(graph, path) and not (path and _steps_back(path[-1], arc))
        ]


def chain(graph: Graph, rows: np.ndarray, term: Term, unit_rows: bool = False) -> list[Matrix]:
    """Matrices whose product is the rows' averages, along the path, of what its end heard from the origin.

    With `unit_rows`, a node that heard many identities counts no more than one that heard few.
    """
    path, origin = term
    held = prepropagate(graph, origin)[_end(graph, path)]
    first, *rest = *(arc.mean for arc in path), unit_length(held) if unit_rows else held
    return [first[rows], *rest]


def kernel(matrices: list[Matrix]) -> Tensor:
    """Z @ Z.T, centred, where Z is the product of a chain."""
    gram = _gram(matrices[0], matrices[1:])
    means = gram.mean(dim=0)
    return gram.sub_(means).sub_(means[:, None]).add_(means.mean())


def _origins(graph: Graph, selection: Selection, node_type: str) -> list[str]:
    """The types whose identities reach this one, in the order in which they arrive."""
    reached = {origin: list(prepropagate(graph, origin)) for origin in selection.nodes}
    return sorted(
        (origin for origin in reached if node_type in reached[origin]),
        key=lambda origin: reached[origin].index(node_type),
    )


def _end(graph: Graph, path: Path) -> str:
    return path[-1].sender if path else graph.target


def _steps_back(last: Arc, arc: Arc) -> bool:
    return arc.reverses(last) or arc.sender == last.receiver != last.sender


def _gram(first: Matrix, rest: list[Matrix]) -> Tensor:
    """The Gram matrix of a chain's product. Where the chain narrows, as at a hub, the product is never formed."""
    if not rest:
        return _self_product(first)
    following = rest[0]
    if not isinstance(first, np.ndarray):
        used = np.unique(first.indices)
        first, following = first[:, used], following[used]
    if first.shape[1] < first.shape[0]:
        return _times(first, _times(first, _gram(following, rest[1:])).T)
    return _gram(first @ following, rest[1:])


def _times(matrix: Matrix, dense: Tensor) -> Tensor:
    if isinstance(matrix, np.ndarray):
        return torch.tensor(matrix) @ dense
    return Csr.from_scipy(matrix, dense.device, dense.dtype).times(dense)


def _self_product(matrix: Matrix) -> Tensor:
    if isinstance(matrix, np.ndarray):
        dense = torch.tensor(matrix)
        return dense @ dense.T
    columns = sparse.csc_array(matrix)
    is_heavy = np.diff(columns.indptr) > HEAVY_SHARE * matrix.shape[0]
    light, heavy = columns[:, np.flatnonzero(~is_heavy)], np.flatnonzero(is_heavy)
    gram = torch.from_numpy((light @ light.T).toarray(order="C"))
    for start in range(0, len(heavy), CHUNK_COLUMNS):
        gram += _self_product(columns[:, heavy[start : start + CHUNK_COLUMNS]].toarray())
    return gram
