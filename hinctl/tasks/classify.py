"""One class for each row."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from hinctl.data.cells import Cells
from hinctl.data.manifest import Target
from hinctl.data.spelling.missing import is_present
from hinctl.tasks import confusion
from hinctl.tasks.classes import MIN_SCALE, ClassTask
from hinctl.tasks.ranking import roc_auc
from hinctl.tasks.task import Answers, Calibration, Metrics

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.onnx_builder import OnnxBuilder

NEWTON_STEPS = 10
WHOLE_NUMBER = r"-?(0|[1-9]\d*)(\.0+)?"


class Classify(ClassTask):
    KIND = "classify"
    METRICS = (*ClassTask.METRICS, "roc_auc")
    HEADLINE = "accuracy"
    BOOSTING_OBJECTIVE = "multiclass"

    @classmethod
    def metric_names(cls, target: Target) -> tuple[str, ...]:
        return cls.METRICS if len(target.classes) == 2 else ClassTask.METRICS

    @classmethod
    def label_sql(cls, cells: Cells, known: str, sep: str | None) -> str:
        is_whole = f"regexp_full_match({cells.text}, '{WHOLE_NUMBER}')"
        if cells.table.workspace.rows(f"FROM ({known}) WHERE NOT {is_whole} AND {is_present(cells)} LIMIT 1"):
            return cells.text
        # Among numbered classes, 1.0 is 1 and NA is no label.
        number = f"CASE WHEN {is_whole} THEN split_part({cells.text}, '.', 1) ELSE {cells.text} END"
        return f"(CASE WHEN {is_present(cells)} THEN {number} END)"

    @staticmethod
    def training_loss(logits: "Tensor", targets: "Tensor") -> "Tensor":
        return Classify.soft_losses(logits, targets).mean()

    @staticmethod
    def soft_losses(outputs: "Tensor", targets: "Tensor") -> "Tensor":
        return -(outputs.log_softmax(dim=1) * targets).sum(dim=1)

    @staticmethod
    def held_out_loss(logits: np.ndarray, targets: np.ndarray) -> float:
        return float(
            -(scipy.special.log_softmax(logits * _best_scale(logits, targets), axis=1) * targets).sum(axis=1).mean()
        )

    @classmethod
    def fit_calibration(cls, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        """One temperature, which changes no decision."""
        return Calibration(scale=[_best_scale(logits.astype(np.float64), labels)])

    @staticmethod
    def probabilities(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
        return scipy.special.softmax(logits * np.array(calibration.scale), axis=1)

    @staticmethod
    def decide(probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
        return probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1])

    @staticmethod
    def certainty(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return probabilities.max(axis=1), scipy.special.entr(probabilities).sum(axis=1)

    @staticmethod
    def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", first, second)

    @classmethod
    def metrics(cls, logits: np.ndarray, labels: np.ndarray, calibration: Calibration) -> Metrics:
        metrics = super().metrics(logits, labels, calibration)
        if logits.shape[1] == 2 and 0 < labels[:, 1].sum() < len(labels):
            margins = logits[:, 1] - logits[:, 0]
            metrics["roc_auc"] = roc_auc(margins[labels[:, 1]], margins[~labels[:, 1]])
        return metrics

    def confusion(self, logits: np.ndarray, labels: np.ndarray, calibration: Calibration) -> confusion.Confusion:
        return confusion.of_classes(self.graph.manifest.target.classes, labels, self.decide(logits, calibration))

    @staticmethod
    def exported_labels(labels: np.ndarray) -> tuple[np.ndarray, float]:
        return labels.argmax(axis=1), -1

    @classmethod
    def answers(cls, outputs: np.ndarray, calibration: Calibration, classes: list[str]) -> Answers:
        prediction = np.array(classes, object)[outputs.argmax(axis=1)]
        return {"prediction": prediction, "probabilities": cls.probabilities(outputs, calibration)}

    @classmethod
    def onnx_answers(
        cls, op: "OnnxBuilder", states: str, layer: list[np.ndarray], calibration: Calibration, classes: list[str]
    ) -> None:
        logits = op("Gemm", states, *(part * np.float32(calibration.scale[0]) for part in layer))
        likeliest = op("ArgMax", logits, axis=1, keepdims=0)
        op.output("prediction", op("Gather", op.text(*classes), likeliest), object, ["rows"])
        op.output("probabilities", op("Softmax", logits), np.float32, ["rows", len(classes)])


def _best_scale(logits: np.ndarray, labels: np.ndarray) -> float:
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
