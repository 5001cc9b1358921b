"""Rows of features that are partly sparse and partly dense, and the linear map that reads them."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from hinctl.data.database import Matrix
from hinctl.models.gnn.operators.dropout import DropoutMasks
from hinctl.models.gnn.operators.sparse import SparseMatrix


def side_by_side(blocks: Sequence[Matrix], count: int) -> tuple[sparse.csr_array, np.ndarray]:
    """The sparse blocks of `count` rows joined into one matrix, and the dense ones into another."""
    scattered = [block for block in blocks if not isinstance(block, np.ndarray)]
    full = [block for block in blocks if isinstance(block, np.ndarray)]
    empty = np.empty((count, 0), np.float32)
    return sparse.hstack([sparse.csr_array(empty), *scattered], format="csr"), np.hstack([empty, *full])


class Features:
    """Some rows of a list of blocks, on a device."""

    def __init__(self, blocks: Sequence[Matrix], rows: np.ndarray, device: torch.device) -> None:
        scattered, full = side_by_side([block[rows] for block in blocks], len(rows))
        self.sparse = SparseMatrix(scattered, device)
        self.dense = torch.tensor(full, device=device)


def widths(blocks: Sequence[Matrix]) -> tuple[int, int]:
    """The sparse and the dense width of these blocks as `Features`."""
    dense = sum(block.shape[1] for block in blocks if isinstance(block, np.ndarray))
    return sum(block.shape[1] for block in blocks) - dense, dense


class FeatureMap(nn.Module):
    def __init__(self, sparse_width: int, dense_width: int, out_width: int, deviation: float) -> None:
        super().__init__()
        self.sparse = nn.Parameter(torch.empty(sparse_width, out_width).normal_(std=deviation))
        self.dense = nn.Parameter(torch.empty(dense_width, out_width).normal_(std=deviation))
        self.bias = nn.Parameter(torch.zeros(out_width))

    def forward(self, features: Features, masks: DropoutMasks | None = None) -> Tensor:
        """`masks` drops whole sparse columns."""
        mask = masks.like(self.sparse[:, 0]) if masks and self.training else None
        projected = features.sparse.times(self.sparse, mask).add_(self.bias)
        return projected.addmm_(features.dense, self.dense) if len(self.dense) else projected
