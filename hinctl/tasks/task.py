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
from hinctl.errors import InputError
from hinctl.graph.hin import Graph
from hinctl.tasks.bootstrap import Estimates
from hinctl.tasks.confusion import Confusion

if TYPE_CHECKING:
    from torch import Tensor

    from hinctl.onnx_builder import OnnxBuilder
    from hinctl.tasks.objectives import Head, Objective

Metrics = dict[str, float]
# A model's answers by name, as its ONNX network gives them: each has a row for each example.
Answers = dict[str, Any]


class Calibration(BaseModel):
    """Probabilities come from `logits * scale + shift`. So does a number, or its logarithm."""

    scale: list[float]
    shift: list[float] = []
    # A multi-label class is predicted above its threshold. Of classes that exclude each other, the one furthest above.
    thresholds: list[float] = []
    # Of two classes, the one that precision, recall and a user's threshold are about.
    positive: int = 1
    # If a number is learned as a logarithm: what was added to it first. And the least and most that is predicted.
    log_offset: float | None = None
    bounds: tuple[float | None, float | None] = (None, None)


class Scorer(Protocol):
    """What a task asks of a model."""

    @property
    def bilinear_forms(self) -> np.ndarray: ...

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray: ...

    def embed(self, graph: Graph, rows: np.ndarray) -> np.ndarray | None: ...


@dataclass(frozen=True)
class Evaluation:
    # By part.
    rows: dict[str, int]
    estimates: dict[str, Estimates]
    baseline: dict[str, Estimates]
    # These two are of the test rows, if there are any.
    confusion: Confusion
    curves: dict[str, Any] = field(default_factory=dict)
    # For each part, where a class is rare or there are two: the rows of that class.
    positives: dict[str, int] = field(default_factory=dict)
    # The parts whose rows all have the same label.
    uniform: list[str] = field(default_factory=list)
    # Those that lack the extreme labels that the training rows have.
    mild: list[str] = field(default_factory=list)
    # For links. Further baselines that stand beside every score, by name; and each part's sources and negatives.
    rivals: dict[str, dict[str, Estimates]] = field(default_factory=dict)
    sources: dict[str, int] = field(default_factory=dict)
    negatives: dict[str, int] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, Metrics]:
        return values_by_part(self.estimates)


def values_by_part(estimates: dict[str, Estimates]) -> dict[str, Metrics]:
    return {part: {name: found.value for name, found in of_part.items()} for part, of_part in estimates.items()}


class Task(ABC):
    """A graph with its training and validation examples. Class methods need neither, and serve deployed models too."""

    KIND: ClassVar[str]
    # Its metrics, those of them that are better when lower, and the one to lead with unless a schema says.
    METRICS: ClassVar[tuple[str, ...]]
    ERRORS: ClassVar[tuple[str, ...]] = ()
    HEADLINE: ClassVar[str]
    # The parts that may give the headline, from the most like real use to the least.
    HEADLINE_PARTS: ClassVar[tuple[str, ...]] = ("test_unseen", "test", "valid")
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

    @property
    def headline_metric(self) -> str:
        """The metric that results lead with."""
        return self.graph.manifest.target.metric or self.HEADLINE

    @property
    def baseline_name(self) -> str:
        return self.BASELINE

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
    def loss(self, model: Any, held_out: Examples) -> float:
        """The loss by which models are compared, whatever each was trained by."""

    @abstractmethod
    def validation_loss(self, outputs: np.ndarray, forms: np.ndarray) -> float:
        """What stops a student, from its outputs for every target row and its decoder's bilinear forms."""

    @abstractmethod
    def calibrate(self, model: Any) -> tuple[Calibration, Metrics]:
        """A trained model's calibration, and its validation metrics."""

    @abstractmethod
    def baseline(self, examples: Examples) -> Metrics: ...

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
    def with_threshold(cls, calibration: Calibration, threshold: float, classes: list[str]) -> Calibration:
        """For a user's own threshold."""
        raise InputError(f"--threshold is for classes, and this is a '{cls.KIND}' model. Remove it.")

    @classmethod
    def decided(cls, answers: Answers, calibration: Calibration, classes: list[str]) -> Answers:
        """The same answers, with their decisions made anew."""
        return answers

    @classmethod
    def output_columns(cls, answers: Answers, classes: list[str], sep: str) -> dict[str, Any]:
        """The columns that `predict` writes."""
        return answers

    def baseline_summary(self) -> dict[str, Any]:
        return {"name": self.baseline_name, "metrics": {"valid": self.baseline(self.valid)}}
