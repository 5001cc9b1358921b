"""What every kind of task provides. Labels and decisions are matrices with a true-or-false column for each class."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from hinctl.artifacts.card import Calibration

# Calibration may flatten logits, but never turn their order round.
MIN_SCALE = 1e-3


class NodeTask(ABC):
    # The name of what `baseline` predicts.
    BASELINE: ClassVar[str]

    def targets(self, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Labels in the form that the losses take, which may depend on the training labels."""
        return labels

    @abstractmethod
    def teacher_loss(self, logits: Tensor, classes: Tensor) -> Tensor: ...

    @abstractmethod
    def held_out_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        """The teacher's loss after rescaling. A model is calibrated later, so overconfidence is no reason to stop."""

    @abstractmethod
    def soft_labels(self, logits: np.ndarray, calibration: Calibration, train: np.ndarray) -> np.ndarray:
        """A teacher's answers in the form of `targets`."""

    @abstractmethod
    def soft_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each row's loss against soft labels. Its gradient is linear in them."""

    @abstractmethod
    def calibrate(self, valid_logits: np.ndarray, valid_classes: np.ndarray, other_logits: np.ndarray) -> Calibration:
        """Fit the outputs to the validation rows. `other_logits` are of seen rows outside the training set."""

    @abstractmethod
    def metrics(self, logits: np.ndarray, classes: np.ndarray, calibration: Calibration) -> dict[str, float]: ...

    @abstractmethod
    def baseline(self, train: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        """The metrics of giving every row the same answer, chosen on the training labels."""


class Task(NodeTask):
    """One with classes."""

    BASELINE = "majority"

    def soft_labels(self, logits: np.ndarray, calibration: Calibration, train: np.ndarray) -> np.ndarray:
        return self.probabilities(logits, calibration)

    @abstractmethod
    def probabilities(self, logits: np.ndarray, calibration: Calibration) -> np.ndarray: ...

    @abstractmethod
    def decide(self, probabilities: np.ndarray, calibration: Calibration) -> np.ndarray: ...

    @abstractmethod
    def certainty(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's confidence, and its entropy."""

    @abstractmethod
    def agreement(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Row by row, the chance that labels drawn from two sets of probabilities are the same."""

    def metrics(self, logits: np.ndarray, classes: np.ndarray, calibration: Calibration) -> dict[str, float]:
        """`classes` may have extra columns, for classes that the model does not know and so always gets wrong."""
        decided = self.decide(self.probabilities(logits, calibration), calibration)
        decided = np.pad(decided, ((0, 0), (0, classes.shape[1] - decided.shape[1])))
        hits, mentions = (decided & classes).sum(axis=0), decided.sum(axis=0) + classes.sum(axis=0)
        return {
            "accuracy": float((decided == classes).all(axis=1).mean()),
            "macro_f1": float((2 * hits / np.maximum(mentions, 1)).sum() / max(1, np.count_nonzero(mentions))),
            "micro_f1": float(2 * hits.sum() / max(1, mentions.sum())),
        }

    def baseline(self, train: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        """The commonest class, and in a multi-label task any other that most rows have."""
        shares = train.mean(axis=0)
        logits = np.where((shares > 0.5) | (np.arange(len(shares)) == shares.argmax()), 1.0, -1.0)
        return self.metrics(
            np.tile(logits, (len(labels), 1)), labels, Calibration(scale=[1], shift=[0], thresholds=[0.5])
        )


def unexplained(logits: Tensor, labels: Tensor) -> Tensor:
    """The share of the labels' variance that no rising line through each column of logits explains."""
    logits, labels = logits - logits.mean(dim=0), labels - labels.mean(dim=0)
    explained = (logits * labels).sum(dim=0).clamp(min=0).square() / logits.square().sum(dim=0).clamp(min=1e-12)
    return 1 - explained.sum() / labels.square().sum().clamp(min=1e-12)


def minimise(loss: Callable[[Tensor], Tensor], start: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """The minimum of a smooth function of a few numbers, none below its entry in `lowest`."""

    def value_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            variables = torch.tensor(point, requires_grad=True)
            value = loss(variables)
            return value.item(), torch.autograd.grad(value, variables)[0].numpy()

    return minimize(value_and_slope, start, jac=True, method="L-BFGS-B", bounds=[(low, None) for low in lowest]).x
