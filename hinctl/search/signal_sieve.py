"""A closed-form score for a recommender: how well a selection's signals tell validation links from other candidates."""

import numpy as np
import torch

from hinctl.graph.selection import Selection
from hinctl.models.pair_training import Lists
from hinctl.models.ranker_lists import TrainingWindow, lists_of, non_negative_ridge
from hinctl.recommend.offered import is_selected, offered_signals
from hinctl.recommend.pair_network import compressed
from hinctl.recommend.proposer import Proposer
from hinctl.recommend.signals import fit_tables
from hinctl.tasks import LinkTask

MAX_SOURCES, CANDIDATES = 1000, 100
PENALTY = 0.01


class SignalSieve:
    is_whole = True
    PASSES_SIMPLEST = False

    def __init__(self, task: LinkTask, seed: int, *_: object) -> None:
        self.manifest = task.graph.manifest
        # For each relation: the signal of each feature, and the moments of the label and the features.
        self.parts = []
        for relation in range(len(self.manifest.predicted)):
            for window in task.validator.of_relation(relation)[:1]:
                signals = offered_signals(self.manifest, relation, shrinkage=1)
                fit_tables(signals, window.history, "sieve")
                proposer = Proposer(signals, np.ones(len(signals)), CANDIDATES)
                scored = proposer.scored(window.history, torch.get_num_threads())
                sources = TrainingWindow(window.history, window.sources[:MAX_SOURCES], window.wanted)
                lists = lists_of(scored, sources, proposer, seed)[0]
                self.parts.append(([signals[place] for place in scored.of_features], _moments(lists)))
        self.size = sum(len(signals) for signals, _ in self.parts)

    def score(self, selection: Selection) -> float:
        """The share of variance that a ridge regression leaves, in units of what it explains with every signal."""
        errors = []
        for signals, moments in self.parts:
            kept = [place for place, signal in enumerate(signals, 1) if is_selected(signal, self.manifest, selection)]
            errors.append(1 - explained(moments, kept) / max(explained(moments, [*range(1, len(moments))]), 1e-9))
        return float(np.mean(errors))


def _moments(lists: Lists) -> np.ndarray:
    """Correlations within each list, as only the order of a list counts."""
    table = np.dstack([lists.labels, compressed(lists.features[:, :, :-2])]).astype(np.float64)
    weights = lists.weights[:, :, None]
    table -= (table * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True).clip(min=1e-9)
    rows = (table * np.sqrt(weights)).reshape(-1, table.shape[2])
    moments = rows.T @ rows
    scales = np.sqrt(moments.diagonal()).clip(min=1e-3)
    return moments / np.outer(scales, scales)


def explained(moments: np.ndarray, kept: list[int]) -> float:
    """Row 0 of the moments is the label's. No weight is negative, as likeness should not repel."""
    return float(non_negative_ridge(moments[np.ix_([0, *kept], [0, *kept])], PENALTY) @ moments[kept, 0])
