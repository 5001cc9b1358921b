"""A number for each row."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from hinctl.data.cells import Cells
from hinctl.data.reader import HinReader
from hinctl.data.spelling.numbers import parse_number
from hinctl.tasks import confusion
from hinctl.tasks.bootstrap import weighted_mean
from hinctl.tasks.losses import SquaredError, loss_for, values_of
from hinctl.tasks.rows import Predictions, RowTask
from hinctl.tasks.task import Answers, Calibration

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.onnx_builder import OnnxBuilder


# Of the standard deviation of the training labels.
MILD_SHARE = 0.6


class Regress(RowTask):
    KIND = "regress"
    METRICS = ("mae", "rmse", "r2")
    ERRORS = ("mae", "rmse")
    HEADLINE = "rmse"
    BASELINE = "mean"

    @classmethod
    def label_sql(cls, cells: Cells, known: str, sep: str | None) -> str:
        return parse_number(cells)

    @classmethod
    def read_labels(cls, reader: HinReader, labels: pa.ChunkedArray) -> np.ndarray:
        return labels.to_numpy()[:, None]

    @cached_property
    def _loss(self) -> SquaredError:
        return loss_for(self.train.labels, self.headline_metric)

    @property
    def baseline_name(self) -> str:
        return "median" if self.headline_metric == "mae" else self.BASELINE

    @property
    def boosting(self) -> dict[str, Any]:
        return self._loss.BOOSTING

    def boosting_labels(self, targets: np.ndarray) -> np.ndarray:
        return self._loss.boosting_labels(targets)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return self._loss.targets(labels)

    def training_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return self._loss.training_loss(logits, targets)

    def held_out_loss(self, logits: np.ndarray, targets: np.ndarray) -> float:
        return self._loss.held_out_loss(logits, targets)

    def soft_labels(self, outputs: np.ndarray, calibration: Calibration) -> np.ndarray:
        return self._loss.soft_labels(outputs, calibration)

    def logit_scale(self, logits: np.ndarray, labels: np.ndarray) -> float:
        return self._line(logits, labels)[0]

    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        return self._loss.calibration(*self._line(logits, labels))

    def _line(self, logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        return self._loss.line(logits.astype(np.float64), self.targets(labels).astype(np.float64))

    def predictions(self, answers: Answers, classes: list[str]) -> Predictions:
        return Predictions(answers["prediction"][:, None], np.zeros((len(answers["prediction"]), 0), bool))

    def metrics(self, predicted: Predictions, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        errors = (predicted.scores - labels)[:, 0]
        centred = labels[:, 0] - labels.mean()
        squared_error = weighted_mean(errors**2, weights)
        variance = weighted_mean(centred**2, weights) - weighted_mean(centred, weights) ** 2
        return {
            "mae": weighted_mean(np.abs(errors), weights),
            "rmse": np.sqrt(squared_error),
            "r2": 1 - squared_error / np.where(variance > 1e-12 * labels.var(), variance, np.nan),
        }

    def baseline_metrics(self, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        """The best constant for each metric: the training labels' mean, and for MAE their median."""
        mean, median = (
            self.metrics(self.predictions({"prediction": np.full(len(labels), constant)}, []), labels, weights)
            for constant in (self.train.labels.mean(), np.median(self.train.labels))
        )
        return mean | {"mae": median["mae"]}

    def is_mild(self, labels: np.ndarray) -> bool:
        return bool(0 < labels.std() < MILD_SHARE * self.train.labels.std())

    def confusion(self, predicted: Predictions, labels: np.ndarray) -> confusion.Confusion:
        return confusion.of_numbers(labels[:, 0], predicted.scores[:, 0])

    @classmethod
    def answers(cls, outputs: np.ndarray, calibration: Calibration, classes: list[str]) -> Answers:
        return {"prediction": values_of(outputs, calibration)[:, 0]}

    @classmethod
    def onnx_answers(
        cls, op: "OnnxBuilder", states: str, layer: list[np.ndarray], calibration: Calibration, classes: list[str]
    ) -> None:
        outputs = op.cast(op("Gemm", states, *layer), np.float64)
        values = op("Add", op("Mul", outputs, np.array(calibration.scale)), np.array(calibration.shift))
        if calibration.log_offset is not None:
            values = op("Sub", op("Exp", values), calibration.log_offset)
        for operator, bound in zip(("Max", "Min"), calibration.bounds, strict=True):
            if bound is not None:
                values = op(operator, values, bound)
        op.output("prediction", op("Squeeze", values, [1]), np.float64, ["rows"])
