"""The kernels of many meta-paths on a sample of labelled rows, ready to be weighted and added."""

import math
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from hinctl.engine.kernels import Path, Term, chain, kernel, paths_and_origins
from hinctl.graph.hin import Graph, Labelled
from hinctl.graph.selection import Selection
from hinctl.progress import progress

MOST_ROWS = 1500
MOST_KERNELS = 1024
KERNEL_BYTES = 768 << 20
# A kernel whose rows vary less than this is rounding error.
LEAST_VARIANCE = 1e-5


def bank_terms(graph: Graph, selection: Selection | None = None) -> list[Term]:
    """As many of the terms of a selection, or of the whole graph, as a bank holds."""
    return list(islice(paths_and_origins(graph, selection), MOST_KERNELS))


class KernelBank:
    def __init__(
        self,
        graph: Graph,
        terms: list[Term],
        labelled: Labelled,
        seed: int,
        device: torch.device,
        unit_rows: bool = False,
    ) -> None:
        self.graph, self.terms = graph, terms
        count = min(len(labelled), MOST_ROWS, math.isqrt(KERNEL_BYTES // (2 * len(terms))))
        known = labelled.sample(count, seed)
        self.labels = torch.tensor(known.classes - known.classes.mean(axis=0), dtype=torch.float32, device=device)
        # Kernels are symmetric, so only their upper triangles are kept.
        self._triangle = torch.ones(count, count, dtype=torch.bool).triu().flatten().nonzero().squeeze(1).to(device)
        self.kernels = torch.empty(len(terms), len(self._triangle), device=device)
        self.variances = np.zeros(len(terms))
        with progress("kernels", len(terms)) as advance:
            for index, term in enumerate(terms):
                matrix = kernel(chain(graph, known.rows, term, unit_rows)).to(device)
                self.variances[index] = matrix.diagonal().mean().item()
                torch.index_select(matrix.flatten(), 0, self._triangle, out=self.kernels[index])
                advance(term[1])

    def system(self, total: Tensor, penalty: float) -> Tensor:
        """The lower triangle of ridge regression's matrix, for a weighted sum of `kernels`."""
        count = len(self.labels)
        matrix = total.new_zeros(count * count).index_copy_(0, self._triangle, total).view(count, count)
        # The constant is the intercept's kernel.
        matrix.add_(1).diagonal().add_(penalty)
        return matrix.T

    def unexplained(self, residuals: Tensor) -> Tensor:
        """The squared error as a share of the labels' variance: 1 is no better than guessing their mean."""
        return residuals.square().sum() / self.labels.square().sum().clamp(min=1e-9)

    def untrained_weights(self, selection: Selection) -> np.ndarray:
        """The weights that an untrained sRGCN gives the kernels, in a sum whose diagonal has mean 1."""
        listeners = dict.fromkeys(self.graph.sizes, 2)
        for arc in self.graph.arcs:
            listeners[arc.receiver] += arc.relation.name in selection.edges
        shares = [_share(path, selection, listeners) * (origin in selection.nodes) for path, origin in self.terms]
        # Training evens out part of the differences in share and in scale; the square root stands for that.
        weights = np.sqrt(shares / np.where(self.variances < LEAST_VARIANCE, np.inf, self.variances))
        return weights / (weights @ self.variances or 1)


def _share(path: Path, selection: Selection, listeners: dict[str, int]) -> float:
    """What an untrained sRGCN passes along `path`, relative to a row's own input.

    Each layer splits evenly among a type's relations, its self-loop and the residual, and any of the layers can take
    any of the path's steps.
    """
    if any(arc.relation.name not in selection.edges for arc in path):
        return 0.0
    return math.comb(selection.depth, len(path)) / math.prod(listeners[arc.receiver] for arc in path)
