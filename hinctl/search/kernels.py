"""Similarities between target rows: one kernel for each meta-path and each type of identity at its end."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hinctl.engine.sparse import Csr
from hinctl.graph.hin import Arc, Graph, Matrix
from hinctl.graph.prepropagation import prepropagate

LONGEST_PATH = 3
# A column is multiplied densely once this share of the rows use it.
HEAVY_SHARE = 0.03
CHUNK_COLUMNS = 4096

Path = tuple[Arc, ...]


def paths_and_origins(graph: Graph) -> Iterator[tuple[Path, str]]:
    """Shortest first. No path steps straight back: pre-propagation has put what it would find on the type between."""
    paths: list[Path] = [()]
    for _ in range(LONGEST_PATH + 1):
        for path in paths:
            for origin in graph.sizes:
                if _end(graph, path) in prepropagate(graph, origin):
                    yield path, origin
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
