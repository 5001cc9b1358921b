"""A number for each row."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from hinctl.data.cells import Cells
from hinctl.data.examples import Examples
from hinctl.data.reader import HinReader
from hinctl.data.spelling.numbers import parse_number
from hinctl.tasks import confusion
from hinctl.tasks.rows import RowTask
from hinctl.tasks.task import Answers, Calibration, Metrics

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.onnx_builder import OnnxBuilder


class Regress(RowTask):
    KIND = "regress"
    METRICS = ("mae", "rmse", "r2")
    ERRORS = ("mae", "rmse")
    HEADLINE = "rmse"
    BASELINE = "mean"
    BOOSTING_OBJECTIVE = "regression"

    @classmethod
    def label_sql(cls, cells: Cells, known: str, sep: str | None) -> str:
        return parse_number(cells)

    @classmethod
    def read_labels(cls, reader: HinReader, labels: pa.ChunkedArray) -> np.ndarray:
        return labels.to_numpy()[:, None]

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Standardised. Calibration finds the way back to the labels' own unit."""
        return ((labels - self.train.labels.mean()) / (self.train.labels.std() or 1)).astype(np.float32)

    @staticmethod
    def training_loss(logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits - targets).square().mean()

    def soft_labels(self, outputs: np.ndarray, calibration: Calibration) -> np.ndarray:
        return self.targets(_values(outputs, calibration))

    @classmethod
    def fit_calibration(cls, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        """The rising line that fits best."""
        outputs = logits.astype(np.float64)
        covariance = np.mean((outputs - outputs.mean()) * (labels - labels.mean()))
        scale = max(0.0, covariance / outputs.var()) if outputs.var() > 1e-12 * np.mean(outputs**2) else 0.0
        return Calibration(scale=[scale], shift=[labels.mean() - scale * outputs.mean()])

    @classmethod
    def metrics(cls, logits: np.ndarray, labels: np.ndarray, calibration: Calibration) -> Metrics:
        errors = _values(logits, calibration) - labels
        metrics = {"mae": float(np.abs(errors).mean()), "rmse": float(np.sqrt(np.mean(errors**2)))}
        return metrics | ({"r2": float(1 - np.mean(errors**2) / labels.var())} if labels.var() else {})

    def baseline(self, examples: Examples) -> Metrics:
        mean = Calibration(scale=[0], shift=[self.train.labels.mean()])
        return self.metrics(np.zeros(examples.labels.shape), examples.labels, mean)

    def confusion(self, logits: np.ndarray, labels: np.ndarray, calibration: Calibration) -> confusion.Confusion:
        return confusion.of_numbers(labels[:, 0], _values(logits, calibration)[:, 0])

    @classmethod
    def answers(cls, outputs: np.ndarray, calibration: Calibration, classes: list[str]) -> Answers:
        return {"prediction": _values(outputs, calibration)[:, 0]}

    @classmethod
    def onnx_answers(
        cls, op: "OnnxBuilder", states: str, layer: list[np.ndarray], calibration: Calibration, classes: list[str]
    ) -> None:
        outputs = op.cast(op("Gemm", states, *layer), np.float64)
        values = op("Add", op("Mul", outputs, np.array(calibration.scale)), np.array(calibration.shift))
        op.output("prediction", op("Squeeze", values, [1]), np.float64, ["rows"])


def _values(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    return logits.astype(np.float64) * calibration.scale + calibration.shift
