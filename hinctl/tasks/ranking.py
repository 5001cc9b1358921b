"""The metrics of links: of each source's best targets among all, and of links against negatives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import fmean

import numpy as np

from hinctl.data.examples import Examples
from hinctl.graph.hin import Graph
from hinctl.graph.pairs import drawn_negatives, known_links, pairs_of
from hinctl.recommend.history import History
from hinctl.recommend.ranking import Ranking
from hinctl.recommend.sparse_rows import entries_at
from hinctl.tasks.bootstrap import Estimates, Measure, bootstrap, measured, weighted_mean
from hinctl.tasks.curves import PrecisionRecall

LIST_LENGTH, MAP_LENGTH = 20, 10
OF_LISTS = ("ndcg_at_20", "recall_at_20", "map_at_10")
OF_PAIRS = ("roc_auc", "mrr")
# Of a relation's sources with held-out links, so many are measured in early stopping, and so many in metrics.
SOURCES_TO_STOP_BY = 1000
SOURCES_TO_REPORT = 20_000
RANKS_TO_STOP_BY = 100

# A model: from a history to its ranking for each predicted relation.
Rankings = Callable[[History], Sequence[Ranking]]


def roc_auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive scores above a negative. A tie counts half."""
    ordered = np.sort(negatives)
    wins = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(wins.mean() / (2 * len(ordered))) if len(ordered) else 0.5


def ndcg(hits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`hits` says whether each of a source's best targets is among its `wanted` number of links: [sources, ranks]."""
    gains = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return hits @ gains / np.cumsum(gains)[np.minimum(wanted, len(gains)) - 1]


def list_metrics(hits: np.ndarray, wanted: np.ndarray) -> dict[str, np.ndarray]:
    first = hits[:, :MAP_LENGTH]
    precisions = first.cumsum(axis=1) / np.arange(1, first.shape[1] + 1)
    return {
        "ndcg_at_20": ndcg(hits, wanted),
        "recall_at_20": hits.sum(axis=1) / wanted,
        "map_at_10": (precisions * first).sum(axis=1) / np.minimum(wanted, MAP_LENGTH),
    }


class Window:
    """One relation's held-out links, and the history that they are predicted from."""

    def __init__(
        self, graph: Graph, history: History, relation: int, held_out: Examples, known: Examples, limit: int
    ) -> None:
        """`known` links are steps to two-hop negatives. At most `limit` sources are kept."""
        self.history = history
        self.relation = relation
        self._drawn_from = graph, held_out, known
        self.wanted = known_links(graph, held_out, relation)
        links = pairs_of(held_out, relation, linked=True)
        sources = np.random.default_rng(0).permutation(np.unique(links[:, 0]))
        self.sources, self._left_out = sources[:limit], sources[limit:]
        self.links = links[~np.isin(links[:, 0], self._left_out)]

    @cached_property
    def others(self) -> np.ndarray:
        """The negatives: the part's fixed ones if it has any, else one for each link."""
        graph, held_out, known = self._drawn_from
        excluded = self.history.excluded[self.relation] + self.wanted
        fixed = pairs_of(held_out, self.relation, linked=False)
        if len(fixed):
            fixed = fixed[~excluded[tuple(fixed.T)] & ~np.isin(fixed[:, 0], self._left_out)]
        if len(fixed):
            return fixed
        return drawn_negatives(graph, self.relation, self.links[:, 0], excluded, known.joined(held_out))

    @cached_property
    def pairs(self) -> np.ndarray:
        """The links, and then the negatives."""
        return np.vstack([self.links, self.others])

    def hits(self, ranking: Ranking, sources: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Of the first `sources`: whether each of its best targets is a held-out link, and how many it has."""
        wanted = self.wanted[self.sources[:sources]]
        targets, scores = ranking.best(self.sources[:sources], count)
        rows = np.repeat(np.arange(len(targets)), targets.shape[1])
        hits = entries_at(wanted, rows, targets.ravel()).reshape(targets.shape) & np.isfinite(scores)
        return hits, np.diff(wanted.indptr)


@dataclass(frozen=True)
class Measured:
    """A window's pairs, with a ranking's scores. A source's own metrics stand at the place of one of its pairs."""

    scores: np.ndarray
    is_link: np.ndarray
    # By metric: those places, and the values.
    of_sources: dict[str, tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, window: Window, ranking: Ranking, offset: int) -> "Measured":
        scores = ranking.scores(window.pairs)
        is_link = np.arange(len(scores)) < len(window.links)
        a_pair_of = np.zeros(window.wanted.shape[0], np.int64)
        a_pair_of[window.pairs[:, 0]] = np.arange(len(scores)) + offset
        of_lists = list_metrics(*window.hits(ranking, len(window.sources), LIST_LENGTH))
        of_sources = {name: (a_pair_of[window.sources], values) for name, values in of_lists.items()}
        ranked = np.intersect1d(window.sources, window.others[:, 0])
        ranks = _best_ranks(window, scores[is_link], scores[~is_link])[ranked]
        return cls(scores, is_link, of_sources | {"mrr": (a_pair_of[ranked], 1 / ranks)})


def _best_ranks(window: Window, of_links: np.ndarray, of_others: np.ndarray) -> np.ndarray:
    """For HGB's MRR: the rank of each source's best link among its negatives. A tie counts half."""
    best = np.full(window.wanted.shape[0], -np.inf)
    np.maximum.at(best, window.links[:, 0], of_links)
    ahead = (np.sign(of_others - best[window.others[:, 0]]) + 1) / 2
    return 1 + np.bincount(window.others[:, 0], ahead, len(best))


class LinkEvaluator:
    """Scores a model on held-out links. Each figure is a mean over the relations that have any."""

    def __init__(self, graph: Graph, parts: list[tuple[History, Examples]], known: Examples) -> None:
        """`parts` has the held-out pairs of each cut-off."""
        self.windows = [
            Window(graph, history, relation, held_out, known, SOURCES_TO_REPORT // len(parts))
            for history, held_out in parts
            for relation in range(len(graph.manifest.predicted))
            if len(pairs_of(held_out, relation, linked=True))
        ]

    def of_relation(self, relation: int) -> list[Window]:
        return [window for window in self.windows if window.relation == relation]

    def stopping_loss(self, model: Rankings, by_pairs: bool) -> float:
        """1 minus the ROC-AUC, or minus the NDCG at 100 of some sources, which is smoother than a shorter list's."""
        goodness = []
        for window, ranking in self._ranked(model):
            if by_pairs:
                goodness.append(roc_auc(ranking.scores(window.links), ranking.scores(window.others)))
            else:
                goodness.append(ndcg(*window.hits(ranking, SOURCES_TO_STOP_BY, RANKS_TO_STOP_BY)).mean())
        return 1 - fmean(goodness)

    def metric(self, model: Rankings, name: str) -> float:
        """One of `metrics`, without the work of the others."""
        if name in OF_PAIRS:
            return self.metrics(model)[name]
        values: dict[int, list[float]] = {}
        for window, ranking in self._ranked(model):
            of_sources = list_metrics(*window.hits(ranking, len(window.sources), LIST_LENGTH))[name]
            values.setdefault(window.relation, []).extend(of_sources)
        return fmean(map(fmean, values.values()))

    def metrics(self, model: Rankings) -> dict[str, float]:
        return measured(self._measure(self.measured(model)), len(self._sources))

    def estimates(self, found: list[Measured]) -> Estimates:
        """A source's pairs are drawn together."""
        return bootstrap(self._measure(found), self._sources)

    def measured(self, model: Rankings) -> list[Measured]:
        return [Measured.of(*ranked, offset) for ranked, offset in zip(self._ranked(model), self._starts, strict=False)]

    @cached_property
    def _sources(self) -> np.ndarray:
        """Of every window's pairs, one window after another."""
        return np.concatenate([window.pairs[:, 0] for window in self.windows])

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *(len(window.pairs) for window in self.windows)]).tolist()

    def _ranked(self, model: Rankings) -> Iterator[tuple[Window, Ranking]]:
        for history, windows in groupby(self.windows, key=lambda window: window.history):
            rankings = model(history)
            yield from ((window, rankings[window.relation]) for window in windows)

    def _measure(self, found: list[Measured]) -> Measure:
        relations = np.array([window.relation for window in self.windows])
        measures = []
        for relation in np.unique(relations):
            own = [one for one, other in zip(found, relations, strict=True) if other == relation]
            measures.append(_pooled(own, np.flatnonzero(np.repeat(relations, np.diff(self._starts)) == relation)))

        def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
            by_relation = [of_relation(weights) for of_relation in measures]
            return {name: np.mean([metrics[name] for metrics in by_relation], axis=0) for name in OF_LISTS + OF_PAIRS}

        return measure


def _pooled(found: list[Measured], places: np.ndarray) -> Measure:
    """Over one relation's windows, whose pairs have these `places` among the weights."""
    scores = np.concatenate([one.scores for one in found])
    is_link = np.concatenate([one.is_link for one in found])
    of_sources = {name: np.hstack([one.of_sources[name] for one in found]) for name in found[0].of_sources}

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        means = {name: weighted_mean(values, weights[:, at.astype(int)]) for name, (at, values) in of_sources.items()}
        area = PrecisionRecall(scores, is_link, weights[:, places]).roc_auc
        return means | {"mrr": np.nan_to_num(means["mrr"]), "roc_auc": np.nan_to_num(area, nan=0.5)}

    return measure
