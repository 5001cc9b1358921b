"""Fitting a teacher to labelled rows."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from hinctl.engine.loop import Fit, fit
from hinctl.graph.hin import Graph, Labelled
from hinctl.graph.selection import Selection
from hinctl.tasks import TASKS
from hinctl.teachers.teacher import Teacher, TeacherSettings


def paper_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy on logits of length 1, with a row's classes in equal shares. Only for a few, balanced classes."""
    return cross_entropy(normalize(logits), classes / classes.sum(dim=1, keepdim=True).clamp(min=1))


def fit_teacher(
    kind: type[Teacher],
    graph: Graph,
    selection: Selection,
    settings: TeacherSettings,
    rows: tuple[Labelled, Labelled],
    seed: int,
    device: torch.device,
    title: str | None = None,
) -> tuple[Teacher, Fit]:
    """Learn from the first of `rows`, and stop early on the second."""
    torch.manual_seed(seed)
    teacher = kind(graph, selection, settings).to(device)
    task = TASKS[graph.manifest.target.kind]
    loss, held_out = (paper_loss, paper_loss) if settings.loss == "paper" else (task.teacher_loss, task.held_out_loss)
    train_view, valid_view = (teacher.view(graph, labelled.rows) for labelled in rows)
    train_classes, valid_classes = (torch.tensor(labelled.classes, device=device).float() for labelled in rows)
    return teacher, fit(
        teacher,
        lambda: [loss(teacher(train_view), train_classes)],
        lambda: held_out(teacher(valid_view), valid_classes).item(),
        settings,
        title,
    )
