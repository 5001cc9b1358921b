"""One class for each row."""

import numpy as np
import torch
from scipy.special import entr, softmax
from torch import Tensor
from torch.nn.functional import cross_entropy

from hinctl.artifacts.card import Calibration
from hinctl.tasks.task import LEAST_SCALE, Task, minimise

SCALES = [2 ** (-step / 2) for step in range(9)]


class Classify(Task):
    def teacher_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        return cross_entropy(logits, classes)

    def held_out_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        return torch.stack([cross_entropy(logits * scale, classes) for scale in SCALES]).min()

    def soft_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits, targets, reduction="none")

    def calibrate(self, valid_logits: np.ndarray, valid_classes: np.ndarray, other_logits: np.ndarray) -> Calibration:
        """One temperature, which changes no decision."""
        spread = float(valid_logits.std()) or 1.0
        logits, targets = torch.tensor(valid_logits / spread).double(), torch.tensor(valid_classes).double()
        # As if one more row were a toss-up, so that a perfect validation score gives a finite temperature.
        smoothing = 1 / (len(logits) + 1)
        (scale,) = minimise(
            lambda point: cross_entropy(logits * point, targets, label_smoothing=smoothing),
            np.ones(1),
            np.full(1, LEAST_SCALE),
        )
        return Calibration(scale=[scale / spread])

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
