"""What a teacher has to provide, and how most of them learn."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from hinctl.engine.loop import Training, fit
from hinctl.graph.hin import Graph, Labelled
from hinctl.graph.selection import Selection
from hinctl.schema.strict import Strict
from hinctl.tasks import TASKS

View = TypeVar("View")


class TeacherSettings(Training):
    loss: Literal["task", "paper"] = "task"


class Teacher(nn.Module, Generic[View]):
    """Called on a view of some target rows, a teacher gives their logits."""

    Settings: ClassVar[type[Strict]]
    # For the search: settings that make a training cheap, the values that tuning may choose, and what it tries first.
    NARROW: ClassVar[dict[str, Any]] = {}
    CHOICES: ClassVar[dict[str, tuple[Any, ...]]] = {}
    FIRST_TRIES: ClassVar[list[dict[str, Any]]] = []

    def __init__(self, graph: Graph, selection: Selection, settings: Any) -> None:
        super().__init__()
        self.selection, self.settings = selection, settings
        # The epoch whose weights it kept; 0 for a closed form.
        self.epochs = 0

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        """All that is fixed about scoring `rows`, which are in ascending order, ready on the model's device."""
        raise NotImplementedError

    def learn(self, graph: Graph, train: Labelled, valid: Labelled, title: str | None) -> None:
        """Gradient descent on `train`, stopped early on `valid`."""
        task, device = TASKS[graph.manifest.target.kind], next(self.parameters()).device
        losses = (paper_loss, paper_loss) if self.settings.loss == "paper" else (task.teacher_loss, task.held_out_loss)
        train_view, valid_view = self.view(graph, train.rows), self.view(graph, valid.rows)
        train_classes, valid_classes = (torch.tensor(each.classes, device=device).float() for each in (train, valid))
        self.epochs = fit(
            self,
            lambda: [losses[0](self(train_view), train_classes)],
            lambda: losses[1](self(valid_view), valid_classes).item(),
            self.settings,
            title,
        ).best_epoch

    def refitted(self, graph: Graph, title: str | None) -> "Teacher":
        """The same model learned anew from training and validation rows, for as many epochs as this one needed."""
        exactly = {"epochs": self.epochs, "validate_every": self.epochs} if self.epochs else {}
        teacher = type(self)(graph, self.selection, self.settings.model_copy(update=exactly))
        teacher.to(next(self.parameters()).device).learn(graph, graph.known, graph.valid, title)
        return teacher

    @torch.no_grad()
    def scores(self, graph: Graph, rows: np.ndarray) -> Tensor:
        return self.eval()(self.view(graph, rows))

    def held_out_loss(self, graph: Graph, held_out: Labelled) -> float:
        """Comparable between all teachers, whatever each was trained by."""
        logits = self.scores(graph, held_out.rows)
        return TASKS[graph.manifest.target.kind].held_out_loss(logits, logits.new_tensor(held_out.classes)).item()


def paper_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy on logits of length 1, with a row's classes in equal shares. Only for a few, balanced classes."""
    return cross_entropy(normalize(logits), classes / classes.sum(dim=1, keepdim=True).clamp(min=1))
