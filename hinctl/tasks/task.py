"""What every kind of task provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from pydantic import BaseModel

from hinctl.data.examples import Examples
from hinctl.data.manifest import Target
from hinctl.data.reader import HinReader
from hinctl.graph.hin import Graph
from hinctl.tasks.confusion import Confusion

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.onnx_builder import OnnxBuilder
    from hinctl.tasks.objectives import Head, Objective

Metrics = dict[str, float]
# A model's answers by name, as its ONNX network gives them: each has a row for each example.
Answers = dict[str, Any]


class Calibration(BaseModel):
    """Probabilities come from `logits * scale + shift`. A multi-label class is predicted above its threshold."""

    scale: list[float]
    shift: list[float] = []
    thresholds: list[float] = []


class Scorer(Protocol):
    """What a task asks of a model."""

    @property
    def bilinear_forms(self) -> np.ndarray: ...

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray: ...

    def embed(self, graph: Graph, rows: np.ndarray) -> np.ndarray | None: ...


@dataclass(frozen=True)
class Evaluation:
    # All but the confusion matrix are by part. That is of the test rows, if there are any.
    rows: dict[str, int]
    metrics: dict[str, Metrics]
    baseline: dict[str, Metrics]
    confusion: Confusion
    # The parts whose rows all have the same label.
    uniform: list[str] = field(default_factory=list)


class Task(ABC):
    """A graph with its training and validation examples. Class methods need neither, and serve deployed models too."""

    KIND: ClassVar[str]
    # Its metrics, those of them that are better when lower, and the one that a report leads with.
    METRICS: ClassVar[tuple[str, ...]]
    ERRORS: ClassVar[tuple[str, ...]] = ()
    HEADLINE: ClassVar[str]
    # The name of the predictor that needs no model.
    BASELINE: ClassVar[str]

    def __init__(self, graph: Graph, train: Examples, valid: Examples) -> None:
        self.graph = graph
        self.train = train
        self.valid = valid

    @cached_property
    def known(self) -> Examples:
        """The training and validation examples together."""
        return self.train.joined(self.valid)

    @classmethod
    def metric_names(cls, target: Target) -> tuple[str, ...]:
        return cls.METRICS

    @classmethod
    @abstractmethod
    def read_examples(cls, reader: HinReader, part: str) -> Examples: ...

    @abstractmethod
    def fold(self, index: int, seed: int) -> tuple[Examples, Examples]:
        """Examples to learn from, and to hold out. Fold 0 is the user's own split."""

    @abstractmethod
    def head(self, settings: Any) -> "Head":
        """What a network with these settings ends in."""

    @abstractmethod
    def objective(self, network: Any, train: Examples, valid: Examples) -> "Objective":
        """What a network descends on, and is stopped by."""

    @abstractmethod
    def loss(self, model: Scorer, held_out: Examples) -> float:
        """The loss by which models are compared, whatever each was trained by."""

    @abstractmethod
    def validation_loss(self, outputs: np.ndarray, forms: np.ndarray) -> float:
        """What stops a student, from its outputs for every target row and its decoder's bilinear forms."""

    @abstractmethod
    def calibrate(self, model: Scorer) -> tuple[Calibration, Metrics]:
        """A trained model's calibration, and its validation metrics."""

    @abstractmethod
    def baseline(self, examples: Examples) -> Metrics: ...

    @abstractmethod
    def evaluate(self, model: Scorer, calibration: Calibration, whole: Graph, test: Examples) -> Evaluation:
        """On the validation and test examples. `whole` is the graph with its unseen rows."""

    @abstractmethod
    def embeddings(self, model: Scorer) -> np.ndarray | None:
        """Of every target row: [rows, width]. None for a model that has none."""

    @abstractmethod
    def soft_labels(self, outputs: np.ndarray, calibration: Calibration) -> np.ndarray:
        """A teacher's outputs as targets for a student."""

    @staticmethod
    def soft_losses(outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Each row's loss against soft labels. Its gradient has to be linear in them."""
        return (outputs - targets).square().mean(dim=1)

    def node_fields(self) -> dict[str, np.ndarray]:
        """What the target's nodes hold of the training and validation labels in an exported graph."""
        return {}

    def student_arrays(self, student: Scorer) -> dict[str, Any]:
        """What a student's file holds besides its weights: NumPy arrays, and Arrow arrays of text."""
        return {}

    @classmethod
    @abstractmethod
    def answers(cls, outputs: np.ndarray, calibration: Calibration, classes: list[str]) -> Answers: ...

    @classmethod
    @abstractmethod
    def onnx_answers(
        cls, op: "OnnxBuilder", states: str, layer: list[np.ndarray], calibration: Calibration, classes: list[str]
    ) -> None:
        """Add the last linear `layer`, its weight and bias, and then the outputs that `answers` gives."""

    @classmethod
    def output_columns(cls, answers: Answers, classes: list[str], sep: str) -> dict[str, Any]:
        """The columns that `predict` writes."""
        return answers

    def baseline_summary(self) -> dict[str, Any]:
        return {"name": self.BASELINE, "metrics": {"valid": self.baseline(self.valid)}}
