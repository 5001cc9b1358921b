"""Ranking in two stages: signals propose a source's candidates, and a scorer orders those by all of the signals."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import scipy
from threadpoolctl import threadpool_limits

from hinctl.data.database import Matrix
from hinctl.recommend.history import History
from hinctl.recommend.ranking import Best
from hinctl.recommend.scores import Scores, SparseScores, TargetScores
from hinctl.recommend.sparse_rows import binary, entries_at, pruned, row_of_entries, scaled, spans_of, with_data

# A block of sources holds about so many links, which bounds the memory of its products.
LINKS_IN_BLOCK = 16_384
ENTRIES_IN_BLOCK = 1 << 23
# What a source costs besides its links, in links.
SOURCE_COST = 16
# Popular targets fill a list that is too short, behind any proposal.
FILLER = 1e-6
NEW_PRIORITY = 1000

Result = TypeVar("Result")
# From pairs' features, [features, pairs], and their sources to their scores.
Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Evidence:
    """Every signal's scores of some sources."""

    def __init__(self, signals: "SignalScores", sources: np.ndarray, count: int) -> None:
        """Each signal proposes `count` targets for a source."""
        self.signals = signals
        self.sources = sources
        self.count = count
        self.excluded = signals.excluded[sources]
        self.blocks = [scores.of(sources) for scores in signals.scores]
        # For each signal that proposes: its best, as shares of each source's very best; and those very best.
        self.proposals: dict[int, Matrix] = {}
        self.peaks: dict[int, np.ndarray] = {}
        for place, block in enumerate(self.blocks):
            if block.proposals is not None:
                best = self._best_open(block.proposals, signals.is_established, count)
                self.peaks[place] = _row_maxima(best)
                self.proposals[place] = scaled(best, 1 / self.peaks[place].clip(min=1e-30))

    def features(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each signal's score, and if it proposes, that over the source's best.

        Last come the source's number of links, and whether the target is new.
        """
        features = []
        is_new = self.signals.is_new[targets]
        has_new = is_new.any()
        for place, block in enumerate(self.blocks):
            scores = block.at(rows, targets)
            is_blind = has_new and place not in self.signals.by_columns
            features.append(np.where(is_new, 0, scores) if is_blind else scores)
            if place in self.peaks:
                peaks = self.peaks[place]
                features.append((features[-1] / np.where(peaks > 0, peaks, np.inf)[rows]).clip(-2, 2))
        return np.array([*features, self.signals.link_counts[self.sources][rows], is_new], np.float32)

    def scored(self, pairs: Matrix, scorer: Scorer) -> np.ndarray:
        rows = row_of_entries(pairs)
        return scorer(self.features(rows, pairs.indices), self.sources[rows])

    def random_pairs(self, count: int, draw: np.random.Generator) -> Matrix:
        """Up to `count` open targets for each source."""
        rows = np.repeat(np.arange(len(self.sources)), count)
        entries = rows, draw.integers(self.excluded.shape[1], size=len(rows))
        return scipy.sparse.csr_array((np.ones(len(rows), bool), entries), self.excluded.shape) > self.excluded

    def shares(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """What `candidates` weighs: [signals, pairs]."""
        shares = np.zeros((len(self.blocks), len(rows)), np.float32)
        for place, proposals in self.proposals.items():
            shares[place] = entries_at(proposals, rows, targets)
        for place, values in self.signals.of_targets.items():
            shares[place] = values[targets]
        return shares

    def candidates(self, weights: np.ndarray, count: int) -> Matrix:
        """For each source, the `count` targets that have the highest weighted sum of their `shares`."""
        signals = self.signals
        priors, likeliest = signals.priors(weights)
        total = self._popular(likeliest)
        for place, proposals in self.proposals.items():
            if weights[place] > 0:
                total = total + with_data(proposals, proposals.data * weights[place])
        if signals.is_new.any():
            total = total + NEW_PRIORITY * binary(self._new_candidates(1 + count // 8))
        return pruned(total, count, total.data + priors[total.indices])

    def _popular(self, likeliest: np.ndarray) -> Matrix:
        """Enough of the likeliest targets to leave each source `count` that are open."""
        lengths = np.minimum(self.count + np.diff(self.excluded.indptr), len(likeliest))
        indptr = np.append(0, np.cumsum(lengths)).astype(np.int32)
        targets = likeliest[np.arange(indptr[-1]) - np.repeat(indptr[:-1], lengths)]
        popular = scipy.sparse.csr_array((np.ones(len(targets), bool), targets, indptr), self.excluded.shape)
        is_open = popular > self.excluded
        return with_data(is_open, np.full(is_open.nnz, FILLER**2))

    def _new_candidates(self, count: int) -> Matrix:
        """New targets have places of their own, since they lack most of what candidates are chosen by."""
        signals = self.signals
        total = scipy.sparse.csr_array(self.excluded.shape, dtype=np.float32)
        for place in self.peaks.keys() & signals.by_columns:
            best = self._best_open(self.blocks[place].proposals, signals.is_new, count)
            total = total + scaled(best, 1 / _row_maxima(best).clip(min=1e-30))
        return pruned(total, count)

    def _best_open(self, proposals: Matrix, is_eligible: np.ndarray, count: int) -> Matrix:
        is_closed = entries_at(self.excluded, row_of_entries(proposals), proposals.indices)
        if not is_eligible.all():
            is_closed |= ~is_eligible[proposals.indices]
        values = proposals.data.clip(min=0)
        values[is_closed] = 0
        best = pruned(with_data(proposals, values), count, values).copy()
        best.eliminate_zeros()
        return best


def _row_maxima(matrix: Matrix) -> np.ndarray:
    maxima = np.zeros(matrix.shape[0], np.float32)
    has_any = np.diff(matrix.indptr) > 0
    maxima[has_any] = np.maximum.reduceat(matrix.data, matrix.indptr[:-1][has_any])
    return maxima


class SignalScores:
    """The scores of one relation's signals in one history. Popularity is among them."""

    def __init__(
        self, history: History, relation: int, scores: list[Scores], by_columns: set[int], threads: int
    ) -> None:
        """`by_columns` are the places of the signals that can score a new target."""
        self.scores = scores
        self.by_columns = by_columns
        self.threads = threads
        self.excluded = history.excluded[relation]
        self.present = history.present(relation)
        self.is_new = history.is_new(relation)
        self.is_established = self.present & ~self.is_new
        self.link_counts = np.diff(history.links[relation].indptr).astype(np.float32)
        self.of_targets = {
            place: one.values / max(one.values.max(initial=0), 1e-30)
            for place, one in enumerate(scores)
            if isinstance(one, TargetScores)
        }
        self._priors: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def of_features(self) -> np.ndarray:
        """The signal that each feature is of. The last two are of none, and are left out."""
        proposes = [scores.of(np.zeros(0, np.int64)).proposals is not None for scores in self.scores]
        return np.repeat(np.arange(len(proposes)), 1 + np.array(proposes))

    def priors(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sum of the signals that are alike for all sources; and the targets in its order."""
        if (key := weights.tobytes()) not in self._priors:
            priors = np.sum([(weights[place] + FILLER) * values for place, values in self.of_targets.items()], axis=0)
            priors = np.where(self.is_new, 0, priors).astype(np.float32)
            order = np.argsort(-priors, kind="stable").astype(np.int32)
            self._priors[key] = priors, order[self.present[order]]
        return self._priors[key]

    def of_pairs(self, pairs: np.ndarray, scorer: Scorer) -> np.ndarray:
        """What `scorer` gives for each pair, in their order."""
        numbers = np.argsort(pairs[:, 0], kind="stable")
        sources, starts = np.unique(pairs[numbers, 0], return_index=True)
        shape = len(sources), len(self.present)
        by_source = scipy.sparse.csr_array((numbers, pairs[numbers, 1], np.append(starts, len(pairs))), shape)

        def score(evidence: Evidence, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            asked = by_source[places]
            return asked.data, evidence.scored(asked, scorer)

        order, scores = map(np.concatenate, zip(*self.in_blocks(sources, 1, score), strict=True))
        return scores[np.argsort(order)]

    def in_blocks(
        self,
        sources: np.ndarray,
        count: int,
        work: Callable[[Evidence, np.ndarray], Result],
        links: int = LINKS_IN_BLOCK,
    ) -> list[Result]:
        """`work` gets the evidence of some of `sources`, and their places there. Like sources go together."""
        order = np.argsort(self.link_counts[sources], kind="stable")
        costs = self.link_counts[sources[order]] + SOURCE_COST + count / 8
        blocks = [order[start:end] for start, end in spans_of(costs, links)]

        def run(places: np.ndarray) -> Result:
            return work(Evidence(self, sources[places], count), places)

        if len(blocks) == 1:
            return [run(blocks[0])]
        # BLAS's own threads would spin beside these, and take back all that they gain.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(run, blocks))

    @cached_property
    def largest_block(self) -> int:
        """In links. Large blocks hold Python's lock less, and are affordable where the tables' rows are short."""
        tables = [one.table for one in self.scores if isinstance(one, SparseScores) and one.table is not None]
        entries = sum(np.diff(table.indptr).max(initial=0) for table in tables) + 64 * len(self.by_columns)
        return int(np.clip(ENTRIES_IN_BLOCK // max(1, entries), LINKS_IN_BLOCK, 4 * LINKS_IN_BLOCK))


@dataclass(frozen=True)
class CandidateRanking:
    signals: SignalScores
    # Each signal's weight in choosing a source's `candidates`.
    weights: np.ndarray
    candidates: int
    scorer: Scorer

    def scores(self, pairs: np.ndarray) -> np.ndarray:
        return self.signals.of_pairs(pairs, self.scorer)

    def best(self, sources: np.ndarray, count: int) -> Best:
        count = min(count, len(self.signals.present))
        width = min(max(self.candidates, 2 * count), len(self.signals.present))
        best = Best(np.zeros((len(sources), count), np.int64), np.zeros((len(sources), count), np.float32))

        def rank(evidence: Evidence, places: np.ndarray) -> None:
            candidates = evidence.candidates(self.weights, width)
            is_filled = np.arange(width) < np.diff(candidates.indptr)[:, None]
            targets = np.zeros(is_filled.shape, np.int64)
            scores = np.full(is_filled.shape, -np.inf, np.float32)
            targets[is_filled] = candidates.indices
            scores[is_filled] = evidence.scored(candidates, self.scorer)
            order = np.lexsort((targets, -scores))[:, :count]
            best.targets[places] = np.take_along_axis(targets, order, 1)
            best.scores[places] = np.take_along_axis(scores, order, 1)

        self.signals.in_blocks(sources, width, rank, self.signals.largest_block)
        return best
