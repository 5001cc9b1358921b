"""A number for each row."""

import numpy as np
from torch import Tensor
from torch.nn.functional import mse_loss

from hinctl.artifacts.card import Calibration
from hinctl.tasks.task import NodeTask, unexplained


class Regress(NodeTask):
    BASELINE = "mean"

    def targets(self, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Standardised. Calibration finds the way back to the labels' own unit."""
        return ((labels - train.mean()) / (train.std() or 1)).astype(np.float32)

    def teacher_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        return mse_loss(logits, classes)

    def held_out_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        return unexplained(logits, classes)

    def soft_labels(self, logits: np.ndarray, calibration: Calibration, train: np.ndarray) -> np.ndarray:
        return self.targets(self.values(logits, calibration), train)

    def soft_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return (logits - targets).square().mean(dim=1)

    def calibrate(self, valid_logits: np.ndarray, valid_classes: np.ndarray, other_logits: np.ndarray) -> Calibration:
        """The rising line that fits the validation rows best."""
        outputs, labels = valid_logits.astype(np.float64), valid_classes
        covariance = np.mean((outputs - outputs.mean()) * (labels - labels.mean()))
        scale = max(0.0, covariance / outputs.var()) if outputs.var() > 1e-12 * np.mean(outputs**2) else 0.0
        return Calibration(scale=[scale], shift=[labels.mean() - scale * outputs.mean()])

    def values(self, logits: np.ndarray, calibration: Calibration) -> np.ndarray:
        return logits.astype(np.float64) * calibration.scale + calibration.shift

    def metrics(self, logits: np.ndarray, classes: np.ndarray, calibration: Calibration) -> dict[str, float]:
        errors = self.values(logits, calibration) - classes
        metrics = {"mae": float(np.abs(errors).mean()), "rmse": float(np.sqrt(np.mean(errors**2)))}
        return metrics | ({"r2": float(1 - np.mean(errors**2) / classes.var())} if classes.var() else {})

    def baseline(self, train: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return self.metrics(np.zeros(labels.shape), labels, Calibration(scale=[0], shift=[train.mean()]))
