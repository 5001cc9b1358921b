"""One class for each row."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from hinctl.data.cells import Cells
from hinctl.data.manifest import Target
from hinctl.data.spelling.missing import is_present
from hinctl.errors import InputError
from hinctl.tasks import confusion
from hinctl.tasks.classes import MIN_SCALE, ClassTask, best_thresholds
from hinctl.tasks.curves import PrecisionRecall
from hinctl.tasks.rows import Predictions
from hinctl.tasks.task import Answers, Calibration, Scorer

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.onnx_builder import OnnxBuilder

NEWTON_STEPS = 10
# For these the likeliest class is the wrong decision even where no class is rare.
WITH_THRESHOLDS = ("macro_f1", "precision", "recall")
NUMBERED_CLASS = r"-?(0|[1-9]\d*)(\.0+)?"


class Classify(ClassTask):
    KIND = "classify"
    METRICS = (*ClassTask.METRICS, "roc_auc")
    HEADLINE = "accuracy"

    @classmethod
    def metric_names(cls, target: Target) -> tuple[str, ...]:
        return tuple(name for name in super().metric_names(target) if len(target.classes) == 2 or name != "roc_auc")

    @cached_property
    def rare_class(self) -> int | None:
        return self.train.rare_class()

    @property
    def headline_metric(self) -> str:
        """With a rare class, never predicting it gives a high accuracy."""
        if self.graph.manifest.target.metric:
            return super().headline_metric
        if self.rare_class is None:
            # The classes' shares move with time, and accuracy with them.
            return "roc_auc" if self.outputs == 2 and self.is_split_by_time else self.HEADLINE
        return "average_precision" if self.outputs == 2 else "macro_f1"

    @property
    def positive(self) -> int:
        """Of two classes: the schema's, else the rare one, else the second, as in no and yes."""
        target = self.graph.manifest.target
        if target.positive:
            return target.classes.index(target.positive)
        return 1 if self.rare_class is None else self.rare_class

    @property
    def judged_classes(self) -> list[int]:
        return [self.positive] if self.outputs == 2 else super().judged_classes

    def positives(self, labels: np.ndarray) -> int | None:
        return int(labels[:, self.positive].sum()) if self.outputs == 2 or self.rare_class is not None else None

    @property
    def boosting(self) -> dict[str, Any]:
        return {"objective": "multiclass"}

    @classmethod
    def label_sql(cls, cells: Cells, known: str, sep: str | None) -> str:
        is_whole = f"regexp_full_match({cells.text}, '{NUMBERED_CLASS}')"
        if cells.table.workspace.rows(f"FROM ({known}) WHERE NOT {is_whole} AND {is_present(cells)} LIMIT 1"):
            return cells.text
        # Among numbered classes, 1.0 is 1 and NA is no label.
        number = f"CASE WHEN {is_whole} THEN split_part({cells.text}, '.', 1) ELSE {cells.text} END"
        return f"(CASE WHEN {is_present(cells)} THEN {number} END)"

    def training_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return self.soft_losses(logits, targets).mean()

    @staticmethod
    def soft_losses(outputs: "Tensor", targets: "Tensor") -> "Tensor":
        return -(outputs.log_softmax(dim=1) * targets).sum(dim=1)

    @staticmethod
    def log_losses(chances: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return -np.log(chances[labels])

    def held_out_loss(self, logits: np.ndarray, targets: np.ndarray) -> float:
        scale, shift = self._line(logits, targets)
        return float(-(scipy.special.log_softmax(logits * scale + shift, axis=1) * targets).sum(axis=1).mean())

    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        scale, shift = self._line(logits.astype(np.float64), labels)
        return Calibration(scale=[scale], shift=shift.tolist() if shift.any() else [], positive=self.positive)

    def _line(self, logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        """One temperature, which changes no decision. It cannot also give a rare class its share: a shift does."""
        if self.rare_class is None:
            return best_scale(logits, labels), np.zeros(1, logits.dtype)
        return _best_line(logits.astype(np.float64), labels)

    def with_thresholds(self, model: Scorer, calibration: Calibration) -> Calibration:
        """Those with the best expected F1, where the likeliest class would seldom be the one that matters."""
        is_wanted = self.headline_metric in WITH_THRESHOLDS or self.rare_class is not None
        if not is_wanted or self.headline_metric in ("accuracy", "micro_f1"):
            return calibration
        thresholds = best_thresholds(self.held_out_chances(model, calibration)).clip(min=1e-9)
        if self.outputs == 2:
            return self.with_threshold(calibration, thresholds[self.positive], self.graph.manifest.target.classes)
        return calibration.model_copy(update={"thresholds": thresholds.tolist()})

    @classmethod
    def with_threshold(cls, calibration: Calibration, threshold: float, classes: list[str]) -> Calibration:
        if len(classes) != 2:
            remedy = "Remove it, and decide by the p_CLASS columns."
            raise InputError(f"--threshold is for two classes, and this model has {len(classes)}. {remedy}")
        thresholds = [float(threshold if index == calibration.positive else 1 - threshold) for index in range(2)]
        return calibration.model_copy(update={"thresholds": thresholds})

    @staticmethod
    def probabilities(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
        return scipy.special.softmax(logits * np.array(calibration.scale) + (calibration.shift or 0), axis=1)

    @staticmethod
    def decide(probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
        return _chosen(probabilities, calibration)[:, None] == np.arange(probabilities.shape[1])

    @staticmethod
    def certainty(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return probabilities.max(axis=1), scipy.special.entr(probabilities).sum(axis=1)

    @staticmethod
    def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", first, second)

    def metrics(self, predicted: Predictions, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        metrics = super().metrics(predicted, labels, weights)
        if self.outputs == 2:
            # Near 1 a probability has few digits left, but the other class's has them all.
            first, second = np.log(predicted.scores.astype(np.float64).clip(min=1e-300)).T
            metrics["roc_auc"] = PrecisionRecall(second - first, labels[:, 1], weights).roc_auc
        return metrics

    def confusion(self, predicted: Predictions, labels: np.ndarray) -> confusion.Confusion:
        return confusion.of_classes(self.graph.manifest.target.classes, labels, predicted.decided)

    @staticmethod
    def exported_labels(labels: np.ndarray) -> tuple[np.ndarray, float]:
        return labels.argmax(axis=1), -1

    @classmethod
    def decided(cls, answers: Answers, calibration: Calibration, classes: list[str]) -> Answers:
        chances = answers["probabilities"]
        return {"prediction": np.array(classes, object)[_chosen(chances, calibration)], "probabilities": chances}

    @classmethod
    def onnx_answers(
        cls, op: "OnnxBuilder", states: str, layer: list[np.ndarray], calibration: Calibration, classes: list[str]
    ) -> None:
        weight, bias = (part * np.float32(calibration.scale[0]) for part in layer)
        logits = op("Gemm", states, weight, bias + np.array(calibration.shift or 0, np.float32))
        margins = (
            op("Sub", logits, np.log(calibration.thresholds, dtype=np.float32)) if calibration.thresholds else logits
        )
        op.output(
            "prediction", op("Gather", op.text(*classes), op("ArgMax", margins, axis=1, keepdims=0)), object, ["rows"]
        )
        op.output("probabilities", op("Softmax", logits), np.float32, ["rows", len(classes)])


def _chosen(probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
    return (probabilities / (calibration.thresholds or 1)).argmax(axis=1)


def _best_line(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The factor on the logits, and each class's shift, that give the least cross-entropy."""
    means = logits.mean(axis=0)
    deviation = float((logits - means).std()) or 1.0
    standard = (logits - means) / deviation
    # As in Platt's method, each class gives up one row's worth, which keeps the fit finite.
    counts = labels.sum(axis=0)
    doubt = labels @ (1 / (counts + 2))
    targets = labels * (1 - doubt[:, None]) + ~labels * doubt[:, None] / (labels.shape[1] - 1)

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = scipy.special.log_softmax(standard * point[0] + point[1:], axis=1)
        errors = np.exp(logs) - targets
        return -(logs * targets).sum(), np.append((errors * standard).sum(), errors.sum(axis=0))

    start = np.append(MIN_SCALE, np.log((counts + 1) / len(labels)))
    bounds = [(MIN_SCALE, None)] + [(None, None)] * len(counts)
    fitted = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return float(fitted[0] / deviation), fitted[1:] - fitted[0] / deviation * means


def best_scale(logits: np.ndarray, labels: np.ndarray) -> float:
    """The factor on the logits that gives the least cross-entropy, by Newton's method."""
    logits = logits - logits.mean(axis=1, keepdims=True)
    # As if one more row were a toss-up, so that a perfect score gives a finite factor.
    wanted = float((logits * labels).sum()) / (len(logits) + 1)
    scale = low = MIN_SCALE / max(float(logits.std()), 1e-12)
    high = np.inf
    for _ in range(NEWTON_STEPS):
        chances = scipy.special.softmax(logits * scale, axis=1)
        means = (chances * logits).sum(axis=1, keepdims=True)
        slope = float(means.mean()) - wanted
        curvature = float((chances * np.square(logits - means)).sum(axis=1).mean())
        # With many classes a step can overshoot, so the steps stay between what is known to be too low and too high.
        low, high = (scale, high) if slope < 0 else (low, scale)
        step = scale - slope / max(curvature, 1e-24)
        scale = step if low <= step <= high else (low + high) / 2
    return scale
