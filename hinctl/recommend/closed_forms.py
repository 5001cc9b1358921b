"""Linear models of which targets go together, each from a binary matrix of sources by targets."""

from collections.abc import Iterator

import numpy as np
import scipy

from hinctl.data.database import Matrix
from hinctl.recommend.sparse_rows import degrees, scaled

# EASE is exact if there are no more sources than this, or no more targets. Its cost is the cube of that number.
MAX_EXACT = 6000
# Beyond that, each group of targets is regressed on itself and on the targets that go with it most.
GROUP, CONTEXT = 512, 1536
BLOCK_ENTRIES = 1 << 24
POWER_ITERATIONS = 4

# The targets that are solved for, the targets that they read, and the weights: [read, solved].
Columns = tuple[np.ndarray, np.ndarray, np.ndarray]


def ease(links: Matrix, penalties: np.ndarray, count: int) -> Matrix:
    """EASE (Steck, 2019): each target's links as a ridge regression on the other targets', which have `penalties`.

    With P the inverse of XᵀX plus the penalties, the weight from i to j is -P[i, j] / P[j, j]. Each i keeps `count`.
    """
    import torch  # Slow to import, and a student has its tables already.

    used = np.flatnonzero(np.bincount(links.indices, minlength=links.shape[1]))
    # On this scale every penalty is 1.
    scales = penalties[used].astype(np.float32) ** -0.5
    matrix = scaled(links[np.flatnonzero(np.diff(links.indptr))][:, used], columns=scales)
    is_by_sources = matrix.shape[0] <= min(MAX_EXACT, matrix.shape[1])
    best = torch.zeros(len(used), count)
    ends = torch.zeros(len(used), count, dtype=torch.int32)
    for solved, read, weights in _by_sources(matrix) if is_by_sources else _by_targets(matrix):
        block = torch.from_numpy(weights).mul_(torch.from_numpy(scales[read, None]))
        block.div_(torch.from_numpy(scales[solved]))
        places = torch.from_numpy(read)
        offered = torch.cat([best[places], block], dim=1)
        chosen = offered.abs().topk(count, sorted=False).indices
        best[places] = offered.gather(1, chosen)
        of_block = torch.from_numpy(solved).int()[(chosen - count).clamp_(min=0)]
        ends[places] = torch.where(chosen < count, ends[places].gather(1, chosen.clamp(max=count - 1)), of_block)
    rows, slots = best.numpy().nonzero()
    entries = used[rows].astype(np.int32), used[ends.numpy()[rows, slots]].astype(np.int32)
    return scipy.sparse.csr_array((best.numpy()[rows, slots], entries), (links.shape[1], links.shape[1]))


def _by_sources(matrix: Matrix) -> Iterator[Columns]:
    """P is I - XᵀKX, where K is the inverse of XXᵀ + I."""
    count = matrix.shape[1]
    if not count:
        return
    by_target = matrix.T.tocsr()
    solved = by_target @ _inverse(matrix @ by_target, matrix.shape[0])
    diagonal = 1 - np.asarray((by_target * solved).sum(axis=1)).ravel()
    right = np.ascontiguousarray((solved / diagonal[:, None]).T, np.float32)
    targets = np.arange(count)
    for rows in np.array_split(targets, 1 + count * count // BLOCK_ENTRIES):
        weights = by_target[rows] @ right
        weights[np.arange(len(rows)), rows] = 0
        yield targets, rows, weights


def _by_targets(matrix: Matrix) -> Iterator[Columns]:
    by_target = matrix.T.tocsr()
    everything = np.arange(matrix.shape[1])
    for group, read in _groups(matrix, by_target) if len(everything) > MAX_EXACT else [(everything, everything)]:
        columns = by_target[read]
        inverse = _inverse(columns @ columns.T.tocsr(), len(group))
        weights = inverse / -inverse.diagonal()
        np.fill_diagonal(weights, 0)
        yield group, read, weights


def _groups(matrix: Matrix, by_target: Matrix) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each group, and all that it reads, itself first. A group forms around the most linked target that is left."""
    of_sources, of_targets = degrees(matrix)
    walk = scaled(by_target, columns=1 / of_sources)
    is_left = np.ones(len(of_targets), bool)

    def reached(weights: np.ndarray) -> np.ndarray:
        return walk @ (matrix @ weights.astype(np.float32))

    while is_left.any():
        left = np.flatnonzero(is_left)
        seed = np.arange(len(is_left)) == left[of_targets[left].argmax()]
        near = reached(seed)
        near = near / near.sum() + (further := reached(near)) / further.sum()
        group = left[np.argsort(-(near / np.sqrt(of_targets))[left], kind="stable")[:GROUP]]
        is_left[group] = False
        affinity = reached(np.isin(np.arange(len(is_left)), group))
        affinity[group] = -1
        yield group, np.append(group, np.argsort(-affinity, kind="stable")[: min(CONTEXT, len(is_left) - len(group))])


def _inverse(gram: Matrix, columns: int) -> np.ndarray:
    """The first `columns` of the inverse of `gram` + I."""
    import torch

    dense = torch.from_numpy(gram.toarray())
    dense.diagonal().add_(1)
    factor, failure = torch.linalg.cholesky_ex(dense)
    if failure:
        # Targets with very many links in common need more digits.
        factor = torch.linalg.cholesky(torch.from_numpy(gram.toarray()).double() + torch.eye(len(dense)))
    if columns == len(dense):
        return np.ascontiguousarray(torch.cholesky_inverse(factor).float().numpy())
    return np.ascontiguousarray(torch.cholesky_solve(torch.eye(len(dense), columns).to(factor), factor).float().numpy())


def singular_vectors(matrix: Matrix, rank: int) -> np.ndarray:
    """The leading ones on the side of the columns, by subspace iteration: [columns, rank]. Those it lacks are 0."""
    import torch

    width = min(rank + rank // 4, *matrix.shape)
    across = matrix.T.tocsr()
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(POWER_ITERATIONS):
        basis = torch.linalg.qr(torch.from_numpy(across @ (matrix @ basis))).Q.contiguous().numpy()
    image = torch.from_numpy(matrix @ basis)
    strengths, rotation = torch.linalg.eigh((image.T @ image).double())
    rotation = (rotation * (strengths > 1e-6 * strengths[-1])).flip(1)[:, :rank].float()
    return np.pad((torch.from_numpy(basis) @ rotation).numpy(), ((0, 0), (0, rank - rotation.shape[1])))
