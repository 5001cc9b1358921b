"""The mean of several teachers, each on the scale that its own calibration gives it."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from hinctl.engine.loop import Fit
from hinctl.graph.hin import Graph, Labelled
from hinctl.graph.selection import Selection
from hinctl.tasks import TASKS
from hinctl.teachers.teacher import Teacher


class Average(Teacher[list[Any]]):
    kinds: ClassVar[list[type[Teacher]]]

    def __init__(self, graph: Graph, selection: Selection, settings: Any) -> None:
        super().__init__(graph, selection, settings)
        self.members: Any = nn.ModuleList(kind(graph, selection, settings) for kind in self.kinds)
        self.scales = nn.Buffer(torch.ones(len(self.kinds)))

    @classmethod
    def of(cls, kinds: list[type[Teacher]]) -> type[Teacher]:
        """The members share their settings."""
        settings = type("AverageSettings", tuple(kind.Settings for kind in kinds), {})
        return type("Average", (cls,), {"kinds": kinds, "Settings": settings})

    def view(self, graph: Graph, rows: np.ndarray) -> list[Any]:
        return [member.view(graph, rows) for member in self.members]

    def forward(self, view: list[Any]) -> Tensor:
        logits = torch.stack([member(each) for member, each in zip(self.members, view, strict=True)])
        return (logits * self.scales[:, None, None]).mean(dim=0)

    def learn(self, graph: Graph, train: Labelled, valid: Labelled, title: str | None) -> Fit:
        fits = [member.learn(graph, train, valid, title) for member in self.members]
        self.eval()
        with torch.no_grad():
            for index, member in enumerate(self.members):
                logits = member(member.view(graph, valid.rows)).numpy(force=True)
                calibration = TASKS[graph.manifest.target.kind].calibrate(logits, valid.classes, logits)
                self.scales[index] = float(np.mean(calibration.scale))
        return max(fits, key=lambda each: each.epochs)
