"""Fitting a teacher to labelled rows."""

import torch

from hinctl.engine.loop import Fit, Training, fit
from hinctl.graph.hin import Graph, Labelled
from hinctl.graph.selection import Selection
from hinctl.tasks import TASKS
from hinctl.teachers.teacher import Teacher


def fit_teacher(
    kind: type[Teacher],
    graph: Graph,
    selection: Selection,
    settings: Training,
    rows: tuple[Labelled, Labelled],
    seed: int,
    device: torch.device,
    title: str | None = None,
) -> tuple[Teacher, Fit]:
    """Learn from the first of `rows`, and stop early on the second."""
    torch.manual_seed(seed)
    teacher = kind(graph, selection, settings).to(device)
    loss = TASKS[graph.manifest.target.kind].teacher_loss
    train_view, valid_view = (teacher.view(graph, labelled.rows) for labelled in rows)
    train_classes, valid_classes = (torch.tensor(labelled.classes, device=device).float() for labelled in rows)
    return teacher, fit(
        teacher,
        lambda: [loss(teacher(train_view), train_classes)],
        lambda: loss(teacher(valid_view), valid_classes).item(),
        settings,
        title,
    )
