"""The mean of several teachers, each on the scale that its own calibration gives it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hinctl.graph.hin import Graph, Labelled
from hinctl.tasks import TASKS
from hinctl.teachers.teacher import Teacher


class Average(Teacher[list[Any]]):
    def __init__(self, graph: Graph, members: list[Teacher]) -> None:
        super().__init__(graph, members[0].selection, None)
        self.members: Any = nn.ModuleList(members)
        self.scales = nn.Buffer(torch.ones(len(members)))

    def view(self, graph: Graph, rows: np.ndarray) -> list[Any]:
        return [member.view(graph, rows) for member in self.members]

    def forward(self, view: list[Any]) -> Tensor:
        logits = torch.stack([member(each) for member, each in zip(self.members, view, strict=True)])
        return (logits * self.scales[:, None, None]).mean(dim=0)

    def learn(self, graph: Graph, train: Labelled, valid: Labelled, title: str | None) -> None:
        for index, member in enumerate(self.members):
            member.learn(graph, train, valid, title)
            logits = member.scores(graph, valid.rows).numpy(force=True)
            calibration = TASKS[graph.manifest.target.kind].calibrate(logits, valid.classes, logits)
            self.scales[index] = float(np.mean(calibration.scale))
        self.epochs = max(member.epochs for member in self.members)

    def refitted(self, graph: Graph, title: str | None) -> Teacher:
        average = Average(graph, [member.refitted(graph, title) for member in self.members])
        average.scales, average.epochs = self.scales, self.epochs
        return average
