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
from hinctl.recommend.history import History
from hinctl.recommend.proposer import Proposer
from hinctl.recommend.reranker import Reranker

if TYPE_CHECKING:
    from hinctl.distillation.student import StudentSettings

# The teacher scores the candidates of so many sources with their links, and of so many with few of them.
SOURCES, SHORT_SOURCES = 3000, 1000
# A signal with less than this share in the teacher's scores is left out.
MIN_SHARE = 0.005
WIDTHS = [32]
STEPS = 1000


def distilled_reranker(teacher: Recommender, relation: int, settings: "StudentSettings", title: str | None) -> Reranker:
    proposer = _lighter(teacher.proposers[relation], teacher.signal_shares(relation), settings)
    draw = np.random.default_rng(torch.initial_seed())
    lists = Lists.joined([_lesson(teacher, proposer, *asked, draw) for asked in _questions(teacher, relation, draw)])
    lists = lists.take(draw.permutation(len(lists.sources)))
    return Reranker(proposer, fitted_network(lists, lists, WIDTHS, cycle_of(STEPS), title))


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
    teacher: Recommender, proposer: Proposer, history: History, sources: np.ndarray, draw: np.random.Generator
) -> Lists:
    """The student's own candidates and features, with the teacher's chances as their labels."""
    signals = proposer.scored(history, torch.get_num_threads())
    no_links = scipy.sparse.csr_array(signals.excluded.shape, dtype=bool)
    lists, targets = lists_of(signals, Sources(history, sources, no_links), proposer, int(draw.integers(2**31)))
    rows, places = np.nonzero(lists.weights)
    scores = teacher.rankings(history)[proposer.relation].scores(
        np.column_stack([lists.sources[rows], targets[rows, places]])
    )
    lists.labels[rows, places] = scipy.special.expit(teacher.as_log_odds(scores))
    return lists
