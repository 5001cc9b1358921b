"""One class for each row."""

import numpy as np
import torch
from scipy.special import entr, softmax
from torch import Tensor
from torch.nn.functional import cross_entropy

from hinctl.artifacts.card import Calibration
from hinctl.tasks.task import MIN_SCALE, Task

NEWTON_STEPS = 10


class Classify(Task):
    def teacher_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        return cross_entropy(logits, classes.argmax(dim=1))

    def held_out_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        return cross_entropy(logits * _best_scale(logits, classes), classes)

    def soft_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits, targets, reduction="none")

    def calibrate(self, valid_logits: np.ndarray, valid_classes: np.ndarray, other_logits: np.ndarray) -> Calibration:
        """One temperature, which changes no decision."""
        scale = _best_scale(torch.tensor(valid_logits).double(), torch.tensor(valid_classes).double())
        return Calibration(scale=[scale.item()])

    def probabilities(self, logits: np.ndarray, calibration: Calibration) -> np.ndarray:
        return softmax(logits * np.array(calibration.scale), axis=1)

    def decide(self, probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
        return probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1])

    def certainty(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return probabilities.max(axis=1), entr(probabilities).sum(axis=1)

    def agreement(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", first, second)

    def metrics(self, logits: np.ndarray, classes: np.ndarray, calibration: Calibration) -> dict[str, float]:
        metrics = super().metrics(logits, classes, calibration)
        if logits.shape[1] == 2 and 0 < classes[:, 1].sum() < len(classes):
            from sklearn.metrics import roc_auc_score  # Slow to import, and needed for two classes only.

            metrics["roc_auc"] = float(roc_auc_score(classes[:, 1], logits[:, 1] - logits[:, 0]))
        return metrics


def _best_scale(logits: Tensor, classes: Tensor) -> Tensor:
    """The factor on the logits that gives the least cross-entropy, by Newton's method."""
    logits = logits - logits.mean(dim=1, keepdim=True)
    # As if one more row were a toss-up, so that a perfect score gives a finite factor.
    wanted = (logits * classes).sum() / (len(logits) + 1)
    least = MIN_SCALE / logits.std().clamp(min=1e-12)
    scale, ceiling = least, least.new_tensor(torch.inf)
    for _ in range(NEWTON_STEPS):
        chances = (logits * scale).softmax(dim=1)
        means = (chances * logits).sum(dim=1, keepdim=True)
        slope, curvature = means.mean() - wanted, (chances * (logits - means).square()).sum(dim=1).mean()
        # With many classes a step can overshoot, so the steps stay between what is known to be too low and too high.
        least, ceiling = torch.where(slope < 0, scale, least), torch.where(slope < 0, ceiling, scale)
        step = scale - slope / curvature.clamp(min=1e-24)
        scale = torch.where((least <= step) & (step <= ceiling), step, (least + ceiling) / 2)
    return scale
