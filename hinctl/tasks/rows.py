"""Tasks that label the rows of one table. A model gives each row its logits: [rows, outputs]."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from hinctl.data.cells import Cells
from hinctl.data.examples import Examples
from hinctl.data.reader import HinReader
from hinctl.graph.hin import Graph
from hinctl.tasks.confusion import Confusion
from hinctl.tasks.folds import fold_of
from hinctl.tasks.task import Calibration, Evaluation, Metrics, Scorer, Task

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.tasks.objectives import Head, Objective


class RowTask(Task):
    # Whether a label is a list, whose items are stored a row each.
    IS_LIST: ClassVar[bool] = False
    # LightGBM's name for its loss: multiclass, or for outputs that each stand alone, binary or regression.
    BOOSTING_OBJECTIVE: ClassVar[str]

    @classmethod
    @abstractmethod
    def label_sql(cls, cells: Cells, known: str, sep: str | None) -> str:
        """SQL for a row's label. Only the rows of the query `known` may decide how it is read."""

    @classmethod
    @abstractmethod
    def read_labels(cls, reader: HinReader, labels: pa.ChunkedArray) -> np.ndarray:
        """Stored labels as a matrix: [rows, outputs]."""

    @classmethod
    def read_examples(cls, reader: HinReader, part: str) -> Examples:
        # A row whose list of labels is empty is labelled too: it is in no class.
        stored = reader.table(f"FROM data.targets WHERE part = '{part}' AND label IS NOT NULL")
        rows = reader.numbers[reader.manifest.target.table][stored["id"].to_numpy()].astype(np.int64)
        groups = None if stored["together"].null_count else stored["together"].to_numpy()
        return Examples(rows, cls.read_labels(reader, stored["label"]), groups).take(np.argsort(rows))

    @property
    def outputs(self) -> int:
        return self.train.labels.shape[1]

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Labels in the form that the losses take, which may depend on the training labels."""
        return labels

    @staticmethod
    @abstractmethod
    def training_loss(logits: "Tensor", targets: "Tensor") -> "Tensor": ...

    @staticmethod
    def held_out_loss(logits: np.ndarray, targets: np.ndarray) -> float:
        """The loss after rescaling: a model is calibrated later, so overconfidence is no reason to stop.

        By default, the share of the targets' variance that no rising line through each column of logits explains.
        """
        logits = logits - logits.mean(axis=0, dtype=np.float64)
        targets = targets - targets.mean(axis=0, dtype=np.float64)
        explained = (logits * targets).sum(axis=0).clip(min=0) ** 2 / np.square(logits).sum(axis=0).clip(min=1e-12)
        return float(1 - explained.sum() / max(np.square(targets).sum(), 1e-12))

    @classmethod
    @abstractmethod
    def fit_calibration(cls, logits: np.ndarray, labels: np.ndarray) -> Calibration: ...

    @classmethod
    @abstractmethod
    def metrics(cls, logits: np.ndarray, labels: np.ndarray, calibration: Calibration) -> Metrics: ...

    @abstractmethod
    def confusion(self, logits: np.ndarray, labels: np.ndarray, calibration: Calibration) -> Confusion: ...

    def fold(self, index: int, seed: int) -> tuple[Examples, Examples]:
        return fold_of(self.train, self.valid, index, seed)

    def head(self, settings: Any) -> "Head":
        from hinctl.tasks.objectives import Head  # This imports torch.

        return Head(self.outputs)

    def objective(self, network: Any, train: Examples, valid: Examples) -> "Objective":
        from hinctl.tasks.objectives import RowObjective

        return RowObjective(self, network, train, valid)

    def loss(self, model: Scorer, held_out: Examples) -> float:
        return self.held_out_loss(model.predict(self.graph, held_out.rows), self.targets(held_out.labels))

    def validation_loss(self, outputs: np.ndarray, forms: np.ndarray) -> float:
        return self.held_out_loss(outputs[self.valid.rows], self.targets(self.valid.labels))

    def calibrate(self, model: Scorer) -> tuple[Calibration, Metrics]:
        logits = model.predict(self.graph, self.valid.rows)
        calibration = self.with_thresholds(model, self.fit_calibration(logits, self.valid.labels))
        return calibration, self.metrics(logits, self.valid.labels, calibration)

    def with_thresholds(self, model: Scorer, calibration: Calibration) -> Calibration:
        return calibration

    def evaluate(self, model: Scorer, calibration: Calibration, whole: Graph, test: Examples) -> Evaluation:
        """Seen rows are scored on the graph that models are trained on, and unseen rows attached to it."""
        parts = {"valid": (self.valid, model.predict(self.graph, self.valid.rows))}
        is_unseen = test.rows >= self.graph.target_count
        sides = {"test_seen": (self.graph, test.take(~is_unseen)), "test_unseen": (whole, test.take(is_unseen))}
        scored = {name: (side, model.predict(graph, side.rows)) for name, (graph, side) in sides.items() if len(side)}
        if scored:
            parts["test"] = test, np.concatenate([logits for _, logits in scored.values()])
        if "test_unseen" in scored:
            parts |= scored
        last = "test" if scored else "valid"
        return Evaluation(
            rows={name: len(part) for name, (part, _) in parts.items()},
            metrics={name: self.metrics(logits, part.labels, calibration) for name, (part, logits) in parts.items()},
            baseline={name: self.baseline(part) for name, (part, _) in parts.items()},
            confusion={"part": last, **self.confusion(parts[last][1], parts[last][0].labels, calibration)},
            uniform=[name for name, (part, _) in parts.items() if (part.labels == part.labels[0]).all()],
        )

    def embeddings(self, model: Scorer) -> np.ndarray | None:
        return model.embed(self.graph, np.arange(self.graph.target_count))

    def node_fields(self) -> dict[str, np.ndarray]:
        rows = np.arange(self.graph.target_count)
        labels, nothing = self.exported_labels(self.known.labels)
        y = np.full((len(rows), *labels.shape[1:]), nothing, labels.dtype)
        y[self.known.rows] = labels
        return {"y": y, "train_mask": np.isin(rows, self.train.rows), "val_mask": np.isin(rows, self.valid.rows)}

    @staticmethod
    def exported_labels(labels: np.ndarray) -> tuple[np.ndarray, float]:
        """In the form that graph libraries take; and what stands for none."""
        return labels[:, 0], np.nan
