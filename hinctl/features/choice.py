"""Choosing a bounded number of features by what each alone tells about some labels."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from hinctl.data.examples import Examples
from hinctl.features.candidates import Candidates
from hinctl.features.compute import compute
from hinctl.features.feature import Feature
from hinctl.features.novelty import always_new, needs_known_siblings
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.progress import progress

SAMPLE_ROWS = 8000
BINS = 8
AT_ONCE = 500
# The most that are kept of the target's numbers, of its words and items, of parents' columns, and of aggregates.
MAX_NUMBERS = 1024
MAX_INDICATORS = 256
MAX_OF_PARENTS = 96
MAX_AGGREGATES = 128
# Small data gets one aggregate for so many rows, and some in any case.
ROWS_FOR_AN_AGGREGATE = 16
MIN_AGGREGATES = 24
# In standard deviations above chance: what is worth a try, and what is beyond doubt among thousands of candidates.
LIKELY = 2.0
CERTAIN = 5.0
MAX_CORRELATION = 0.98


def choose_features(
    graph: Graph, selection: Selection, examples: Examples, valid: Examples, title: str | None = None
) -> list[Feature]:
    """The target's and its parents' columns, which may matter only together, and the aggregates that tell most."""
    candidates = Candidates(graph, selection)
    own = candidates.own()
    new_keys = always_new(graph, examples, valid)
    related = [feature for feature in candidates.related() if feature.is_in(selection)]
    related = [feature for feature in related if not needs_known_siblings(feature, new_keys, graph)]
    ranking = Ranking([feature for feature in (*own, *related) if not feature.is_categorical], graph, examples, title)
    indicators = [feature for feature in own if feature.cells[0].kind == "indicator"]
    numbers = [feature for feature in own if feature.cells[0].kind in ("number", "size")]
    of_parents = [feature for feature in related if not feature.is_aggregated]
    aggregates = [feature for feature in related if feature.is_aggregated]
    room = min(MAX_AGGREGATES, max(MIN_AGGREGATES, len(examples) // ROWS_FOR_AN_AGGREGATE))
    counts = [feature for feature in aggregates if not feature.cells and feature.path.length == 1]
    chosen = [
        *ranking.best(numbers, MAX_NUMBERS),
        *[feature for feature in (*own, *of_parents) if feature.is_categorical][:MAX_NUMBERS],
        *ranking.best(indicators, MAX_INDICATORS),
        *ranking.best([feature for feature in of_parents if feature.cells[-1].leaf.kind == "number"], MAX_OF_PARENTS),
        *ranking.best(counts, MIN_AGGREGATES),
        *ranking.unlike([feature for feature in related if feature.cells], room, LIKELY),
        *ranking.best([feature for feature in aggregates if not feature.cells], MIN_AGGREGATES, LIKELY),
    ]
    ratios = candidates.ratios(ranking.unlike([*numbers, *of_parents], MAX_OF_PARENTS, CERTAIN))
    return list(dict.fromkeys([*chosen, *ratios]))


def aggregates_over_tables(graph: Graph, selection: Selection) -> list[Feature]:
    """Those along foreign keys and edge tables alone."""
    related = Candidates(graph, selection).related()
    joined = (feature for feature in related if all(step.relation.kind != "attribute" for step in feature.steps))
    return [feature for feature in joined if feature.is_aggregated]


class Ranking:
    """Judges features on a sample of examples, by the share of the labels' variance that their quantiles explain."""

    def __init__(self, features: Sequence[Feature], graph: Graph, examples: Examples, title: str | None = None) -> None:
        sample = examples.stratified(SAMPLE_ROWS, 0)
        labels = sample.labels.astype(np.float64)
        if labels.shape[1] == 1:
            # A heavy tail would let a few rows choose.
            labels = ranks(labels[:, 0])[:, None]
        labels -= labels.mean(axis=0)
        variances = np.square(labels).sum(axis=0)
        # How many equally common classes these amount to.
        self._classes = variances.sum() ** 2 / max(np.square(variances).sum(), 1e-24)
        self._labels = labels / np.sqrt(max(variances.sum(), 1e-24))
        # For each feature that varies: its standard deviations above chance, and its ranks at length 1.
        self.signal: dict[Feature, float] = {}
        self._ranks: dict[Feature, np.ndarray] = {}
        with progress(title, len(features)) as advance:
            for start in range(0, len(features), AT_ONCE):
                part = features[start : start + AT_ONCE]
                for feature, values in zip(part, compute(part, graph, sample.rows).T, strict=True):
                    self._judge(feature, ranks(values))
                advance("", len(part))

    def best(self, features: Sequence[Feature], count: int, least: float = -np.inf) -> list[Feature]:
        passed = [feature for feature in features if feature in self.signal and self.signal[feature] > least]
        return sorted(passed, key=lambda feature: -self.signal[feature])[:count]

    def unlike(self, features: Sequence[Feature], count: int, least: float) -> list[Feature]:
        """The best, without those that nearly repeat a better one."""
        taken: list[Feature] = []
        for feature in self.best(features, len(features), least):
            if len(taken) == count:
                break
            if all(abs(self._ranks[feature] @ self._ranks[other]) < MAX_CORRELATION for other in taken):
                taken.append(feature)
        return taken

    def _judge(self, feature: Feature, ranked: np.ndarray) -> None:
        # Missing values and the two ends have bins of their own, so that a rare value is not lost among common ones.
        bins = np.where(ranked < 0, 0, 2 + (ranked * BINS).astype(np.int64))
        bins[ranked == ranked.max()] = BINS + 2
        bins[(ranked == ranked.min()) & (ranked >= 0)] = 1
        sizes = np.bincount(bins)
        freedom = np.count_nonzero(sizes) - 1
        if not freedom:
            return
        members = sparse.csc_array((np.ones(len(bins)), bins, np.arange(len(bins) + 1)), (len(sizes), len(bins)))
        explained = (np.square(members @ self._labels).sum(axis=1) / np.maximum(sizes, 1)).sum()
        # By chance this is nearly a chi-squared variable over its mean, whose cube root is nearly normal.
        spread = 2 / (9 * freedom * max(1, self._classes - 1))
        self.signal[feature] = (np.cbrt(explained * (len(bins) - 1) / freedom) - 1 + spread) / np.sqrt(spread)
        centred = ranked - ranked.mean()
        self._ranks[feature] = (centred / np.linalg.norm(centred)).astype(np.float32)


def ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, with ties at their middle. A missing value is just below 0."""
    is_present = ~np.isnan(values)
    _, places, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    ranked = np.full(len(values), -1 / BINS)
    ranked[is_present] = ((np.cumsum(counts) - counts / 2) / max(1, len(places)))[places]
    return ranked
