"""Any number of classes for each row. Each class has a probability that stands alone, and a threshold."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from hinctl.columns.sets import items
from hinctl.data.cells import Cells
from hinctl.tasks import confusion
from hinctl.tasks.classes import MIN_SCALE, ClassTask, best_thresholds
from hinctl.tasks.rows import Predictions
from hinctl.tasks.task import Answers, Calibration, Scorer

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.onnx_builder import OnnxBuilder


class Multilabel(ClassTask):
    KIND = "multilabel"
    HEADLINE = "macro_f1"
    IS_LIST = True

    @property
    def boosting(self) -> dict[str, Any]:
        return {"objective": "binary"}

    @classmethod
    def label_sql(cls, cells: Cells, known: str, sep: str | None) -> str:
        return f"list_sort({items(cells, sep)})"

    def training_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """Squared error. Cross-entropy would go on pushing rows that are already right, and overfits sooner."""
        return (logits - 2 * (targets - targets.mean(dim=0))).square().mean()

    @staticmethod
    def soft_losses(outputs: "Tensor", targets: "Tensor") -> "Tensor":
        return (outputs.logaddexp(outputs.new_zeros(())) - outputs * targets).sum(dim=1)

    @staticmethod
    def log_losses(chances: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return -np.log(np.where(labels, chances, 1 - chances)).mean(axis=1)

    def held_out_loss(self, logits: np.ndarray, targets: np.ndarray) -> float:
        """The share of the targets' variance that no rising line through each column of logits explains."""
        logits = logits - logits.mean(axis=0, dtype=np.float64)
        targets = targets - targets.mean(axis=0, dtype=np.float64)
        explained = (logits * targets).sum(axis=0).clip(min=0) ** 2 / np.square(logits).sum(axis=0).clip(min=1e-12)
        return float(1 - explained.sum() / max(np.square(targets).sum(), 1e-12))

    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        """Platt scaling for each class."""
        count = labels.shape[1]
        deviation = float(logits.std()) or 1.0
        logits = logits.astype(np.float64) / deviation
        # Platt's targets stop just short of 0 and 1, which keeps the fit finite for a rare or separable class.
        positives = labels.sum(axis=0)
        targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))

        def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = logits * point[:count] + point[count:]
            errors = scipy.special.expit(scaled) - targets
            loss = (np.logaddexp(scaled, 0) - scaled * targets).sum(axis=1).mean()
            return loss, np.concatenate([(errors * logits).mean(axis=0), errors.mean(axis=0)])

        bounds = [(MIN_SCALE, None)] * count + [(None, None)] * count
        fitted = scipy.optimize.minimize(loss_and_gradient, np.repeat([1.0, 0.0], count), jac=True, bounds=bounds).x
        return Calibration(scale=(fitted[:count] / deviation).tolist(), shift=fitted[count:].tolist())

    def with_thresholds(self, model: Scorer, calibration: Calibration) -> Calibration:
        thresholds = label_thresholds(self.held_out_chances(model, calibration))
        return calibration.model_copy(update={"thresholds": thresholds.tolist()})

    @staticmethod
    def probabilities(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
        return scipy.special.expit(logits * np.array(calibration.scale) + np.array(calibration.shift))

    @staticmethod
    def decide(probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
        return probabilities > np.array(calibration.thresholds)

    @staticmethod
    def certainty(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        confidence = np.maximum(probabilities, 1 - probabilities).prod(axis=1)
        return confidence, (scipy.special.entr(probabilities) + scipy.special.entr(1 - probabilities)).sum(axis=1)

    @staticmethod
    def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first * second + (1 - first) * (1 - second)).prod(axis=1)

    def confusion(self, predicted: Predictions, labels: np.ndarray) -> confusion.Confusion:
        return confusion.of_outcomes(self.graph.manifest.target.classes, labels, predicted.decided)

    @staticmethod
    def exported_labels(labels: np.ndarray) -> tuple[np.ndarray, float]:
        return labels.astype(np.uint8), 0

    @classmethod
    def with_threshold(cls, calibration: Calibration, threshold: float, classes: list[str]) -> Calibration:
        return calibration.model_copy(update={"thresholds": [threshold] * len(classes)})

    @classmethod
    def decided(cls, answers: Answers, calibration: Calibration, classes: list[str]) -> Answers:
        chances = answers["probabilities"]
        prediction = np.where(cls.decide(chances, calibration), np.array(classes, object), "")
        return {"prediction": prediction, "probabilities": chances}

    @classmethod
    def onnx_answers(
        cls, op: "OnnxBuilder", states: str, layer: list[np.ndarray], calibration: Calibration, classes: list[str]
    ) -> None:
        weight, bias = (part * np.array(calibration.scale, np.float32) for part in layer)
        chances = op("Sigmoid", op("Gemm", states, weight, bias + np.array(calibration.shift, np.float32)))
        is_on = op("Greater", chances, np.array(calibration.thresholds, np.float32))
        op.output("prediction", op("Where", is_on, op.text(*classes), op.text("")), object, ["rows", len(classes)])
        op.output("probabilities", chances, np.float32, ["rows", len(classes)])


def label_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Those with the best expected F1, but none below half of the one that is best for all classes together.

    Otherwise a rare class that nothing predicts would be given to every row, for an F1 of almost nothing.
    """
    return np.maximum(best_thresholds(probabilities), best_thresholds(probabilities.reshape(-1, 1)) / 2)
