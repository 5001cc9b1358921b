"""What a ranker learns from: lists of candidates for sources with held-out links, and their features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from hinctl.data.database import Matrix
from hinctl.graph.pairs import either_way
from hinctl.models.pair_training import Lists
from hinctl.recommend.candidates import Evidence, SignalScores
from hinctl.recommend.history import History
from hinctl.recommend.proposer import Proposer
from hinctl.recommend.sparse_rows import entries_at, pruned, row_of_entries
from hinctl.tasks import LinkTask

MAX_SOURCES = 6000
# Of each window's, so many weigh the signals, by their so many best proposals.
SOURCES_TO_WEIGH_BY, PROPOSALS_TO_WEIGH_BY = 500, 100
# Every signal keeps this share of the greatest weight, so that it proposes where no other can.
MIN_WEIGHT = 0.01
# This share of the sources is learned again in each kind of cold start.
COLD_SHARE = 0.3
# A list has so many random targets, and room for as many links that are no candidates. They teach such pairs' scores.
OUTSIDERS = 8


@dataclass(frozen=True)
class TrainingWindow:
    """Some sources in one history, and all sources' held-out links."""

    history: History
    sources: np.ndarray
    wanted: Matrix


def windows_to_learn(task: LinkTask, proposer: Proposer, draw: np.random.Generator) -> list[TrainingWindow]:
    """Validation's own come first."""
    relation = proposer.relation
    windows = task.validator.of_relation(relation)
    found = [TrainingWindow(one.history, one.sources[: MAX_SOURCES // len(windows)], one.wanted) for one in windows]
    if not found:
        return []
    first = found[0]
    if task.is_timed:
        found += _earlier_windows(task, relation, MAX_SOURCES - sum(len(one.sources) for one in found), draw)
    return found + [
        TrainingWindow(history, sources, first.wanted)
        for history, sources in cold_starts(first.history, first.sources, proposer, draw)
    ]


def cold_starts(
    history: History, sources: np.ndarray, proposer: Proposer, draw: np.random.Generator
) -> Iterator[tuple[History, np.ndarray]]:
    """Some of `sources` as if they were new, and some among new targets. With time, sources are new by themselves."""
    count = 1 + int(COLD_SHARE * len(sources))
    if history.events is None:
        some = draw.permutation(sources)[:count]
        yield history.shortened(proposer.relation, some, draw), some
    if proposer.by_columns:
        yield history.with_pretended_new(proposer.relation, draw), draw.permutation(sources)[:count]


def _earlier_windows(task: LinkTask, relation: int, room: int, draw: np.random.Generator) -> list[TrainingWindow]:
    """The last horizons of training, each predicted from what came before it, while there is `room` for sources."""
    known, end = task.history.events, task.history.cutoff
    assert known is not None
    found: list[TrainingWindow] = []
    for history in task.earlier_histories:
        events = known.take((known.times > history.cutoff) & (known.times <= end))
        wanted = either_way(history.manifest.predicted[relation], events.matrix(history.database, relation))
        wanted = wanted.astype(bool) > history.excluded[relation]
        sources = draw.permutation(np.flatnonzero(np.diff(wanted.indptr)))[: max(0, room)]
        if len(sources):
            found.append(TrainingWindow(history, sources, wanted))
        room -= len(sources)
        end = history.cutoff
    return found


def candidate_weights(windows: list[tuple[SignalScores, TrainingWindow]]) -> np.ndarray:
    """By non-negative least squares, on all that any signal proposes."""

    def moments(wanted: Matrix, evidence: Evidence, _: np.ndarray) -> np.ndarray:
        count = len(evidence.blocks)
        pairs = evidence.candidates(np.ones(count), PROPOSALS_TO_WEIGH_BY * count)
        rows = row_of_entries(pairs)
        labels = entries_at(wanted[evidence.sources], rows, pairs.indices)
        table = np.vstack([labels, evidence.shares(rows, pairs.indices)], dtype=np.float64)
        return table @ table.T

    blocks: list[np.ndarray] = []
    for signals, window in windows:
        sources = window.sources[:SOURCES_TO_WEIGH_BY]
        blocks += signals.in_blocks(sources, PROPOSALS_TO_WEIGH_BY, partial(moments, window.wanted))
    total = np.sum(blocks, axis=0)
    weights = non_negative_ridge(total, 1.0)
    return np.maximum(weights / weights.max(), MIN_WEIGHT) if weights.any() else np.ones(len(weights))


def non_negative_ridge(moments: np.ndarray, penalty: float) -> np.ndarray:
    """`moments` are the products of the label, which comes first, and the inputs."""
    if len(moments) == 1:
        return np.zeros(0)
    factor = np.linalg.cholesky(moments[1:, 1:] + penalty * np.eye(len(moments) - 1))
    return scipy.optimize.nnls(factor.T, np.linalg.solve(factor, moments[1:, 0]))[0]


def lists_of(signals: SignalScores, window: TrainingWindow, proposer: Proposer, seed: int) -> tuple[Lists, np.ndarray]:
    """With each list's targets. Links outside the candidates weigh little, so that the scores stay log-odds."""

    def block(evidence: Evidence, places: np.ndarray) -> tuple[Lists, np.ndarray]:
        draw = np.random.default_rng([seed, *places[:1]])
        count = min(proposer.candidates, len(signals.present))
        candidates = evidence.candidates(proposer.weights, count).astype(bool)
        wanted = window.wanted[evidence.sources]
        missed = wanted > candidates
        pairs = (
            candidates
            + pruned(missed, OUTSIDERS, draw.random(missed.nnz))
            + (evidence.random_pairs(OUTSIDERS, draw) > wanted)
        )
        rows, targets = row_of_entries(pairs), pairs.indices
        labels = entries_at(wanted, rows, targets)
        share = count / pairs.shape[1]
        of_random = share * max(1, (pairs.shape[1] - count) / OUTSIDERS)
        of_missed = share * np.maximum(1, np.diff(missed.indptr) / OUTSIDERS)[rows]
        weights = np.where(entries_at(candidates, rows, targets), 1, np.where(labels, of_missed, of_random))
        is_filled = np.arange(count + 2 * OUTSIDERS) < np.diff(pairs.indptr)[:, None]

        def padded(values: np.ndarray) -> np.ndarray:
            table = np.zeros(is_filled.shape + values.shape[1:], np.float32 if values.dtype.kind != "i" else np.int64)
            table[is_filled] = values
            return table

        features = padded(evidence.features(rows, targets).T)
        return Lists(features, padded(labels), padded(weights * signals.present[targets]), evidence.sources), padded(
            targets
        )

    lists, targets = zip(*signals.in_blocks(window.sources, proposer.candidates, block), strict=True)
    return Lists.joined(list(lists)), np.concatenate(targets)
