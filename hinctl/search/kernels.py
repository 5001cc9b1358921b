"""Similarities between target rows: one kernel for each meta-path and each type of identity at its end."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hinctl.engine.sparse import Csr
from hinctl.graph.hin import Arc, Graph, Matrix
from hinctl.graph.prepropagation import prepropagate

LONGEST_PATH = 3
# Of one length.
MOST_PATHS = 1024
# A column is multiplied densely once this share of the rows use it.
HEAVY_SHARE = 0.03
CHUNK_COLUMNS = 4096

Path = tuple[Arc, ...]


def paths_and_origins(graph: Graph) -> Iterator[tuple[Path, str]]:
    """Shortest first. No path steps straight back: pre-propagation has put what it would find on the type between."""
    paths: list[Path] = [()]
    for _ in range(LONGEST_PATH + 1):
        # A search may keep only the first of these, so the paths take turns, each with its nearest origins first.
        paths = sorted(paths, key=lambda path: not all(arc.relation.structural for arc in path))[:MOST_PATHS]
        by_path = [[(path, origin) for origin in _origins(graph, _end(graph, path))] for path in paths]
        yield from (term for turn in zip_longest(*by_path) for term in turn if term)
        paths = [
            (*path, arc)
            for path in paths
            for arc in graph.arcs
            if arc.receiver == _end(graph, path) and not (path and _steps_back(path[-1], arc))
        ]


def kernel(graph: Graph, rows: np.ndarray, path: Path, origin: str) -> Tensor:
    """Z @ Z.T, centred, where Z holds the rows' averages along `path` of what its end heard from `origin`."""
    first, *rest = *(arc.mean for arc in path), prepropagate(graph, origin)[_end(graph, path)]
    gram = _gram(first[rows], rest)
    means = gram.mean(dim=0)
    return gram.sub_(means).sub_(means[:, None]).add_(means.mean())


def _origins(graph: Graph, node_type: str) -> list[str]:
    """The types whose identities reach this one, in the order in which they arrive."""
    reached = {origin: list(prepropagate(graph, origin)) for origin in graph.sizes}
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
