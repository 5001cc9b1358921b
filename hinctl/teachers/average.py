"""The mean of several teachers, each on the scale that its own calibration gives it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hinctl.graph.hin import Graph, Labelled
from hinctl.tasks import NODE_TASKS
from hinctl.teachers.teacher import Teacher


class Average(Teacher):
    def __init__(self, graph: Graph, members: list[Teacher]) -> None:
        super().__init__(graph, members[0].selection, None)
        self.members: Any = nn.ModuleList(members)
        self.scales = nn.Buffer(torch.ones(len(members)))

    def scores(self, graph: Graph, rows: np.ndarray) -> Tensor:
        logits = torch.stack([member.scores(graph, rows) for member in self.members])
        return (logits * self.scales[:, None, None]).mean(dim=0)

    def learn(self, graph: Graph, train: Labelled, valid: Labelled, title: str | None) -> None:
        task = NODE_TASKS[graph.manifest.target.kind]
        for index, member in enumerate(self.members):
            member.learn(graph, train, valid, title)
            logits = member.scores(graph, valid.rows).numpy(force=True)
            calibration = task.calibrate(logits, task.targets(valid.classes, graph.train.classes), logits)
            self.scales[index] = float(np.mean(calibration.scale))
        self.epochs = max(member.epochs for member in self.members)
        self.curve = max((member.curve for member in self.members), key=len)

    def refitted(self, graph: Graph, title: str | None) -> Teacher:
        average = Average(graph, [member.refitted(graph, title) for member in self.members])
        average.scales, average.epochs = self.scales, self.epochs
        return average
