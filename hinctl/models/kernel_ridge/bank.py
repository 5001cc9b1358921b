"""Many kernels on a sample of labelled rows, and the exact leave-one-out error of ridge regression on their sum."""

import math
import time

import numpy as np
import torch
from scipy.linalg import cholesky, get_lapack_funcs
from torch import Tensor

from hinctl.data.database import Matrix
from hinctl.data.examples import Examples
from hinctl.models.kernel_ridge.gram import kernel
from hinctl.progress import progress

MAX_ROWS = 1500
KERNEL_BYTES = 768 << 20
# A kernel whose rows vary less than this is rounding error.
MIN_VARIANCE = 1e-7


class KernelBank:
    """Holds the kernel of each chain in turn, until there are `max_kernels` or the `deadline` has passed."""

    def __init__(
        self,
        chains: list[list[Matrix]],
        examples: Examples,
        seed: int,
        device: torch.device,
        title: str | None = None,
        deadline: float = math.inf,
        max_kernels: int | None = None,
    ) -> None:
        count = min(len(examples), MAX_ROWS, math.isqrt(KERNEL_BYTES // (2 * len(chains))))
        self.sample = known = examples.stratified(count, seed)
        centred = (known.labels - known.labels.mean(axis=0)) / (np.ptp(known.labels * 1.0) or 1)
        self.labels = torch.tensor(centred, dtype=torch.float32, device=device)
        self._together = None
        if known.groups is not None and 1 < len(np.unique(known.groups)) < count:
            self._together = torch.tensor(known.groups[:, None] == known.groups, device=device)
        # Kernels are symmetric, so only their upper triangles are kept.
        self._triangle = torch.ones(count, count, dtype=torch.bool).triu().flatten().nonzero().squeeze(1).to(device)
        kernels = torch.empty(len(chains), len(self._triangle), device=device)
        variances = []
        with progress(title, len(chains)) as advance:
            for chain, stored in zip(chains, kernels, strict=True):
                matrix = kernel(chain, known.rows).to(device)
                variances.append(matrix.diagonal().mean().item())
                torch.index_select(matrix.flatten(), 0, self._triangle, out=stored)
                advance("")
                if time.monotonic() > deadline or len(variances) == max_kernels:
                    break
        self.kernels = kernels[: len(variances)]
        self.variances = np.array(variances)
        # What brings each kernel's diagonal to a mean of 1.
        self.scales = 1 / np.where(self.variances < MIN_VARIANCE, np.inf, self.variances)

    def inverse(self, total: Tensor) -> Tensor:
        """The inverse of ridge regression's matrix, for a weighted sum of `kernels` and a penalty of 1."""
        lower = self._system(total).tril()
        return torch.linalg.inv(lower + lower.tril(-1).T)

    def error(self, total: Tensor) -> Tensor:
        """The squared error of each row, or group of rows, had it been left out, as a share of the labels' variance."""
        if self._together is not None:
            inverse = self.inverse(total)
            residuals = torch.linalg.solve(inverse * self._together, inverse @ self.labels)
        elif total.requires_grad or total.is_cuda:
            inverse = self.inverse(total)
            residuals = inverse @ self.labels / inverse.diagonal()[:, None]
        else:
            factor = _inverse_factor(self._system(total))
            residuals = factor.T @ (factor @ self.labels) / factor.square().sum(dim=0)[:, None]
        return residuals.square().sum() / self.labels.square().sum().clamp(min=1e-9)

    def _system(self, total: Tensor) -> Tensor:
        """Only the lower triangle is meant."""
        count = len(self.labels)
        matrix = total.new_zeros(count * count).index_copy_(0, self._triangle, total).view(count, count)
        # The constant is the intercept's kernel.
        matrix.add_(1).diagonal().add_(1)
        return matrix.T


def _inverse_factor(matrix: Tensor) -> Tensor:
    """The inverse of the Cholesky factor. Torch has no triangular inverse; LAPACK's takes a third of a solve's work."""
    factor = cholesky(matrix.numpy(), lower=True, check_finite=False)
    return torch.from_numpy(get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)[0])
