"""Similarities between rows whose features are the product of a chain of matrices."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hinctl.data.database import Matrix
from hinctl.models.gnn.operators.sparse import Csr

# A column is multiplied densely once this share of the rows use it.
HEAVY_SHARE = 0.03
CHUNK_COLUMNS = 4096
# A sparse product with more terms than this is an average over many nodes, and a sketch describes it well.
MAX_EXACT_TERMS = 2_000_000
SKETCH_WIDTH = 256
# Where rows are this alike, centring leaves rounding error. Scaled up, that would make ridge's matrix singular.
MIN_VARIANCE_SHARE = 1e-4
SKETCH_CHUNK_ENTRIES = 1 << 26


def kernel(chain: list[Matrix], rows: np.ndarray) -> Tensor:
    """Z @ Z.T, centred, where Z is these rows of the chain's product."""
    gram = _gram(chain[0][rows], chain[1:])
    size = gram.diagonal().mean()
    means = gram.mean(dim=0)
    gram.sub_(means).sub_(means[:, None]).add_(means.mean())
    return gram if gram.diagonal().mean() > MIN_VARIANCE_SHARE * size else gram.zero_()


def _gram(first: Matrix, rest: list[Matrix]) -> Tensor:
    """The Gram matrix of a chain's product. Where the chain narrows, as at a hub, the product is never formed."""
    if not rest:
        return _self_product(first)
    following = rest[0]
    if not isinstance(first, np.ndarray):
        used = np.unique(first.indices)
        first, following = first[:, used], following[used]
    if first.shape[1] < first.shape[0]:
        return times(first, times(first, _gram(following, rest[1:])).T)
    if sparse.issparse(following) and _terms(first, following) > MAX_EXACT_TERMS:
        return _sketched_gram([first, following, *rest[1:]])
    return _gram(first @ following, rest[1:])


def _terms(first: Matrix, following: sparse.csr_array) -> int:
    if isinstance(first, np.ndarray):
        return len(first) * following.nnz
    return int(np.diff(following.indptr)[first.indices].sum(dtype=np.int64))


def exact_rows(chain: list[Matrix], rows: np.ndarray) -> Matrix | None:
    """These rows of the chain's product, unless they are averages over too many nodes."""
    product = chain[0][rows]
    for matrix in chain[1:]:
        if sparse.issparse(matrix) and _terms(product, matrix) > 4 * MAX_EXACT_TERMS:
            return None
        product = product @ matrix
    return product


def sketched(matrix: Matrix) -> Matrix:
    """Its columns added, with random signs, into a few. Dot products between rows stay about the same."""
    if (width := matrix.shape[1]) <= SKETCH_WIDTH:
        return matrix
    draw = np.random.default_rng(width)
    signs = draw.choice(np.array([-1, 1], np.float32), width)
    buckets = draw.permutation(width) % SKETCH_WIDTH
    return matrix @ sparse.csr_array((signs, buckets, np.arange(width + 1)), (width, SKETCH_WIDTH))


def _sketched_gram(chain: list[Matrix]) -> Tensor:
    steps = chain[:-1]
    last = sketched(chain[-1])
    chunk = max(1, SKETCH_CHUNK_ENTRIES // max(matrix.shape[0] for matrix in chain))
    parts = []
    for start in range(0, last.shape[1], chunk):
        columns = last[:, start : start + chunk]
        part = torch.tensor(columns.toarray() if sparse.issparse(columns) else columns)
        for matrix in reversed(steps):
            part = times(matrix, part)
        parts.append(part)
    features = torch.cat(parts, dim=1)
    return features @ features.T


def times(matrix: Matrix, dense: Tensor) -> Tensor:
    if isinstance(matrix, np.ndarray):
        return torch.tensor(matrix) @ dense
    return Csr.from_scipy(matrix, dense.device, dense.dtype).times(dense)


def _self_product(matrix: Matrix) -> Tensor:
    if isinstance(matrix, np.ndarray):
        dense = torch.tensor(matrix)
        return dense @ dense.T
    columns = sparse.csc_array(matrix)
    is_heavy = np.diff(columns.indptr) > HEAVY_SHARE * matrix.shape[0]
    light = columns[:, np.flatnonzero(~is_heavy)]
    heavy = np.flatnonzero(is_heavy)
    gram = torch.from_numpy((light @ light.T).toarray(order="C"))
    for start in range(0, len(heavy), CHUNK_COLUMNS):
        gram += _self_product(columns[:, heavy[start : start + CHUNK_COLUMNS]].toarray())
    return gram
