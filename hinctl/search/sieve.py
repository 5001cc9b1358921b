"""A closed-form score for any selection: the exact leave-one-out error of ridge regression on its kernels."""

import numpy as np
import torch
from scipy.linalg import cholesky, get_lapack_funcs
from torch import Tensor

from hinctl.engine.kernel_bank import KernelBank, bank_terms
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection

# Relative to a kernel whose diagonal has mean 1. Fitted to each graph, it ranked real trainings no better.
PENALTY = 1.0
# Added for each switch that is on, so that one which changes nothing ends up off.
SWITCH_COST = 2e-4


class Sieve:
    """Uses the training and validation labels, or a seeded sample of them where they are too many."""

    def __init__(self, graph: Graph, seed: int, device: torch.device) -> None:
        self.bank = KernelBank(graph, bank_terms(graph), graph.known, seed, device)

    def score(self, selection: Selection) -> float:
        bank, weights = self.bank, self.bank.untrained_weights(selection)
        total = torch.zeros_like(bank.kernels[0])
        for index in np.flatnonzero(weights):
            total.add_(bank.kernels[index], alpha=weights[index])
        error = bank.unexplained(leave_one_out(bank.system(total, PENALTY), bank.labels))
        return error.item() + SWITCH_COST * (len(selection.nodes) + len(selection.edges))


def leave_one_out(matrix: Tensor, labels: Tensor) -> Tensor:
    """Each row's residual had it been left out, given the lower triangle of kernel + penalty * I."""
    factor = _inverse_factor(matrix)
    return factor.T @ (factor @ labels) / factor.square().sum(dim=0)[:, None]


def _inverse_factor(matrix: Tensor) -> Tensor:
    """The inverse of the Cholesky factor. Torch has no triangular inverse; LAPACK's takes a third of a solve's work."""
    if matrix.is_cuda:
        identity = torch.eye(len(matrix), device=matrix.device)
        return torch.linalg.solve_triangular(torch.linalg.cholesky(matrix), identity, upper=False)
    factor = cholesky(matrix.numpy(), lower=True, check_finite=False)
    return torch.from_numpy(get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)[0])
