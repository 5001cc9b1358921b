"""Tasks that label the rows of one table. A model gives each row its logits: [rows, outputs]."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from hinctl.data.cells import Cells
from hinctl.data.examples import Examples
from hinctl.data.reader import HinReader
from hinctl.data.timing import cutoffs_of
from hinctl.graph.hin import Graph
from hinctl.tasks.bootstrap import Estimates, Measure, bootstrap, measured
from hinctl.tasks.confusion import Confusion
from hinctl.tasks.folds import fold_of, rolling_fold
from hinctl.tasks.task import Answers, Calibration, Evaluation, Metrics, Scorer, Task

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.tasks.objectives import Head, Objective


@dataclass(frozen=True)
class Predictions:
    """What metrics are taken of."""

    # Probabilities, or the predicted number: [rows, outputs].
    scores: np.ndarray
    # Whether each class is predicted: [rows, classes].
    decided: np.ndarray

    def take(self, chosen: np.ndarray) -> "Predictions":
        return Predictions(self.scores[chosen], self.decided[chosen])

    @classmethod
    def joined(cls, parts: list["Predictions"]) -> "Predictions":
        return cls(np.vstack([part.scores for part in parts]), np.vstack([part.decided for part in parts]))


class RowTask(Task):
    # Whether a label is a list, whose items are stored a row each.
    IS_LIST: ClassVar[bool] = False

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

    @property
    @abstractmethod
    def boosting(self) -> dict[str, Any]:
        """LightGBM's `objective`, and any settings of it. But for multiclass, each output stands alone."""

    def boosting_labels(self, targets: np.ndarray) -> np.ndarray:
        return targets

    @abstractmethod
    def training_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor": ...

    @abstractmethod
    def held_out_loss(self, logits: np.ndarray, targets: np.ndarray) -> float:
        """The loss after rescaling: a model is calibrated later, so overconfidence is no reason to stop."""

    @abstractmethod
    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> Calibration: ...

    def logit_scale(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """The factor that brings a model's logits to a scale on which they can be averaged with another's."""
        return float(np.mean(self.fit_calibration(logits, labels).scale))

    @abstractmethod
    def predictions(self, answers: Answers, classes: list[str]) -> Predictions:
        """`classes` are those of the model that answered, which may be an earlier one."""

    @abstractmethod
    def metrics(self, predicted: Predictions, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric for each row of `weights`, which counts the examples: [draws, rows]. NaN where there is none."""

    @abstractmethod
    def baseline_metrics(self, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def confusion(self, predicted: Predictions, labels: np.ndarray) -> Confusion: ...

    def curves(self, predicted: Predictions, labels: np.ndarray) -> dict[str, Any]:
        return {}

    def is_mild(self, labels: np.ndarray) -> bool:
        """Whether they lack the training labels' extremes, which no resampling of them can make up for."""
        return False

    def positives(self, labels: np.ndarray) -> int | None:
        """How many rows the scores depend on most, if that is not all of them."""
        return None

    @property
    def is_split_by_time(self) -> bool:
        timing = self.graph.manifest.timing
        return bool(timing and timing.is_split_by_time)

    def cutoffs(self, examples: Examples, graph: Graph | None = None) -> np.ndarray:
        """For a task with time."""
        return cutoffs_of((graph or self.graph).keys[self.graph.target].take(examples.rows))

    def fold(self, index: int, seed: int) -> tuple[Examples, Examples]:
        if self.is_split_by_time and (timing := self.graph.manifest.timing):
            return rolling_fold(self.train, self.valid, self.cutoffs(self.train), timing.label_delay, index, seed)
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
        predicted = self.calibrated(logits, calibration)
        return calibration, measured(partial(self.metrics, predicted, self.valid.labels), len(self.valid))

    def with_thresholds(self, model: Scorer, calibration: Calibration) -> Calibration:
        return calibration

    def calibrated(self, logits: np.ndarray, calibration: Calibration) -> Predictions:
        classes = self.graph.manifest.target.classes
        return self.predictions(self.answers(logits, calibration, classes), classes)

    def baseline(self, examples: Examples) -> Metrics:
        return measured(partial(self.baseline_metrics, examples.labels), len(examples))

    def evaluate(self, model: Scorer, calibration: Calibration, whole: Graph, test: Examples) -> Evaluation:
        return self.judge(partial(self.on_graph, model, calibration, whole), test)

    def on_graph(self, model: Scorer, calibration: Calibration, whole: Graph, rows: np.ndarray) -> Predictions:
        """Seen rows are scored on the graph that models are trained on, and unseen rows attached to it."""
        graph = whole if rows[0] >= self.graph.target_count else self.graph
        return self.calibrated(model.predict(graph, rows), calibration)

    def parts(self, test: Examples) -> dict[str, Examples]:
        """Those that have rows. The test rows are told apart only if some are unseen."""
        parts = {"valid": self.valid, "test": test}
        is_unseen = test.rows >= self.graph.target_count
        if is_unseen.any():
            parts |= {"test_seen": test.take(~is_unseen), "test_unseen": test.take(is_unseen)}
        return {name: part for name, part in parts.items() if len(part)}

    def judge(self, predict: Callable[[np.ndarray], Predictions], test: Examples) -> Evaluation:
        """`predict` is asked about seen rows and about unseen ones, never both at once."""
        parts = self.parts(test)
        sides = [name for name in parts if name.startswith("test_")]
        predicted = {name: predict(part.rows) for name, part in parts.items() if name != "test" or not sides}
        if sides:
            predicted["test"] = Predictions.joined([predicted[name] for name in sides])
        last = "test" if "test" in parts else "valid"
        positives = {name: self.positives(part.labels) for name, part in parts.items()}
        return Evaluation(
            rows={name: len(part) for name, part in parts.items()},
            estimates={name: self.estimates(predicted[name], part) for name, part in parts.items()},
            baseline={name: _drawn(partial(self.baseline_metrics, part.labels), part) for name, part in parts.items()},
            confusion={"part": last, **self.confusion(predicted[last], parts[last].labels)},
            curves=self.curves(predicted[last], parts[last].labels),
            positives={name: count for name, count in positives.items() if count is not None},
            mild=[name for name, part in parts.items() if self.is_mild(part.labels)],
            uniform=[name for name, part in parts.items() if (part.labels == part.labels[0]).all()],
        )

    def estimates(self, predicted: Predictions, examples: Examples) -> Estimates:
        return _drawn(partial(self.metrics, predicted, examples.labels), examples)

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


def _drawn(measure: Measure, examples: Examples) -> Estimates:
    return bootstrap(measure, examples.rows if examples.groups is None else examples.groups)
