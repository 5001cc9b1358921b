"""What the tasks with classes share. Labels and decisions have a true-or-false column for each class."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from hinctl.data.database import places_of
from hinctl.data.manifest import Target
from hinctl.data.reader import HinReader
from hinctl.tasks.bootstrap import weighted_mean
from hinctl.tasks.curves import PrecisionRecall, curves_of
from hinctl.tasks.rows import Predictions, RowTask
from hinctl.tasks.task import Answers, Calibration, Scorer

# Calibration may flatten logits, but never turn their order round.
MIN_SCALE = 1e-3
MAX_THRESHOLD_ROWS = 50_000
# Average precision takes a pass over all rows for each class.
MAX_RANKED_CLASSES = 32
# In log loss. An exported network's probabilities have 32 bits.
MIN_CHANCE = 1e-7


class ClassTask(RowTask):
    METRICS: ClassVar[tuple[str, ...]] = (
        *("accuracy", "macro_f1", "micro_f1"),
        *("precision", "recall", "average_precision", "log_loss"),
    )
    ERRORS = ("log_loss",)
    BASELINE = "majority"

    @classmethod
    def metric_names(cls, target: Target) -> tuple[str, ...]:
        is_ranked = len(target.classes) <= MAX_RANKED_CLASSES
        return tuple(name for name in cls.METRICS if is_ranked or name != "average_precision")

    @property
    def judged_classes(self) -> list[int]:
        """Those over which precision, recall and average precision are averaged."""
        return list(range(self.outputs))

    @staticmethod
    @abstractmethod
    def log_losses(chances: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's."""

    @staticmethod
    @abstractmethod
    def probabilities(logits: np.ndarray, calibration: Calibration) -> np.ndarray: ...

    @staticmethod
    @abstractmethod
    def decide(probabilities: np.ndarray, calibration: Calibration) -> np.ndarray: ...

    @staticmethod
    @abstractmethod
    def certainty(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's confidence, and its entropy."""

    @staticmethod
    @abstractmethod
    def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Row by row, the chance that labels drawn from two sets of probabilities are the same."""

    @classmethod
    def read_labels(cls, reader: HinReader, labels: pa.ChunkedArray) -> np.ndarray:
        """Test rows may hold classes that no other row has. Those get columns after the known ones."""
        cells = labels.combine_chunks()
        rows = pc.list_parent_indices(cells).to_numpy() if cls.IS_LIST else np.arange(len(cells))
        items = (cells.flatten() if cls.IS_LIST else cells).dictionary_encode()
        names = items.dictionary.to_pylist()
        classes = reader.manifest.target.classes
        column_of = {name: column for column, name in enumerate([*classes, *sorted(set(names) - set(classes))])}
        members = np.zeros((len(cells), len(column_of)), bool)
        members[rows, np.array([column_of[name] for name in names], np.int64)[items.indices.to_numpy()]] = True
        return members

    def held_out_chances(self, model: Scorer, calibration: Calibration) -> np.ndarray:
        """Of the seen rows outside the training set, to find thresholds on."""
        rows = np.delete(np.arange(self.graph.target_count), self.train.rows)
        return self.probabilities(model.predict(self.graph, rows[:: -(-len(rows) // MAX_THRESHOLD_ROWS)]), calibration)

    def predictions(self, answers: Answers, classes: list[str]) -> Predictions:
        own = pa.array(self.graph.manifest.target.classes)
        names = answers["prediction"]
        if self.IS_LIST:
            decided = names != ""
        else:
            decided = places_of(pa.array(names, pa.string()), pa.array(classes))[:, None] == np.arange(len(classes))
        # The place after the last is for a class that the model does not know.
        places = places_of(own, pa.array(classes))
        return Predictions(
            *(np.pad(matrix, ((0, 0), (0, 1)))[:, places] for matrix in (answers["probabilities"], decided))
        )

    def metrics(self, predicted: Predictions, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        """`labels` may have extra columns, for classes that the model does not know and so always gets wrong."""
        extra = (0, 0), (0, labels.shape[1] - self.outputs)
        decided = np.pad(predicted.decided, extra)
        chances = np.pad(predicted.scores.astype(np.float64), extra).clip(MIN_CHANCE, 1 - MIN_CHANCE)
        hits, said, true = (weights @ scipy.sparse.csr_array(cases) for cases in (decided & labels, decided, labels))
        mentions = said + true
        judged = self.judged_classes
        metrics = {
            "accuracy": weighted_mean((decided == labels).all(axis=1), weights),
            "macro_f1": (2 * hits / mentions.clip(min=1)).sum(axis=1) / (mentions > 0).sum(axis=1).clip(min=1),
            "micro_f1": 2 * hits.sum(axis=1) / mentions.sum(axis=1).clip(min=1),
            "precision": _macro((hits / said.clip(min=1))[:, judged], mentions[:, judged] > 0),
            "recall": _macro((hits / true)[:, judged], true[:, judged] > 0),
        }
        if self.outputs <= MAX_RANKED_CLASSES:
            curves = (PrecisionRecall(predicted.scores[:, column], labels[:, column], weights) for column in judged)
            precisions = np.column_stack([curve.average_precision for curve in curves])
            metrics["average_precision"] = _macro(precisions, true[:, judged] > 0)
        return metrics | {"log_loss": weighted_mean(self.log_losses(chances, labels), weights)}

    def baseline_metrics(self, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        """The commonest class, and in a multi-label task any other that most rows have. Each at its share of rows."""
        shares = self.train.labels.mean(axis=0)
        decided = (shares > 0.5) | (np.arange(len(shares)) == shares.argmax())
        return self.metrics(
            Predictions(*(np.tile(row, (len(labels), 1)) for row in (shares, decided))), labels, weights
        )

    def curves(self, predicted: Predictions, labels: np.ndarray) -> dict[str, Any]:
        """Of the positive class, or else of every pair of a row and a class."""
        judged = self.judged_classes
        if not labels[:, judged].any():
            return {}
        name = self.graph.manifest.target.classes[judged[0]] if len(judged) == 1 else None
        return {"class": name, **curves_of(predicted.scores[:, judged].ravel(), labels[:, judged].ravel())}

    def soft_labels(self, outputs: np.ndarray, calibration: Calibration) -> np.ndarray:
        return self.probabilities(outputs, calibration)

    @classmethod
    def answers(cls, outputs: np.ndarray, calibration: Calibration, classes: list[str]) -> Answers:
        return cls.decided({"probabilities": cls.probabilities(outputs, calibration)}, calibration, classes)

    @classmethod
    def output_columns(cls, answers: Answers, classes: list[str], sep: str) -> dict[str, Any]:
        names = answers["prediction"]
        if cls.IS_LIST:
            names = [sep.join(filter(None, row)) for row in names.tolist()]
        by_class = zip(classes, answers["probabilities"].T, strict=True)
        return {"prediction": names, **{f"p_{name}": column for name, column in by_class}}


def best_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """For calibrated probabilities, a class's F1 peaks where its threshold is half of that peak. It needs no label."""
    expected_hits = np.cumsum(-np.sort(-probabilities, axis=0), axis=0)
    return (expected_hits / (np.arange(1, len(probabilities) + 1)[:, None] + expected_hits[-1])).max(axis=0)


def _macro(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean over the classes that count: [draws]."""
    return np.where(counts, values, 0).sum(axis=1) / counts.sum(axis=1)
