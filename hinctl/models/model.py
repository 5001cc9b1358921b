"""What every model provides: networks, ridge, trees, ensembles, students and baselines."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch

from hinctl.data.examples import Examples
from hinctl.features.feature import Feature
from hinctl.graph.hin import Graph
from hinctl.graph.selection import DEFAULT_DEPTH, Selection
from hinctl.recommend.history import History
from hinctl.recommend.ranking import Ranking
from hinctl.recommend.towers import by_type, tower_rankings
from hinctl.schema.strict import Strict
from hinctl.tasks import RowTask, Task

Arrays = dict[str, np.ndarray]


class Model(ABC):
    """A model is built for a task's graph, and scores rows of that graph or of one with more rows."""

    NAME: ClassVar[str]
    Settings: ClassVar[type[Strict]] = Strict
    # The depth of the vanilla and atomic selections; and for a kind of task, the defaults that differ.
    DEPTH: ClassVar[int] = DEFAULT_DEPTH
    TASK_SETTINGS: ClassVar[dict[str, dict[str, Any]]] = {}
    # For the search: settings that make a training cheap, the values that tuning may choose, and what it tries first.
    NARROW: ClassVar[dict[str, Any]] = {}
    CHOICES: ClassVar[dict[str, tuple[Any, ...]]] = {}
    FIRST_TRIES: ClassVar[list[dict[str, Any]]] = []

    def __init__(self, task: Any, selection: Selection, settings: Any) -> None:
        self.task = task
        self.selection = selection
        self.settings = settings
        # The epoch whose weights it kept, or 0 for a closed form; and the epoch and loss of each validation.
        self.epochs = 0
        self.curve: list[tuple[int, float]] = []
        self._device = torch.device("cpu")

    @classmethod
    def build(cls, task: Task, selection: Selection, settings: Any) -> "Model":
        return cls(task, selection, settings)

    @classmethod
    def supports(cls, task: type[Task]) -> bool:
        return issubclass(task, RowTask)

    @classmethod
    def memory(cls, task: Task, selection: Selection, settings: Any) -> dict[str, float]:
        """Bytes that training needs beyond the loaded graph, for each `mode` that it has, the preferred one first."""
        return {"full": 0}

    @abstractmethod
    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        """Learn from `train`, and stop early on `valid`. Random numbers come from `torch.initial_seed()`."""

    @abstractmethod
    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        """For target rows in ascending order: their logits, or for links their embeddings. [rows, outputs]"""

    def rankings(self, history: History) -> Sequence[Ranking]:
        """For links: how it ranks each predicted relation's targets. Unless it knows better, by its embeddings."""
        graph = history.graph
        embeddings = self.predict(graph, np.arange(graph.target_count))
        return tower_rankings(history, by_type(graph, embeddings), self.bilinear_forms)

    def embed(self, graph: Graph, rows: np.ndarray) -> np.ndarray | None:
        """The input of its last linear layer, if it has one: [rows, width]."""
        return None

    def key_vectors(self) -> dict[str, tuple[pa.Array, np.ndarray]]:
        """For each type whose keys it looks up: those keys, and their vectors, which are as wide as its embeddings."""
        return {}

    def importances(self) -> dict[Feature, float]:
        """The named features that it reads, if any, each with its share of their importance. The greatest first."""
        return {}

    @abstractmethod
    def save(self) -> Arrays:
        """All that it has learned."""

    @abstractmethod
    def load(self, arrays: Arrays) -> None:
        """Raises KeyError or ValueError if they are not what `save` gives."""

    @property
    def members(self) -> list["Model"]:
        return [self]

    @property
    def name(self) -> str:
        return ",".join(member.NAME for member in self.members)

    @property
    def bilinear_forms(self) -> np.ndarray:
        """For links, its decoder's matrix for each relation. Empty for a plain dot product."""
        return np.zeros(0, np.float32)

    @property
    def device(self) -> torch.device:
        return self._device

    def on(self, device: torch.device) -> Self:
        self._device = device
        return self

    def refitted(self, title: str | None) -> "Model":
        """The same model learned anew from training and validation rows, for as many epochs as this one needed."""
        exactly = {"epochs": self.epochs, "validate_every": self.epochs} if self.epochs else {}
        model = type(self)(self.task, self.selection, self.settings.model_copy(update=exactly)).on(self.device)
        model.fit(self.task.known, self.task.valid, title)
        return model
