"""The student: an MLP whose first layer looks up and adds the embeddings of one row's keys and values."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from hinctl.distillation.inputs import student_inputs
from hinctl.distillation.targets import Targets
from hinctl.engine.features import FeatureMap, Features, widths
from hinctl.engine.loop import Fit, Training, fit
from hinctl.engine.noise import Noise
from hinctl.errors import InputError
from hinctl.graph.hin import Graph, Matrix
from hinctl.tasks import TASKS

INPUT_DEVIATION = 0.02


class StudentSettings(Training):
    inputs: Literal["keys", "features"] = "keys"
    plus: bool = False
    width: int = Field(128, ge=1, le=8192)
    layers: int = Field(2, ge=2, le=16)
    dropout: float = Field(0.2, ge=0, lt=1)
    batch_size: int = Field(4096, ge=1)
    # HG2M's lambda: the weight of the true labels, against the teacher's.
    label_weight: float = Field(0.0, ge=0, le=1)
    # HG2M+'s p: the share of unlabelled rows whose predictions count as reliable.
    reliable_share: float = Field(0.9, gt=0, le=1)


class Student(nn.Module):
    def __init__(self, graph: Graph, settings: StudentSettings) -> None:
        super().__init__()
        self.settings = settings
        sizes = widths(self.blocks(graph))
        if not sum(sizes):
            remedy = "List some columns in the schema." if settings.inputs == "keys" else "Use --inputs keys."
            raise InputError(f"Table {graph.target!r} has nothing for a student to read. {remedy}")
        self.first = FeatureMap(*sizes, settings.width, INPUT_DEVIATION)
        outputs = [settings.width] * (settings.layers - 2) + [len(graph.manifest.target.classes)]
        self.rest = nn.ModuleList(nn.Linear(settings.width, width) for width in outputs)
        self.noise = Noise(settings.dropout)

    def blocks(self, graph: Graph) -> list[Matrix]:
        return student_inputs(graph, with_keys=self.settings.inputs == "keys")

    def view(self, graph: Graph, rows: np.ndarray) -> Features:
        return Features(self.blocks(graph), rows, self.first.bias.device)

    @torch.no_grad()
    def scores(self, graph: Graph, rows: np.ndarray) -> Tensor:
        return self.eval()(self.view(graph, rows))

    def forward(self, features: Features) -> Tensor:
        states = self.first(features)
        for layer in self.rest:
            states = layer(self.noise.drop(states.relu()) if self.training else states.relu())
        return states


def fit_student(student: Student, graph: Graph, targets: Targets, title: str | None) -> Fit:
    """Minimise the weighted cross-entropy of `targets`, and stop early on the validation rows."""
    device, blocks = student.first.bias.device, student.blocks(graph)
    soft_losses = TASKS[graph.manifest.target.kind].soft_losses

    def tensor(array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=device)

    rows = np.flatnonzero(targets.weights)
    shuffled = rows[torch.randperm(len(rows)).numpy()]
    parts = np.array_split(shuffled, -(-len(rows) // student.settings.batch_size))
    batches = [
        (Features(blocks, part, device), tensor(targets.means(part)), tensor(targets.weights[part] * len(parts)))
        for part in parts
    ]
    valid_features, valid_classes = Features(blocks, graph.valid.rows, device), tensor(graph.valid.classes)

    def losses() -> Iterator[Tensor]:
        for index in torch.randperm(len(batches)).tolist():
            features, means, weights = batches[index]
            yield soft_losses(student(features), means) @ weights

    return fit(
        student,
        losses,
        lambda: soft_losses(student(valid_features), valid_classes).mean().item(),
        student.settings,
        title,
    )
