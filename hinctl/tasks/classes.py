"""What the tasks with classes share. Labels and decisions have a true-or-false column for each class."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hinctl.data.examples import Examples
from hinctl.data.reader import HinReader
from hinctl.tasks.rows import RowTask
from hinctl.tasks.task import Answers, Calibration, Metrics

# Calibration may flatten logits, but never turn their order round.
MIN_SCALE = 1e-3


class ClassTask(RowTask):
    METRICS: ClassVar[tuple[str, ...]] = ("accuracy", "macro_f1", "micro_f1")
    BASELINE = "majority"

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

    @classmethod
    def metrics(cls, logits: np.ndarray, labels: np.ndarray, calibration: Calibration) -> Metrics:
        """`labels` may have extra columns, for classes that the model does not know and so always gets wrong."""
        decided = cls.decide(cls.probabilities(logits, calibration), calibration)
        decided = np.pad(decided, ((0, 0), (0, labels.shape[1] - decided.shape[1])))
        hits = (decided & labels).sum(axis=0)
        mentions = decided.sum(axis=0) + labels.sum(axis=0)
        return {
            "accuracy": float((decided == labels).all(axis=1).mean()),
            "macro_f1": float((2 * hits / np.maximum(mentions, 1)).sum() / max(1, np.count_nonzero(mentions))),
            "micro_f1": float(2 * hits.sum() / max(1, mentions.sum())),
        }

    def baseline(self, examples: Examples) -> Metrics:
        """The commonest class, and in a multi-label task any other that most rows have."""
        shares = self.train.labels.mean(axis=0)
        logits = np.where((shares > 0.5) | (np.arange(len(shares)) == shares.argmax()), 1.0, -1.0)
        plain = Calibration(scale=[1], shift=[0], thresholds=[0.5])
        return self.metrics(np.tile(logits, (len(examples), 1)), examples.labels, plain)

    def soft_labels(self, outputs: np.ndarray, calibration: Calibration) -> np.ndarray:
        return self.probabilities(outputs, calibration)

    @classmethod
    def output_columns(cls, answers: Answers, classes: list[str], sep: str) -> dict[str, Any]:
        names = answers["prediction"]
        if cls.IS_LIST:
            names = [sep.join(filter(None, row)) for row in names.tolist()]
        by_class = zip(classes, answers["probabilities"].T, strict=True)
        return {"prediction": names, **{f"p_{name}": column for name, column in by_class}}
