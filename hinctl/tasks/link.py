"""Links between nodes. A pair's score is the dot product of its source's query and its target's key."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
import torch
from scipy import sparse
from scipy.stats import rankdata
from torch import Tensor, nn

from hinctl.data.manifest import Manifest
from hinctl.graph.hin import Examples, Graph
from hinctl.graph.pairs import BLOCK_ENTRIES, drawn_negatives, known_links, no_candidates, pairs_of

RECALL_AT = 20
# Ranking over all candidates is measured on this many of the held-out links' sources, in early stopping and in metrics.
SOURCES_TO_STOP_BY, SOURCES_TO_REPORT = 1000, 20_000
RANKS_TO_STOP_BY = 100
INITIAL_POPULARITY = 0.5

# For each predicted relation: a query for each node of its source type, and a key for each of its target type.
Towers = list[tuple[Tensor, Tensor]]


class Decoder(nn.Module):
    """Bilinear, with a matrix for each relation, or a plain dot product."""

    def __init__(self, manifest: Manifest, width: int, kind: str) -> None:
        super().__init__()
        count = len(manifest.predicted)
        is_bilinear = kind == "bilinear" or (kind == "auto" and count > 1)
        self.forms = nn.Parameter(torch.eye(width).repeat(count * is_bilinear, 1, 1))
        self.scale = width**-0.5

    def queries(self, relation: int, embeddings: Tensor) -> Tensor:
        return (embeddings @ self.forms[relation] if len(self.forms) else embeddings) * self.scale

    def towers(self, graph: Graph, embeddings: Tensor) -> Towers:
        """From the embeddings of all target rows."""
        of_type = dict(zip(graph.targets, embeddings.split([graph.sizes[name] for name in graph.targets]), strict=True))
        relations = enumerate(graph.manifest.predicted)
        return [(self.queries(index, of_type[each.source]), of_type[each.target]) for index, each in relations]


class PopularityBias(nn.Module):
    """Adds a node's number of training links to its embedding, so that a model starts from the popularity baseline.

    A mean over neighbours does not tell how many there are.
    """

    def __init__(self, graph: Graph, width: int, setting: str) -> None:
        super().__init__()
        # Two-hop negatives are popular themselves.
        is_on = setting == "on" or (setting == "auto" and graph.manifest.target.negatives == "all")
        counts = np.zeros(graph.target_count, np.float32)
        for index, relation in enumerate(graph.manifest.predicted):
            for end, nodes in zip(
                (relation.source, relation.target), pairs_of(graph.train, index, linked=True).T, strict=True
            ):
                counts += np.bincount(nodes + graph.target_starts[end], minlength=len(counts))
        self.logs = nn.Buffer(torch.tensor(1 + np.log1p(counts))[:, None], persistent=False)
        # The decoder divides by the root of the width.
        self.direction = nn.Parameter(
            torch.full((width,), is_on * INITIAL_POPULARITY * width**-0.25), requires_grad=is_on
        )

    def forward(self, embeddings: Tensor, rows: np.ndarray) -> Tensor:
        logs = self.logs if len(rows) == len(self.logs) else self.logs[torch.from_numpy(rows)]
        return torch.addcmul(embeddings, logs, self.direction)


def popularity(graph: Graph) -> Towers:
    """The baseline: a target scores its number of training links, whatever the source."""
    links = (known_links(graph, graph.train, index) for index in range(len(graph.manifest.predicted)))
    return [(torch.ones(each.shape[0], 1), torch.tensor(each.sum(axis=0)).float()[:, None]) for each in links]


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
        goodness = [each.roc_auc(towers) for each in self.relations]
        return 1 - fmean(goodness if self.by_two_hops else goodness + [each.ndcg(towers) for each in self.relations])

    def metrics(self, towers: Towers) -> dict[str, float]:
        measures = {"roc_auc": _Relation.roc_auc, "mrr": _Relation.mrr, "recall_at_20": _Relation.recall}
        return {name: fmean(measure(each, towers) for each in self.relations) for name, measure in measures.items()}

    def scores(self, towers: Towers) -> tuple[np.ndarray, np.ndarray]:
        """Of the held-out links, and of their negatives."""
        links = [pair_scores(towers[each.index], each.links) for each in self.relations]
        others = [pair_scores(towers[each.index], each.others) for each in self.relations]
        return np.concatenate(links), np.concatenate(others)


def pair_scores(tower: tuple[Tensor, Tensor], pairs: np.ndarray) -> np.ndarray:
    (queries, keys), (sources, targets) = tower, torch.tensor(pairs.T)
    return (queries[sources] * keys[targets]).sum(dim=1).numpy(force=True)


def top_targets(
    tower: tuple[Tensor, Tensor], sources: np.ndarray, excluded: sparse.csr_array, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Block by block: sources, and their best targets with the scores. An excluded target scores minus infinity."""
    queries, keys = tower
    for block in np.array_split(sources, max(1, len(sources) * len(keys) // BLOCK_ENTRIES)):
        scores = queries[torch.tensor(block)] @ keys.T
        scores[tuple(torch.tensor(each, dtype=torch.int64) for each in excluded[block].nonzero())] = -torch.inf
        best = scores.topk(min(count, len(keys)))
        yield block, best.indices.numpy(force=True), best.values.numpy(force=True)


class _Relation:
    def __init__(self, graph: Graph, index: int, held_out: Examples, known: Examples) -> None:
        self.index, self.links = index, pairs_of(held_out, index, linked=True)
        self.excluded = no_candidates(graph, known, index)
        self.wanted = known_links(graph, held_out, index)
        self.others = pairs_of(held_out, index, linked=False)
        if len(self.others):
            self.others = self.others[~(self.excluded + self.wanted)[tuple(self.others.T)]]
        if not len(self.others):
            self.others = drawn_negatives(graph, index, self.links[:, 0], known.joined(held_out))
        self.sources = np.random.default_rng(0).permutation(np.unique(self.links[:, 0]))

    def roc_auc(self, towers: Towers) -> float:
        links, others = self._scores(towers, self.links), self._scores(towers, self.others)
        wins = rankdata(np.concatenate([links, others]))[: len(links)].sum() - len(links) * (len(links) + 1) / 2
        return float(wins / (len(links) * len(others))) if len(others) else 0.5

    def mrr(self, towers: Towers) -> float:
        """HGB's: one over the rank of each source's best link among its negatives. A tie counts half."""
        best = np.full(self.wanted.shape[0], -np.inf)
        np.maximum.at(best, self.links[:, 0], self._scores(towers, self.links))
        ahead = (np.sign(self._scores(towers, self.others) - best[self.others[:, 0]]) + 1) / 2
        ranks = 1 + np.bincount(self.others[:, 0], ahead, len(best))[np.intersect1d(self.sources, self.others[:, 0])]
        return float(np.mean(1 / ranks)) if len(ranks) else 0.0

    def recall(self, towers: Towers) -> float:
        hits, wanted = self._hits(towers, SOURCES_TO_REPORT, RECALL_AT)
        return float(np.mean(hits.sum(axis=1) / wanted))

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
