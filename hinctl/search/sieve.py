"""A closed-form proxy score for any selection: the exact leave-one-out error of ridge regression on its kernels."""

import math

import numpy as np
import torch

from hinctl.features.choice import CERTAIN, Ranking, aggregates_over_tables, ranks
from hinctl.features.compute import compute
from hinctl.features.feature import Feature
from hinctl.graph.hin import Graph
from hinctl.graph.path_features import PathFeature, path_features
from hinctl.graph.prepropagation import input_blocks
from hinctl.graph.selection import Selection, atomic, distances
from hinctl.models.kernel_ridge.bank import KernelBank
from hinctl.tasks import Task

# Added to a score for each switch that is on, and for each doubling of an epoch's work.
SWITCH_COST, DOUBLING_COST = 1e-4, 1e-3
# A dense product is about so many times faster for each entry than a sparse one.
DENSE_SPEED = 8
MAX_AGGREGATES = 16


class Sieve:
    """Uses the training and validation labels, or a seeded sample of them where they are too many."""

    # Whether selections with no messages, which it cannot judge, go on to the first rung in any case.
    PASSES_SIMPLEST = False

    def __init__(
        self, task: Task, seed: int, device: torch.device, deadline: float = math.inf, max_kernels: int | None = None
    ) -> None:
        """Kernels are made until `deadline`, or until there are `max_kernels`."""
        self.graph = graph = task.graph
        self.aggregates = _aggregate_kernels(task)
        features = path_features(graph, atomic(graph.manifest))
        chains = [*([block] for _, block in self.aggregates), *(feature.chain(graph) for feature in features)]
        self.bank = KernelBank(chains, task.known, seed, device, "kernels", deadline, max_kernels)
        self.size = len(self.bank.kernels)
        self.aggregates = self.aggregates[: self.size]
        self.features = features[: self.size - len(self.aggregates)]
        self.is_whole = self.size == len(chains)

    def score(self, selection: Selection) -> float:
        """The share of the labels' variance that is left unexplained: 1 is no better than guessing their mean."""
        weights = self._untrained_weights(selection)
        total = torch.zeros_like(self.bank.kernels[0])
        for index in np.flatnonzero(weights):
            total.add_(self.bank.kernels[index], alpha=weights[index])
        return self.bank.error(total).item()

    def _untrained_weights(self, selection: Selection) -> np.ndarray:
        """The weights that an untrained sRGCN gives the kernels, in a sum whose diagonal has mean 1."""
        incoming = dict.fromkeys(self.graph.sizes, 2)
        for arc in self.graph.arcs:
            if arc.relation.name in selection.edges:
                incoming[arc.receiver] += 1
        # Training evens out part of the differences in share and in scale; the square root stands for that.
        shares = [float(feature.is_in(selection)) for feature, _ in self.aggregates]
        shares += [_share(feature, selection, incoming) for feature in self.features]
        weights = np.sqrt(self.bank.scales * shares)
        return weights / (weights @ self.bank.variances or 1)


def _aggregate_kernels(task: Task) -> list[tuple[Feature, np.ndarray]]:
    """Predictive aggregates over other tables, as ranks among all target rows. Path means cannot express counts."""
    graph = task.graph
    features = aggregates_over_tables(graph, atomic(graph.manifest))
    chosen = Ranking(features, graph, task.train).unlike(features, MAX_AGGREGATES, CERTAIN)
    values = compute(chosen, graph, np.arange(graph.target_count))
    return [
        (feature, ranks(column)[:, None].astype(np.float32)) for feature, column in zip(chosen, values.T, strict=True)
    ]


def size_cost(graph: Graph, selection: Selection) -> float:
    """Small enough to decide only between candidates that the score can hardly tell apart."""
    hops = {name: hop for name, hop in distances(graph.manifest, selection.edges).items() if hop <= selection.depth}
    layers = {name: selection.depth - hop for name, hop in hops.items()}
    passes = [(block, 1) for name in hops for block in input_blocks(graph, selection, name)]
    passes += [(arc.weights, layers.get(arc.receiver, 0)) for arc in graph.arcs if arc.relation.name in selection.edges]
    work = sum(times * matrix.size / (DENSE_SPEED if isinstance(matrix, np.ndarray) else 1) for matrix, times in passes)
    work += sum((times + 1) * graph.sizes[name] for name, times in layers.items())
    return SWITCH_COST * (len(selection.nodes) + len(selection.edges)) + DOUBLING_COST * math.log2(work)


def _share(feature: PathFeature, selection: Selection, incoming: dict[str, int]) -> float:
    """What an untrained sRGCN passes along the feature's path, relative to a row's own input.

    Each layer splits evenly among a type's relations, its self-loop and the residual, and any of the layers can take
    any of the path's steps.
    """
    if not feature.is_in(selection):
        return 0.0
    return math.comb(selection.depth, feature.path.length) / math.prod(
        incoming[arc.receiver] for arc in feature.path.steps
    )
