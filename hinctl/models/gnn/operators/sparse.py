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
class Csr:
    """Compressed rows. A row's columns may repeat and come in any order; repeats add up."""

    offsets: Tensor
    columns: Tensor
    values: Tensor
    width: int

    @classmethod
    def from_rows(cls, rows: np.ndarray, columns: np.ndarray, values: Tensor, shape: tuple[int, int]) -> Self:
        """From entries in ascending order of row, on the device of `values`."""
        offsets = np.searchsorted(rows, np.arange(shape[0] + 1))
        return cls(indices(offsets, values.device), indices(columns, values.device), values, shape[1])

    @classmethod
    def from_scipy(cls, matrix: sparse.csr_array, device: torch.device, dtype: torch.dtype) -> Self:
        values = torch.tensor(matrix.data, dtype=dtype, device=device)
        return cls(indices(matrix.indptr, device), indices(matrix.indices, device), values, matrix.shape[1])

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    def scaled(self, factors: Tensor) -> Self:
        return replace(self, values=self.values * factors)

    def keeping(self, kept: Tensor) -> tuple[Self, Tensor]:
        """The matrix of the entries where `kept` is true, and where those entries were."""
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
        if left.shape[1] and 0 < len(self.values) <= self.height * self.width:
            return torch.sparse.sampled_addmm(self.as_torch(), left, right.T, beta=0).values()
        # That kernel refuses empty inputs, and a tiny matrix whose repeated entries outnumber its cells.
        return (left.repeat_interleave(self.offsets.diff(), dim=0) * right[self.columns]).sum(dim=1)

    def as_torch(self) -> Tensor:
        shape = self.height, self.width
        return torch.sparse_csr_tensor(self.offsets, self.columns, self.values, shape, check_invariants=False)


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
