"""What a teacher has to provide."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from torch import nn

from hinctl.engine.loop import Training
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection

View = TypeVar("View")


class TeacherSettings(Training):
    loss: Literal["task", "paper"] = "task"


class Teacher(nn.Module, Generic[View]):
    """Called on a view of some target rows, a teacher gives their logits."""

    Settings: ClassVar[type[TeacherSettings]]

    def __init__(self, graph: Graph, selection: Selection, settings: Any) -> None:
        super().__init__()
        self.selection, self.settings = selection, settings

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        """All that is fixed about scoring `rows`, which are in ascending order, ready on the model's device."""
        raise NotImplementedError
