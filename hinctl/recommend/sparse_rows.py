"""Work on the rows of sparse matrices whose indices are in no order, as products leave them."""

from collections.abc import Iterator

import numpy as np
import scipy

from hinctl.data.database import Matrix

# Entries of the dense buffer that lookups go through. It stays in the cache.
BUFFER_ENTRIES = 1 << 19
# Multiplications in one block of a product, which bounds its memory.
BLOCK_WORK = 1 << 23


def row_of_entries(matrix: Matrix) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def entries_at(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`rows` are in ascending order. SciPy's own lookup would sort the matrix first, or scan a row for each entry."""
    height, width = matrix.shape
    step = max(1, BUFFER_ENTRIES // max(1, width))
    buffer = np.zeros(min(step, height) * width, matrix.dtype)
    offsets = np.arange(height) % step * width
    held = np.repeat(offsets, np.diff(matrix.indptr)) + matrix.indices
    wanted = offsets[rows] + columns
    found = np.empty(len(rows), matrix.dtype)
    bounds = np.append(np.arange(0, height, step), height)
    of_held, of_wanted = matrix.indptr[bounds].tolist(), np.searchsorted(rows, bounds).tolist()
    for block in range(len(bounds) - 1):
        own, asked = slice(*of_held[block : block + 2]), slice(*of_wanted[block : block + 2])
        buffer[held[own]] = matrix.data[own]
        found[asked] = buffer[wanted[asked]]
        buffer[held[own]] = 0
    return found


def largest_in_rows(values: np.ndarray, indptr: np.ndarray, count: int) -> np.ndarray:
    """The places in `values` of each row's `count` largest, row by row."""
    lengths = np.diff(indptr)
    places = np.full((len(lengths), count), -1)
    # Rows of like length are padded together. A row's width follows from its own length, and so then do its ties.
    widths = np.ceil(count * 2 ** (np.ceil(4 * np.log2(np.maximum(lengths, count) / count)) / 4)).astype(int)
    extended = np.pad(values, (0, widths.max(initial=0)))
    for width in np.unique(widths):
        rows = np.flatnonzero(widths == width)
        chosen = np.arange(width)[None, :]
        if width > count:
            windows = np.lib.stride_tricks.sliding_window_view(extended, width)
            padded = windows[indptr[rows]]
            padded[chosen >= lengths[rows, None]] = -np.inf
            chosen = np.argpartition(padded, -count, axis=1)[:, -count:]
        places[rows] = np.where(chosen < lengths[rows, None], indptr[rows, None] + chosen, -1)
    return places[places >= 0]


def pruned(matrix: Matrix, count: int, priorities: np.ndarray | None = None) -> Matrix:
    """Each row's `count` entries of the highest priority, by default of the greatest magnitude."""
    lengths = np.diff(matrix.indptr)
    if lengths.max(initial=0) <= count:
        return matrix
    places = largest_in_rows(np.abs(matrix.data) if priorities is None else priorities, matrix.indptr, count)
    indptr = np.append(0, np.cumsum(np.minimum(lengths, count))).astype(matrix.indptr.dtype)
    return scipy.sparse.csr_array((matrix.data[places], matrix.indices[places], indptr), matrix.shape)


def pruned_product(left: Matrix, right: Matrix, count: int) -> Matrix:
    """Block by block, since the whole product may not fit in memory."""
    work = binary(left) @ np.diff(right.indptr).astype(np.float64)
    blocks = [pruned(left[start:end] @ right, count) for start, end in spans_of(work, BLOCK_WORK)]
    return scipy.sparse.vstack(blocks, format="csr")


def spans_of(work: np.ndarray, limit: float) -> Iterator[tuple[int, int]]:
    """Stretches of places that each hold about `limit` of the work. There is always one."""
    ends = (np.flatnonzero(np.diff(np.cumsum(work) // limit)) + 1).tolist()
    return zip([0, *ends], [*ends, len(work)], strict=True)


def with_data(matrix: Matrix, data: np.ndarray) -> Matrix:
    return scipy.sparse.csr_array((data.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape)


def binary(matrix: Matrix) -> Matrix:
    """1 for each entry, even one of 0."""
    return with_data(matrix, np.ones(matrix.nnz, np.float32))


def scaled(matrix: Matrix, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Matrix:
    data = matrix.data if rows is None else matrix.data * np.repeat(rows, np.diff(matrix.indptr))
    return with_data(matrix, data if columns is None else data * columns[matrix.indices])


def degrees(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The entries in each row, and in each column, but at least 1."""
    counts = np.diff(matrix.indptr), np.bincount(matrix.indices, minlength=matrix.shape[1])
    return np.maximum(counts[0], 1).astype(np.float32), np.maximum(counts[1], 1).astype(np.float32)


def grown(matrix: Matrix, shape: tuple[int, int]) -> Matrix:
    """With empty rows and columns for nodes that came later."""
    if matrix.shape == shape:
        return matrix
    if isinstance(matrix, np.ndarray):
        return np.pad(matrix, ((0, shape[0] - matrix.shape[0]), (0, shape[1] - matrix.shape[1])))
    indptr = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), mode="edge")
    return scipy.sparse.csr_array((matrix.data, matrix.indices, indptr), shape)
