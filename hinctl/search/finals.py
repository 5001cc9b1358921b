"""Real trainings of the sieve's best candidates, cross-validated over the training and validation labels."""

from statistics import fmean

import numpy as np
import torch

from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.progress import progress
from hinctl.teachers.srgcn import SRGCN, SRGCNSettings
from hinctl.teachers.training import fit_teacher

MOST_FINALISTS = 8
CANDIDATES_PER_FINALIST = 16
FOLDS = 3
MOST_ROWS = 20_000
# The sieve's best differ in a switch or two that hardly matter. Training such twins would only compare noise.
LEAST_DIFFERENCE = 3
QUICK = SRGCNSettings(heads=2, lr=0.005, epochs=100, patience=8)


def pick_finalists(scores: dict[Selection, float]) -> list[Selection]:
    """The best candidates that are not near copies of a better one."""
    wanted = min(MOST_FINALISTS, -(-len(scores) // CANDIDATES_PER_FINALIST))
    finalists: list[Selection] = []
    for candidate in sorted(scores, key=scores.__getitem__):
        if len(finalists) < wanted and all(_difference(candidate, other) >= LEAST_DIFFERENCE for other in finalists):
            finalists.append(candidate)
    return finalists


def cross_validate(
    graph: Graph, selections: list[Selection], seed: int, device: torch.device
) -> dict[Selection, float]:
    """Each selection's mean held-out loss. All meet the same folds and seeds."""
    known = graph.known.sample(MOST_ROWS, seed)
    fold_of = np.random.default_rng(seed).permutation(len(known)) % FOLDS
    folds = [(known.take(fold_of != fold), known.take(fold_of == fold)) for fold in np.unique(fold_of)]
    losses: dict[Selection, float] = {}
    with progress("finalists", len(selections) * len(folds)) as advance:
        for selection in selections:
            by_fold = []
            for index, rows in enumerate(folds):
                by_fold.append(fit_teacher(SRGCN, graph, selection, QUICK, rows, seed + index, device)[1].valid_loss)
                advance(f"best loss {min(losses.values(), default=by_fold[0]):.4f}")
            losses[selection] = fmean(by_fold)
    return losses


def _difference(first: Selection, second: Selection) -> int:
    switches = len(set(first.nodes) ^ set(second.nodes)) + len(set(first.edges) ^ set(second.edges))
    return switches + abs(first.depth - second.depth)
