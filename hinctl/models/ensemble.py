"""The mean of several teachers, each on the scale that its own calibration gives it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hinctl.graph.hin import Examples, Graph
from hinctl.models.gnn.network import Teacher
from hinctl.tasks import NODE_TASKS

SHARES = (0.2, 0.35, 0.5, 0.65, 0.8)
# A newcomer has to lower the validation loss by this share, or it may only have been lucky.
MIN_GAIN = 0.015


class Average(Teacher):
    def __init__(self, graph: Graph, members: list[Teacher]) -> None:
        super().__init__(graph, members[0].selection, None)
        self.members: Any = nn.ModuleList(members)
        self.scales: Tensor = nn.Buffer(torch.ones(len(members)))

    def scores(self, graph: Graph, rows: np.ndarray) -> Tensor:
        logits = torch.stack([member.scores(graph, rows) for member in self.members])
        return (logits * self.scales[:, None, None]).mean(dim=0)

    def learn(self, graph: Graph, train: Examples, valid: Examples, title: str | None) -> None:
        for index, member in enumerate(self.members):
            member.learn(graph, train, valid, title)
            self.scales[index] = _scale(member, graph, valid)
        self.epochs = max(member.epochs for member in self.members)
        self.curve = max((member.curve for member in self.members), key=len)

    def refitted(self, graph: Graph, title: str | None) -> Teacher:
        average = Average(graph, [member.refitted(graph, title) for member in self.members])
        average.scales, average.epochs = self.scales, self.epochs
        return average


def blended(teacher: Teacher, newcomer: Teacher, graph: Graph) -> Average | None:
    """Both together, with the newcomer's share chosen on the validation rows. None if it does not earn a place."""
    valid, task, is_average = graph.valid, NODE_TASKS[graph.manifest.target.kind], isinstance(teacher, Average)
    scales = [1.0 if is_average else _scale(teacher, graph, valid), _scale(newcomer, graph, valid)]
    old, new = (scale * each.scores(graph, valid.rows) for scale, each in zip(scales, (teacher, newcomer), strict=True))
    targets = old.new_tensor(task.targets(valid.classes, graph.train.classes))
    losses = {share: task.held_out_loss(old.lerp(new, share), targets).item() for share in (0, *SHARES)}
    share = min(losses, key=losses.__getitem__)
    if losses[share] >= (1 - MIN_GAIN) * losses[0]:
        return None
    members, inner = (
        (list(teacher.members), teacher.scales) if isinstance(teacher, Average) else ([teacher], old.new_ones(1))
    )
    average = Average(graph, [*members, newcomer])
    weights = [inner * scales[0] * (1 - share) / len(members), old.new_tensor([scales[1] * share])]
    average.scales, average.epochs, average.curve = (
        torch.cat(weights) * len(average.members),
        teacher.epochs,
        teacher.curve,
    )
    return average


def _scale(member: Teacher, graph: Graph, valid: Examples) -> float:
    task, logits = NODE_TASKS[graph.manifest.target.kind], member.scores(graph, valid.rows).numpy(force=True)
    return float(np.mean(task.calibrate(logits, task.targets(valid.classes, graph.train.classes), logits).scale))
