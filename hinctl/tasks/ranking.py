"""Ranking: a pair's score is the dot product of its source's query and its target's key."""

from collections.abc import Iterator
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from hinctl.data.database import Matrix
from hinctl.data.examples import Examples
from hinctl.data.manifest import Manifest
from hinctl.graph.hin import Graph
from hinctl.graph.pairs import BLOCK_ENTRIES, drawn_negatives, known_links, no_candidates, pairs_of
from hinctl.tasks.bootstrap import Estimates, Measure, bootstrap, measured, weighted_mean
from hinctl.tasks.curves import PrecisionRecall

RECALL_AT = 20
# Ranking over all candidates is measured on this many of the held-out links' sources, in early stopping and in metrics.
SOURCES_TO_STOP_BY = 1000
SOURCES_TO_REPORT = 20_000
RANKS_TO_STOP_BY = 100

# A query for each node of a relation's source type, and a key for each of its target type: [nodes, width] each.
Tower = tuple[np.ndarray, np.ndarray]
Towers = list[Tower]


def queries_of(embeddings: Any, forms: Any, relation: int) -> Any:
    """Of arrays or of tensors. With no bilinear `forms` the score is a plain dot product."""
    return (embeddings @ forms[relation] if len(forms) else embeddings) * embeddings.shape[1] ** -0.5


def towers_of(manifest: Manifest, embeddings: dict[str, np.ndarray], forms: np.ndarray) -> Towers:
    return [
        (queries_of(embeddings[relation.source], forms, index), embeddings[relation.target])
        for index, relation in enumerate(manifest.predicted)
    ]


def roc_auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive scores above a negative. A tie counts half."""
    ordered = np.sort(negatives)
    wins = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(wins.mean() / (2 * len(ordered))) if len(ordered) else 0.5


class LinkEvaluator:
    """Scores towers on held-out links. Each figure is a mean over the relations that have any."""

    def __init__(self, graph: Graph, held_out: Examples, known: Examples) -> None:
        """`known` links are neither negatives nor candidates."""
        self.by_two_hops = graph.manifest.target.negatives == "two_hop"
        self.relations = [
            _Relation(graph, index, held_out, known)
            for index in range(len(graph.manifest.predicted))
            if len(pairs_of(held_out, index, linked=True))
        ]

    def loss(self, towers: Towers) -> float:
        """1 minus the ROC-AUC against two-hop negatives, or else minus the mean of ROC-AUC and NDCG at 100."""
        goodness = [relation.roc_auc(towers) for relation in self.relations]
        if not self.by_two_hops:
            goodness += [relation.ndcg(towers) for relation in self.relations]
        return 1 - fmean(goodness)

    def metrics(self, towers: Towers) -> dict[str, float]:
        return measured(self._measure(towers), len(self._sources))

    def estimates(self, towers: Towers) -> Estimates:
        """A source's pairs are drawn together."""
        return bootstrap(self._measure(towers), self._sources)

    @cached_property
    def _sources(self) -> np.ndarray:
        """Of every relation's pairs, one relation after another."""
        return np.concatenate([relation.pairs[:, 0] for relation in self.relations])

    def _measure(self, towers: Towers) -> Measure:
        measures = [relation.measure(towers) for relation in self.relations]
        ends = np.cumsum([len(relation.pairs) for relation in self.relations])

        def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
            found = [of(part) for of, part in zip(measures, np.hsplit(weights, ends[:-1]), strict=True)]
            return {name: np.mean([metrics[name] for metrics in found], axis=0) for name in found[0]}

        return measure

    def scores(self, towers: Towers) -> tuple[np.ndarray, np.ndarray]:
        """Of the held-out links, and of their negatives."""
        links = [pair_scores(towers[relation.index], relation.links) for relation in self.relations]
        others = [pair_scores(towers[relation.index], relation.others) for relation in self.relations]
        return np.concatenate(links), np.concatenate(others)


def pair_scores(tower: Tower, pairs: np.ndarray) -> np.ndarray:
    queries, keys = tower
    return np.einsum("ij,ij->i", queries[pairs[:, 0]], keys[pairs[:, 1]])


def top_targets(
    tower: Tower, sources: np.ndarray, excluded: Matrix, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Block by block: sources, and their best targets with the scores. An excluded target scores minus infinity."""
    import torch  # Its top-k is several times faster than NumPy's.

    queries, keys = map(torch.tensor, tower)
    for block in np.array_split(sources, max(1, len(sources) * len(keys) // BLOCK_ENTRIES)):
        scores = queries[torch.tensor(block)] @ keys.T
        scores.numpy()[excluded[block].nonzero()] = -np.inf
        best = scores.topk(min(count, len(keys)))
        yield block, best.indices.numpy(), best.values.numpy()


class _Relation:
    def __init__(self, graph: Graph, index: int, held_out: Examples, known: Examples) -> None:
        self.index = index
        self.links = pairs_of(held_out, index, linked=True)
        self.excluded = no_candidates(graph, known, index)
        self.wanted = known_links(graph, held_out, index)
        self.others = pairs_of(held_out, index, linked=False)
        if len(self.others):
            self.others = self.others[~(self.excluded + self.wanted)[tuple(self.others.T)]]
        if not len(self.others):
            self.others = drawn_negatives(graph, index, self.links[:, 0], known.joined(held_out))
        self.sources = np.random.default_rng(0).permutation(np.unique(self.links[:, 0]))

    def roc_auc(self, towers: Towers) -> float:
        return roc_auc(self._scores(towers, self.links), self._scores(towers, self.others))

    @cached_property
    def pairs(self) -> np.ndarray:
        """The links, and then the negatives."""
        return np.vstack([self.links, self.others])

    def measure(self, towers: Towers) -> Measure:
        """Its weights are of `pairs`, and alike for those of one source."""
        scores = self._scores(towers, self.pairs)
        is_link = np.arange(len(scores)) < len(self.links)
        a_pair_of = np.zeros(self.wanted.shape[0], np.int64)
        a_pair_of[self.pairs[:, 0]] = np.arange(len(scores))
        ranked = np.intersect1d(self.sources, self.others[:, 0])
        ranks = self._best_ranks(scores[is_link], scores[~is_link])[ranked]
        hits, wanted = self._hits(towers, SOURCES_TO_REPORT, RECALL_AT)
        recalls = hits.sum(axis=1) / wanted
        return lambda weights: {
            "roc_auc": np.nan_to_num(PrecisionRecall(scores, is_link, weights).roc_auc, nan=0.5),
            "mrr": np.nan_to_num(weighted_mean(1 / ranks, weights[:, a_pair_of[ranked]])),
            "recall_at_20": weighted_mean(recalls, weights[:, a_pair_of[self.sources[:SOURCES_TO_REPORT]]]),
        }

    def _best_ranks(self, of_links: np.ndarray, of_others: np.ndarray) -> np.ndarray:
        """For HGB's MRR: the rank of each source's best link among its negatives. A tie counts half."""
        best = np.full(self.wanted.shape[0], -np.inf)
        np.maximum.at(best, self.links[:, 0], of_links)
        ahead = (np.sign(of_others - best[self.others[:, 0]]) + 1) / 2
        return 1 + np.bincount(self.others[:, 0], ahead, len(best))

    def ndcg(self, towers: Towers) -> float:
        hits, wanted = self._hits(towers, SOURCES_TO_STOP_BY, RANKS_TO_STOP_BY)
        gains = 1 / np.log2(np.arange(hits.shape[1]) + 2)
        return float(np.mean(hits @ gains / np.cumsum(gains)[np.minimum(wanted, len(gains)) - 1]))

    def _hits(self, towers: Towers, sources: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = self.sources[:sources]
        hits = [
            self.wanted[np.repeat(block, targets.shape[1]), targets.flatten()].reshape(targets.shape)
            for block, targets, _ in top_targets(towers[self.index], chosen, self.excluded, count)
        ]
        return np.concatenate(hits), np.diff(self.wanted.indptr)[chosen]

    def _scores(self, towers: Towers, pairs: np.ndarray) -> np.ndarray:
        return pair_scores(towers[self.index], pairs)
