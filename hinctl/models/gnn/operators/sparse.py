"""Sparse matrices on a device, and their differentiable product with dense ones."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta state")


@dataclass(frozen=True)
class Cells:
    """The cells that a matrix's entries fall in, each once and in order. cuSPARSE takes no other form."""

    offsets: Tensor
    columns: Tensor
    of_entries: Tensor

    @classmethod
    def of(cls, offsets: Tensor, columns: Tensor, width: int) -> Self | None:
        """None if the entries have that form already."""
        starts = torch.arange(len(offsets), device=offsets.device) * width
        places = starts[:-1].repeat_interleave(offsets.diff(), output_size=len(columns)) + columns
        if (places.diff() > 0).all():
            return None
        distinct, of_entries = places.unique(return_inverse=True)
        return cls(torch.searchsorted(distinct, starts, out_int32=True), (distinct % width).int(), of_entries)


@dataclass(frozen=True)
class Csr:
    """Compressed rows. A row's columns may repeat and come in any order; repeats add up."""

    offsets: Tensor
    columns: Tensor
    values: Tensor
    width: int
    cells: Cells | None = None

    @classmethod
    def of(cls, offsets: np.ndarray, columns: np.ndarray, values: Tensor, width: int) -> Self:
        """On the device of `values`."""
        pattern = indices(offsets, values.device), indices(columns, values.device)
        return cls(*pattern, values, width, Cells.of(*pattern, width) if values.is_cuda else None)

    @classmethod
    def from_rows(cls, rows: np.ndarray, columns: np.ndarray, values: Tensor, shape: tuple[int, int]) -> Self:
        """From entries in ascending order of row."""
        return cls.of(np.searchsorted(rows, np.arange(shape[0] + 1)), columns, values, shape[1])

    @classmethod
    def from_scipy(cls, matrix: sparse.csr_array, device: torch.device, dtype: torch.dtype) -> Self:
        values = torch.tensor(matrix.data, dtype=dtype, device=device)
        return cls.of(matrix.indptr, matrix.indices, values, matrix.shape[1])

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    def scaled(self, factors: Tensor) -> Self:
        return replace(self, values=self.values * factors)

    def keeping(self, kept: Tensor) -> tuple[Self, Tensor]:
        """The matrix of the entries where `kept` is true, and where those entries were. For a CPU."""
        entries = kept.nonzero().squeeze(1)
        kept_before = torch.cat([self.offsets.new_zeros(1), kept.cumsum(0, dtype=self.offsets.dtype)])
        offsets = kept_before.index_select(0, self.offsets)
        columns = self.columns.index_select(0, entries)
        return replace(self, offsets=offsets, columns=columns, values=self.values.index_select(0, entries)), entries

    def times(self, dense: Tensor) -> Tensor:
        """The product with a dense matrix, outside autograd."""
        if not len(self.values):
            return dense.new_zeros(self.height, dense.shape[1])
        if dense.is_cuda:
            return self.as_torch() @ dense
        # Detached, the call takes the vectorised kernel and keeps no state for a backward pass.
        return embedding_bag(
            self.columns,
            dense.detach().contiguous(),
            self.offsets,
            mode="sum",
            per_sample_weights=self.values.detach(),
            include_last_offset=True,
        )

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """For each entry (i, j), the dot product of `left[i]` and `right[j]`."""
        if left.shape[1] and 0 < len((self.cells or self).columns) <= self.height * self.width:
            products = torch.sparse.sampled_addmm(self.as_torch(), left, right.T, beta=0).values()
            return products.index_select(0, self.cells.of_entries) if self.cells else products
        # That kernel refuses empty inputs, and a tiny matrix whose repeated entries outnumber its cells.
        return (left.repeat_interleave(self.offsets.diff(), dim=0) * right[self.columns]).sum(dim=1)

    def as_torch(self) -> Tensor:
        pattern, values = self.cells or self, self.values
        if self.cells:
            values = values.new_zeros(len(pattern.columns)).index_add_(0, self.cells.of_entries, values)
        shape = self.height, self.width
        return torch.sparse_csr_tensor(pattern.offsets, pattern.columns, values, shape, check_invariants=False)


def indices(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(array, dtype=torch.int32, device=device)


class SparseMatrix:
    """A constant matrix."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self._matrix = matrix
        self.rows = Csr.from_scipy(matrix, device, dtype)

    @cached_property
    def transposed(self) -> Csr:
        return Csr.from_scipy(self._matrix.T.tocsr(), self.rows.values.device, self.rows.values.dtype)

    def times(self, dense: Tensor, mask: Tensor | None = None) -> Tensor:
        """The product, differentiable in `dense`. `mask` scales the matrix's columns."""
        return _Product.apply(dense, self, mask)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.times(dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseMatrix, mask: Tensor | None) -> Tensor:
        ctx.matrix = matrix
        ctx.mask = mask
        rows = matrix.rows if mask is None else matrix.rows.scaled(mask.index_select(0, matrix.rows.columns))
        return rows.times(dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        product = ctx.matrix.transposed.times(gradient)
        return product if ctx.mask is None else product.mul_(ctx.mask[:, None]), None, None
