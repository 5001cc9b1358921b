"""A closed-form score for any selection: the exact leave-one-out error of ridge regression on its kernels."""

import math

import numpy as np
import torch

from hinctl.graph.hin import Graph
from hinctl.graph.prepropagation import input_blocks
from hinctl.graph.selection import Selection, atomic, distances
from hinctl.graph.terms import PathFeature, path_features
from hinctl.models.kernel_ridge.bank import KernelBank

# Added to a score for each switch that is on, and for each doubling of an epoch's work.
SWITCH_COST, DOUBLING_COST = 1e-4, 1e-3
# A dense product is about so many times faster for each entry than a sparse one.
DENSE_SPEED = 8


class Sieve:
    """Uses the training and validation labels, or a seeded sample of them where they are too many."""

    def __init__(
        self, graph: Graph, seed: int, device: torch.device, deadline: float = math.inf, most: int | None = None
    ) -> None:
        """Kernels are made until `deadline`, or until there are `most`."""
        terms = path_features(graph, atomic(graph.manifest))
        self.bank = KernelBank(
            [term.chain(graph) for term in terms], graph.known, seed, device, "kernels", deadline, most
        )
        self.graph, self.terms = graph, terms[: len(self.bank.kernels)]
        self.is_whole = len(self.terms) == len(terms)

    def score(self, selection: Selection) -> float:
        """The share of the labels' variance that is left unexplained: 1 is no better than guessing their mean."""
        weights, total = self._untrained_weights(selection), torch.zeros_like(self.bank.kernels[0])
        for index in np.flatnonzero(weights):
            total.add_(self.bank.kernels[index], alpha=weights[index])
        return self.bank.error(total).item()

    def _untrained_weights(self, selection: Selection) -> np.ndarray:
        """The weights that an untrained sRGCN gives the kernels, in a sum whose diagonal has mean 1."""
        listeners = dict.fromkeys(self.graph.sizes, 2)
        for arc in self.graph.arcs:
            listeners[arc.receiver] += arc.relation.name in selection.edges
        # Training evens out part of the differences in share and in scale; the square root stands for that.
        weights = np.sqrt(self.bank.scales * [_share(term, selection, listeners) for term in self.terms])
        return weights / (weights @ self.bank.variances or 1)


def size_cost(graph: Graph, selection: Selection) -> float:
    """Small enough to decide only between candidates that the score can hardly tell apart."""
    hops = {name: hop for name, hop in distances(graph.manifest, selection.edges).items() if hop <= selection.depth}
    layers = {name: selection.depth - hop for name, hop in hops.items()}
    passes = [(block, 1) for name in hops for block in input_blocks(graph, selection, name)]
    passes += [(arc.weights, layers.get(arc.receiver, 0)) for arc in graph.arcs if arc.relation.name in selection.edges]
    work = sum(times * matrix.size / (DENSE_SPEED if isinstance(matrix, np.ndarray) else 1) for matrix, times in passes)
    work += sum((times + 1) * graph.sizes[name] for name, times in layers.items())
    return SWITCH_COST * (len(selection.nodes) + len(selection.edges)) + DOUBLING_COST * math.log2(work)


def _share(term: PathFeature, selection: Selection, listeners: dict[str, int]) -> float:
    """What an untrained sRGCN passes along the term's path, relative to a row's own input.

    Each layer splits evenly among a type's relations, its self-loop and the residual, and any of the layers can take
    any of the path's steps.
    """
    if not term.is_in(selection):
        return 0.0
    return math.comb(selection.depth, len(term.path)) / math.prod(listeners[arc.receiver] for arc in term.path)
