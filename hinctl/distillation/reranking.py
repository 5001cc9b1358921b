"""Distilling a recommender: its strongest signals stay, and an MLP learns its scores of their candidates."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy
import torch

from hinctl.models.pair_training import Lists, cycle_of, fitted_network
from hinctl.models.ranker_lists import TrainingWindow, cold_starts, lists_of
from hinctl.models.recommender import Recommender
from hinctl.recommend.candidates import SignalScores
from hinctl.recommend.history import History
from hinctl.recommend.proposer import Proposer
from hinctl.recommend.reranker import Reranker
from hinctl.recommend.signals import fit_tables
from hinctl.tasks.ranking import Rankings

if TYPE_CHECKING:
    from hinctl.distillation.student import StudentSettings

# The teacher scores the candidates of so many sources.
SOURCES = 3000
# A signal with less than this share in the teacher's scores is left out.
MIN_SHARE = 0.005
# By default, all sources together have about so many candidates, and each has between these.
PAIRS_FOR_ALL, CANDIDATES = 4_000_000, (64, 128)
WIDTHS = [32]
STEPS = 1000


def distilled_reranker(
    teacher: Recommender, relation: int, settings: "StudentSettings", towers: Rankings | None
) -> Reranker:
    """The student's `towers` stand for a graph network that the teacher reads."""
    affordable = np.clip(PAIRS_FOR_ALL // teacher.task.history.links[relation].shape[0], *CANDIDATES)
    proposer = _lighter(teacher.proposers[relation], teacher.signal_shares(relation), settings)
    proposer = replace(proposer, candidates=settings.candidates or int(affordable))
    draw = np.random.default_rng(torch.initial_seed())
    lessons = []
    for history, sources in _questions(teacher, proposer, draw):
        fit_tables(teacher.proposers[relation].signals, history, "student")
        signals = proposer.scored(history, torch.get_num_threads(), towers(history)[relation] if towers else None)
        lessons.append(_lesson(teacher, proposer, signals, history, sources, int(draw.integers(2**31))))
    lists = Lists.joined(lessons)
    lists = lists.take(draw.permutation(len(lists.sources)))
    return Reranker(proposer, fitted_network(lists, lists, WIDTHS, cycle_of(STEPS), "reranker"), towers is not None)


def _lighter(proposer: Proposer, shares: np.ndarray, settings: "StudentSettings") -> Proposer:
    """Popularity stays, as do the signal that weighs most in choosing candidates and the best one for new targets."""
    by_columns = sorted(proposer.by_columns, key=lambda place: -shares[place])[:1]
    strongest = [
        place for place in np.argsort(-shares, kind="stable")[: settings.signals] if shares[place] >= MIN_SHARE
    ]
    kept = sorted({0, int(proposer.weights.argmax()), *by_columns, *strongest})
    signals = [replace(proposer.signals[place], neighbours=settings.neighbours) for place in kept]
    return replace(proposer, signals=signals, weights=proposer.weights[kept])


def _questions(teacher: Recommender, proposer: Proposer, draw: np.random.Generator) -> list[tuple[History, np.ndarray]]:
    # It is not for validation, so every fold of the teacher has its say.
    history = teacher.task.history.without_candidates(teacher.task.history.excluded)
    sources = draw.permutation(history.links[proposer.relation].shape[0])[:SOURCES]
    return [(history, sources), *cold_starts(history, sources, proposer, draw)]


def _lesson(
    teacher: Recommender, proposer: Proposer, signals: SignalScores, history: History, sources: np.ndarray, seed: int
) -> Lists:
    """The student's own candidates and features, with the teacher's chances as their labels."""
    no_links = scipy.sparse.csr_array(signals.excluded.shape, dtype=bool)
    lists, targets = lists_of(signals, TrainingWindow(history, sources, no_links), proposer, seed)
    rows, places = np.nonzero(lists.weights)
    scores = teacher.rankings(history)[proposer.relation].scores(
        np.column_stack([lists.sources[rows], targets[rows, places]])
    )
    lists.labels[rows, places] = scipy.special.expit(teacher.as_log_odds(scores))
    return lists
