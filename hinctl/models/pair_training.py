"""Fitting what scores a pair from its signals: an MLP on lists of candidates, or a blend on links and negatives."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hinctl.models.loop import Training, fit
from hinctl.recommend.pair_network import PairNetwork, compressed

STEPS_IN_EPOCH = 25
PAIRS_IN_STEP = 8192
LISTS_TO_STOP_BY = 1000
# The softmax orders a list. This much of a binary loss makes the scores of different sources comparable.
BINARY_WEIGHT = 0.1


@dataclass(frozen=True)
class Lists:
    """For each of some sources, some targets. Every list is padded to one length."""

    # [lists, length, features]
    features: np.ndarray
    # [lists, length]: whether each is a link, or the chance of that; and how many pairs it stands for, or 0 as padding.
    labels: np.ndarray
    weights: np.ndarray
    sources: np.ndarray

    def take(self, chosen: np.ndarray) -> "Lists":
        return Lists(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @classmethod
    def joined(cls, parts: list["Lists"]) -> "Lists":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def cycle_of(steps: int) -> Training:
    epochs = -(-steps // STEPS_IN_EPOCH)
    return Training(lr=0.02, weight_decay=0.05, epochs=epochs, patience=epochs, schedule="one_cycle", warm_up=2)


def list_loss(scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """A source weighs as the root of its number of links, since the metrics count every source alike."""
    links = labels * weights
    normalisers = (scores + weights.clamp(min=1e-30).log()).logsumexp(dim=1, keepdim=True)
    binary = binary_cross_entropy_with_logits(scores, labels, weights, reduction="none")
    losses = ((normalisers - scores) * links + BINARY_WEIGHT * binary).sum(dim=1)
    return (losses * links.sum(dim=1).clamp(min=1).rsqrt()).mean()


def fitted_network(
    train: Lists, held_out: Lists, widths: list[int], settings: Training, title: str | None
) -> PairNetwork:
    real = compressed(train.features[train.weights > 0])
    bounds = np.array([real.min(axis=0), real.max(axis=0)])
    mean, scale = real.mean(axis=0), np.where(bounds[1] > bounds[0], real.std(axis=0).clip(min=1e-9), 1)

    def tensors(lists: Lists) -> list[Tensor]:
        inputs = (compressed(lists.features).clip(*bounds) - mean) / scale
        return [torch.from_numpy(part).float() for part in (inputs, lists.labels, lists.weights)]

    network = nn.Sequential()
    for before, after in zip((len(mean), *widths), (*widths, 1), strict=True):
        network.extend([nn.Linear(before, after), nn.ReLU()])
    network.pop(-1)
    share = np.average(train.labels, weights=train.weights).clip(1e-6, 0.5)
    nn.init.constant_(list(network.parameters())[-1], np.log(share / (1 - share)))
    learned, stopping = tensors(train), tensors(held_out.take(np.arange(min(len(held_out.sources), LISTS_TO_STOP_BY))))

    def loss(inputs: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        return list_loss(network(inputs)[..., 0], labels, weights)

    def losses() -> Iterator[Tensor]:
        count = min(len(train.sources), 1 + PAIRS_IN_STEP // train.labels.shape[1])
        for lists in torch.randint(len(train.sources), (STEPS_IN_EPOCH, count)):
            yield loss(*(part[lists] for part in learned))

    fit(network, losses, lambda: loss(*stopping).item(), settings, title)
    first, *rest = (torch.column_stack(list(layer.parameters())).numpy(force=True) for layer in list(network)[::2])
    weights = first[:, :-1] / scale
    return PairNetwork(bounds, [np.column_stack([weights, first[:, -1] - weights @ mean]).astype(np.float32), *rest])


def non_negative_blend(features: np.ndarray, is_link: np.ndarray) -> PairNetwork:
    """Logistic regression on [pairs, features] in which no signal may speak against a link.

    Two-hop negatives are a friend's items, so a free fit would learn that what friends like is unwanted.
    """
    inputs = compressed(features).astype(np.float64)
    bounds = np.array([inputs.min(axis=0), inputs.max(axis=0)], np.float32)
    mean, scale = inputs.mean(axis=0), inputs.std(axis=0).clip(min=1e-9)
    table = np.column_stack([(inputs - mean) / scale, np.ones(len(inputs))])
    signs = np.where(is_link, -1, 1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (table @ weights)
        return np.logaddexp(0, margins).sum() + weights @ weights, table.T @ (signs * expit(margins)) + 2 * weights

    limits = [*[(0, None)] * len(mean), (None, None)]
    solved = minimize(loss, np.zeros(table.shape[1]), jac=True, bounds=limits).x
    weights = solved[:-1] / scale
    return PairNetwork(bounds, [np.append(weights, solved[-1] - weights @ mean).astype(np.float32)[None]])
