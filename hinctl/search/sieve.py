"""A closed-form score for any selection: the exact leave-one-out error of ridge regression on its kernels."""

import math
from itertools import islice

import numpy as np
import torch
from scipy.linalg import cholesky, get_lapack_funcs
from torch import Tensor

from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.progress import progress
from hinctl.search.kernels import Path, kernel, paths_and_origins

MOST_ROWS = 1500
MOST_KERNELS = 1024
KERNEL_BYTES = 768 << 20
# Relative to a kernel whose diagonal has mean 1. Fitted to each graph, it ranked real trainings no better.
PENALTY = 1.0
# Added for each switch that is on, so that one which changes nothing ends up off.
SWITCH_COST = 2e-4
# A kernel whose rows vary less than this is rounding error.
LEAST_VARIANCE = 1e-5


class Sieve:
    """Uses the training and validation labels, or a seeded sample of them where they are too many."""

    def __init__(self, graph: Graph, seed: int, device: torch.device) -> None:
        self.graph = graph
        self.terms = list(islice(paths_and_origins(graph), MOST_KERNELS))
        count = min(len(graph.known), MOST_ROWS, math.isqrt(KERNEL_BYTES // (2 * len(self.terms))))
        known = graph.known.sample(count, seed)
        self.labels = torch.tensor(known.classes - known.classes.mean(axis=0), dtype=torch.float32, device=device)
        # Kernels are symmetric and the factorisation reads one triangle, so only that is kept.
        self.triangle = torch.ones(count, count, dtype=torch.bool).triu().flatten().nonzero().squeeze(1).to(device)
        self.kernels = torch.empty(len(self.terms), len(self.triangle), device=device)
        self.variances = np.zeros(len(self.terms))
        with progress("kernels", len(self.terms)) as advance:
            for index, (path, origin) in enumerate(self.terms):
                matrix = kernel(graph, known.rows, path, origin).to(device)
                self.variances[index] = matrix.diagonal().mean().item()
                torch.index_select(matrix.flatten(), 0, self.triangle, out=self.kernels[index])
                advance(origin)

    def score(self, selection: Selection) -> float:
        """The squared error as a share of the labels' variance: 1 is no better than guessing their mean."""
        weights, count = self._kernel_weights(selection), len(self.labels)
        total = torch.zeros_like(self.kernels[0])
        for index in np.flatnonzero(weights):
            total.add_(self.kernels[index], alpha=weights[index])
        matrix = self.labels.new_zeros(count * count).index_copy_(0, self.triangle, total).view(count, count)
        # The constant is the intercept's kernel.
        matrix.add_(1).diagonal().add_(PENALTY)
        error = leave_one_out(matrix.T, self.labels).square().sum() / self.labels.square().sum().clamp(min=1e-9)
        return error.item() + SWITCH_COST * (len(selection.nodes) + len(selection.edges))

    def _kernel_weights(self, selection: Selection) -> np.ndarray:
        """The kernels' weights in a sum whose diagonal has mean 1."""
        listeners = dict.fromkeys(self.graph.sizes, 2)
        for arc in self.graph.arcs:
            listeners[arc.receiver] += arc.relation.name in selection.edges
        shares = [_share(path, selection, listeners) * (origin in selection.nodes) for path, origin in self.terms]
        # Training evens out part of the differences in share and in scale; the square root stands for that.
        weights = np.sqrt(shares / np.where(self.variances < LEAST_VARIANCE, np.inf, self.variances))
        return weights / (weights @ self.variances or 1)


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


def _share(path: Path, selection: Selection, listeners: dict[str, int]) -> float:
    """What an untrained sRGCN passes along `path`, relative to a row's own input.

    Each layer splits evenly among a type's relations, its self-loop and the residual, and any of the layers can take
    any of the path's steps.
    """
    if any(arc.relation.name not in selection.edges for arc in path):
        return 0.0
    return math.comb(selection.depth, len(path)) / math.prod(listeners[arc.receiver] for arc in path)
