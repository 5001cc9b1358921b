"""Any number of classes for each row. Each class has a probability that stands alone, and a threshold."""

import numpy as np
import torch
from scipy.special import entr, expit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from hinctl.artifacts.card import Calibration
from hinctl.tasks.task import MIN_SCALE, Task, minimise, unexplained


class Multilabel(Task):
    def teacher_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        """Squared error. Cross-entropy would go on pushing rows that are already right, and overfits sooner."""
        return mse_loss(logits, 2 * (classes - classes.mean(dim=0)))

    def held_out_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        return unexplained(logits, classes)

    def soft_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)

    def calibrate(self, valid_logits: np.ndarray, valid_classes: np.ndarray, other_logits: np.ndarray) -> Calibration:
        """Platt scaling for each class, then the threshold with the best expected F1."""
        count = valid_classes.shape[1]
        spread = float(valid_logits.std()) or 1.0
        logits = torch.tensor(valid_logits / spread).double()
        # Platt's targets stop just short of 0 and 1, which keeps the fit finite for a rare or separable class.
        positives = valid_classes.sum(axis=0)
        negatives = len(valid_classes) - positives
        targets = torch.tensor(np.where(valid_classes, (positives + 1) / (positives + 2), 1 / (negatives + 2)))
        fitted = minimise(
            lambda point: self.soft_losses(logits * point[:count] + point[count:], targets).mean(),
            np.repeat([1.0, 0.0], count),
            np.repeat([MIN_SCALE, -np.inf], count),
        )
        calibration = Calibration(scale=(fitted[:count] / spread).tolist(), shift=fitted[count:].tolist())
        calibration.thresholds = best_thresholds(self.probabilities(other_logits, calibration)).tolist()
        return calibration

    def probabilities(self, logits: np.ndarray, calibration: Calibration) -> np.ndarray:
        return expit(logits * np.array(calibration.scale) + np.array(calibration.shift))

    def decide(self, probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
        return probabilities > np.array(calibration.thresholds)

    def certainty(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        confidence = np.maximum(probabilities, 1 - probabilities).prod(axis=1)
        return confidence, (entr(probabilities) + entr(1 - probabilities)).sum(axis=1)

    def agreement(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first * second + (1 - first) * (1 - second)).prod(axis=1)


def best_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """For calibrated probabilities, F1 peaks where the threshold is half of that peak. Finding it needs no label.

    By that rule alone a rare class that nothing predicts would be given to every row, for an F1 of almost nothing. So
    no threshold is below half of the one that is best for all classes together.
    """
    return np.maximum(_peak_f1(probabilities) / 2, _peak_f1(probabilities.reshape(-1, 1)) / 4)


def _peak_f1(probabilities: np.ndarray) -> np.ndarray:
    expected_hits = np.cumsum(-np.sort(-probabilities, axis=0), axis=0)
    return (2 * expected_hits / (np.arange(1, len(probabilities) + 1)[:, None] + expected_hits[-1])).max(axis=0)
