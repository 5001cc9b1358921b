"""Fitting a teacher to labelled rows."""

import torch

from hinctl.engine.loop import Fit
from hinctl.graph.hin import Graph, Labelled
from hinctl.graph.selection import Selection
from hinctl.schema.strict import Strict
from hinctl.teachers.teacher import Teacher


def fit_teacher(
    kind: type[Teacher],
    graph: Graph,
    selection: Selection,
    settings: Strict,
    rows: tuple[Labelled, Labelled],
    seed: int,
    device: torch.device,
    title: str | None = None,
) -> tuple[Teacher, Fit]:
    """Learn from the first of `rows`, and stop early on the second."""
    torch.manual_seed(seed)
    teacher = kind(graph, selection, settings).to(device)
    return teacher, teacher.learn(graph, *rows, title)
