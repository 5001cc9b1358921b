"""The ranker: closed-form signals propose candidates, and an MLP orders them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field

from hinctl.data.examples import Examples
from hinctl.graph.selection import Selection
from hinctl.models.model import Arrays, Model
from hinctl.models.pair_training import LISTS_TO_STOP_BY, Lists, cycle_of, fitted_network, list_loss, non_negative_blend
from hinctl.models.ranker_lists import candidate_weights, lists_of, windows_to_learn
from hinctl.models.recommender import Recommender
from hinctl.progress import log
from hinctl.recommend.candidates import Scorer, SignalScores
from hinctl.recommend.history import History
from hinctl.recommend.offered import is_selected, offered_signals
from hinctl.recommend.pair_network import PairNetwork, compressed
from hinctl.recommend.proposer import Proposer
from hinctl.recommend.ranking import Ranking
from hinctl.recommend.signals import fit_tables
from hinctl.schema.strict import Strict
from hinctl.tasks import LinkTask

# An MLP is fitted for each fold of the sources, without that fold's links.
FOLDS = 3


class RankerSettings(Strict):
    # For each source.
    candidates: int = Field(150, ge=1, le=2000)
    # A factor of EASE's penalties.
    shrinkage: float = Field(1.0, gt=0)
    # Of each MLP: its hidden layer, and its steps of descent.
    hidden: int = Field(48, ge=1, le=1024)
    steps: int = Field(400, ge=1)


@dataclass(frozen=True)
class Learned:
    """What a ranker has learned of one relation."""

    proposer: Proposer
    # One for each fold of the sources. None if the validation links are too few.
    networks: list[PairNetwork]
    shares: np.ndarray


class Ranker(Recommender):
    """It learns from the validation links, since a training link is part of the very signals that would predict it.

    A source's validation links are scored by the MLP that did not learn from them, and all else by the MLPs' mean.
    """

    NAME = "ranker"
    Settings = RankerSettings
    NARROW: ClassVar[dict[str, Any]] = {"candidates": 60, "hidden": 16, "steps": 150}
    CHOICES: ClassVar[dict[str, tuple[Any, ...]]] = {"shrinkage": (0.1, 0.3, 1.0, 3.0), "steps": (200, 400, 1000)}
    FIRST_TRIES: ClassVar[list[dict[str, Any]]] = [{"shrinkage": 0.3}, {"shrinkage": 3.0}, {"steps": 1000}]

    def __init__(self, task: LinkTask, selection: Selection, settings: RankerSettings) -> None:
        super().__init__(task, selection, settings)
        # A trained graph network whose score is one more signal.
        self.network: Model | None = None
        self.learned: list[Learned] = []

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        manifest = self.task.graph.manifest
        self.learned = []
        for relation in range(len(manifest.predicted)):
            offered = offered_signals(manifest, relation, self.settings.shrinkage)
            signals = [signal for signal in offered if is_selected(signal, manifest, self.selection)]
            # Many selections open the same signals.
            key = tuple(signals), self.settings.model_dump_json(), torch.initial_seed(), self.network
            if key not in self.task.fit_cache:
                proposer = Proposer(signals, np.ones(len(signals)), self.settings.candidates)
                # Whether it was cached must not change the random numbers of what follows.
                with torch.random.fork_rng([]):
                    torch.manual_seed(torch.initial_seed())
                    self.task.fit_cache[key] = self._fit(proposer, title)
            self.learned.append(self.task.fit_cache[key])
        self.proposers = [learned.proposer for learned in self.learned]

    def _fit(self, proposer: Proposer, title: str | None) -> Learned:
        draw = np.random.default_rng(torch.initial_seed())
        windows = windows_to_learn(self.task, proposer, draw)
        if not windows:
            return _unlearned(proposer, title)
        for window in windows:
            fit_tables(proposer.signals, window.history, title)
        scored = [(self._scored(proposer, window.history), window) for window in windows]
        proposer = replace(proposer, weights=candidate_weights(scored)[: len(proposer.signals)])
        if self.task.is_chosen_by_pairs:
            return self._blend(proposer, title)
        parts = [lists_of(signals, window, proposer, int(draw.integers(2**31)))[0] for signals, window in scored]
        folds = [part.sources[(part.labels * part.weights).any(axis=1)] % FOLDS for part in parts]
        if len(np.unique(np.concatenate(folds))) < FOLDS:
            return _unlearned(proposer, title)
        lists = Lists.joined(parts)
        lists = lists.take(draw.permutation(len(lists.sources)))
        training, widths = cycle_of(self.settings.steps), [self.settings.hidden]
        networks = [
            fitted_network(lists.take(~is_held), lists.take(is_held), widths, training, title and "ranker")
            for is_held in (lists.sources % FOLDS == fold for fold in range(FOLDS))
        ]
        sample = lists.take(np.arange(min(len(lists.sources), LISTS_TO_STOP_BY)))
        rises = _loss_rises(networks, sample, scored[0][0].of_features)
        rises = rises[: len(proposer.signals)].clip(min=1e-9)
        return Learned(proposer, networks, rises / rises.sum())

    def _blend(self, proposer: Proposer, title: str | None) -> Learned:
        """For a metric of pairs: weights of the signals, chosen on the validation links and their negatives."""
        features, is_link, sources = [], [], []
        for window in self.task.validator.of_relation(proposer.relation):
            signals = self._scored(proposer, window.history)
            features.append(signals.of_pairs(window.pairs, lambda of_pairs, _: of_pairs.T))
            is_link.append(np.arange(len(window.pairs)) < len(window.links))
            sources.append(window.pairs[:, 0])
        table, labels, folds = np.vstack(features), np.concatenate(is_link), np.concatenate(sources) % FOLDS
        if len(np.unique(folds)) < FOLDS:
            return _unlearned(proposer, title)
        blends = [non_negative_blend(table[folds != fold], labels[folds != fold]) for fold in range(FOLDS)]
        strengths = np.mean([blend.layers[0][0, :-1] for blend in blends], axis=0) * compressed(table).std(axis=0)
        owners = signals.of_features
        shares = np.bincount(owners, strengths[: len(owners)])[: len(proposer.signals)].clip(min=1e-9)
        return Learned(proposer, blends, shares / shares.sum())

    def _scored(self, proposer: Proposer, history: History) -> SignalScores:
        return proposer.scored(history, torch.get_num_threads(), self._network_of(history)[proposer.relation])

    def as_log_odds(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def signal_shares(self, relation: int) -> np.ndarray:
        return self.learned[relation].shares

    def rankings(self, history: History) -> list[Ranking]:
        rankings = []
        for learned, network in zip(self.learned, self._network_of(history), strict=True):
            scorer = partial(_scores_by_fold if history.is_validation else _mean_scores, learned.networks)
            order: Scorer = scorer if learned.networks else _mean_of_signals
            rankings.append(learned.proposer.ranking(history, order, torch.get_num_threads(), network))
        return rankings

    def _network_of(self, history: History) -> Sequence[Ranking | None]:
        return self.network.rankings(history) if self.network else [None] * len(history.manifest.predicted)

    def save(self) -> Arrays:
        arrays = super().save()
        for index, learned in enumerate(self.learned):
            arrays[f"{index}.shares"] = learned.shares
            for fold, network in enumerate(learned.networks):
                arrays |= network.arrays(f"{index}.{fold}.")
        return arrays

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        self.learned = []
        for index, proposer in enumerate(self.proposers):
            prefixes = [f"{index}.{fold}." for fold in range(FOLDS) if f"{index}.0.bounds" in arrays]
            networks = [PairNetwork.stored(arrays, prefix) for prefix in prefixes]
            self.learned.append(Learned(proposer, networks, arrays[f"{index}.shares"]))


def _unlearned(proposer: Proposer, title: str | None) -> Learned:
    if title:
        log.info("Too few sources have validation links for the ranker to learn from, so it averages its signals.")
    return Learned(proposer, [], proposer.weights / proposer.weights.sum())


def _loss_rises(networks: list[PairNetwork], lists: Lists, signal_of_features: np.ndarray) -> np.ndarray:
    """For each signal: how much the loss rises when its features are those of other pairs."""
    labels, weights = torch.from_numpy(lists.labels), torch.from_numpy(lists.weights)
    features = lists.features.reshape(-1, lists.features.shape[2]).T.copy()
    sources = np.repeat(lists.sources, labels.shape[1])
    shuffled = features[:, np.random.default_rng(0).permutation(len(sources))]

    def loss(inputs: np.ndarray) -> float:
        scores = torch.from_numpy(_scores_by_fold(networks, inputs, sources)).view(labels.shape)
        return list_loss(scores, labels, weights).item()

    signals = range(signal_of_features.max() + 1)
    signal_of_features = np.pad(signal_of_features, (0, len(features) - len(signal_of_features)), constant_values=-1)
    losses = [loss(np.where((signal_of_features == signal)[:, None], shuffled, features)) for signal in signals]
    return np.array(losses) - loss(features)


def _mean_scores(networks: list[PairNetwork], features: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return np.mean([network(features) for network in networks], axis=0)


def _scores_by_fold(networks: list[PairNetwork], features: np.ndarray, sources: np.ndarray) -> np.ndarray:
    scores = np.zeros(len(sources), np.float32)
    for fold, network in enumerate(networks):
        chosen = sources % FOLDS == fold
        scores[chosen] = network(features[:, chosen])
    return scores


def _mean_of_signals(features: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """For a relation with too few validation links to learn from."""
    return np.tanh(features[:-2]).mean(axis=0)
