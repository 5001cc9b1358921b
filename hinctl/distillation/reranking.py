"""Distilling a recommender: its strongest signals stay, and an MLP learns its scores of their candidates."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy
import torch

from hinctl.models.pair_training import Lists, cycle_of, fitted_network
from hinctl.models.ranker import Recommender
from hinctl.models.ranker_lists import Sources, lists_of
from hinctl.recommend.candidates import Signals
from hinctl.recommend.history import History
from hinctl.recommend.proposer import Proposer
from hinctl.recommend.reranker import Reranker
from hinctl.recommend.signals import fit_tables
from hinctl.tasks.ranking import Rankings

if TYPE_CHECKING:
    from hinctl.distillation.student import StudentSettings

# The teacher scores the candidates of so many sources with their links, and of so many with few of them.
SOURCES, SHORT_SOURCES = 3000, 1000
# A signal with less than this share in the teacher's scores is left out.
MIN_SHARE = 0.005
WIDTHS = [32]
STEPS = 1000


def distilled_reranker(
    teacher: Recommender, relation: int, settings: "StudentSettings", towers: Rankings | None
) -> Reranker:
    """The student's `towers` stand for a graph network that the teacher reads."""
    proposer = _lighter(teacher.proposers[relation], teacher.signal_shares(relation), settings)
    draw = np.random.default_rng(torch.initial_seed())
    lessons = []
    for history, sources in _questions(teacher, relation, draw):
        fit_tables(teacher.proposers[relation].signals, history, "student")
        signals = proposer.scored(history, torch.get_num_threads(), towers(history)[relation] if towers else None)
        lessons.append(_lesson(teacher, proposer, signals, history, sources, int(draw.integers(2**31))))
    lists = Lists.joined(lessons)
    lists = lists.take(draw.permutation(len(lists.sources)))
    return Reranker(proposer, fitted_network(lists, lists, WIDTHS, cycle_of(STEPS), "reranker"), towers is not None)


def _lighter(proposer: Proposer, shares: np.ndarray, settings: "StudentSettings") -> Proposer:
    """Popularity stays, and so does the signal that weighs most in choosing candidates."""
    strongest = [
        place for place in np.argsort(-shares, kind="stable")[: settings.signals] if shares[place] >= MIN_SHARE
    ]
    kept = sorted({0, int(proposer.weights.argmax()), *strongest})
    signals = [replace(proposer.signals[place], neighbours=settings.neighbours) for place in kept]
    return Proposer(signals, proposer.weights[kept], settings.candidates)


def _questions(teacher: Recommender, relation: int, draw: np.random.Generator) -> Iterator[tuple[History, np.ndarray]]:
    task = teacher.task
    # A copy is no validation history, so every fold of the teacher has its say.
    history = task.history.without_candidates(task.history.excluded)
    sources = draw.permutation(history.links[relation].shape[0])
    yield history, sources[:SOURCES]
    if not task.is_timed:
        some = sources[-min(SHORT_SOURCES, 1 + len(sources) // 3) :]
        yield history.shortened(relation, some, draw), some


def _lesson(
    teacher: Recommender, proposer: Proposer, signals: Signals, history: History, sources: np.ndarray, seed: int
) -> Lists:
    """The student's own candidates and features, with the teacher's chances as their labels."""
    no_links = scipy.sparse.csr_array(signals.excluded.shape, dtype=bool)
    lists, targets = lists_of(signals, Sources(history, sources, no_links), proposer, seed)
    rows, places = np.nonzero(lists.weights)
    scores = teacher.rankings(history)[proposer.relation].scores(
        np.column_stack([lists.sources[rows], targets[rows, places]])
    )
    lists.labels[rows, places] = scipy.special.expit(teacher.as_log_odds(scores))
    return lists
