"""Making a student and its file. The plain MLP is a student that learns from the labels alone."""

from typing import Any

import torch

from hinctl.artifacts.card import Card
from hinctl.artifacts.student_file import StudentFile
from hinctl.distillation.hg2m import DistillationSet, from_labels
from hinctl.distillation.storage import arrays_of
from hinctl.distillation.student import Student, StudentSettings
from hinctl.distillation.teaching import fit_student
from hinctl.graph.hin import Graph
from hinctl.verbs.models import calibrate

PLAIN_MLP = StudentSettings(inputs="features", label_weight=1, lr=0.003, dropout=0.5, patience=10, validate_every=1)


def new_student(graph: Graph, outputs: int, settings: StudentSettings, seed: int, device: torch.device) -> Student:
    """Whatever was trained before it, it meets the same random numbers."""
    torch.manual_seed(seed)
    return Student.for_graph(graph, outputs, settings).to(device)


def origin_of(teacher: Card, seed: int) -> dict[str, Any]:
    """What a student's card takes over."""
    return teacher.model_dump(include={"graph", "task", "classes", "selection", "refit", "baseline"}) | {"seed": seed}


def taught(student: Student, graph: Graph, lessons: DistillationSet, origin: dict[str, Any], title: str) -> StudentFile:
    fit = fit_student(student, lessons, title)
    calibration, metrics = calibrate(student, graph)
    card = Card(
        **origin,
        role="student",
        model="mlp",
        settings=student.settings.model_dump(),
        calibration=calibration,
        metrics=metrics,
        epochs=fit.best_epoch,
        curve=fit.curve,
        manifest=graph.manifest,
    )
    return StudentFile(card, arrays_of(student, graph))


def plain_mlp(graph: Graph, beside: Card, seed: int, device: torch.device) -> StudentFile | None:
    """HG2M's baseline. None for links, and for rows with no plain attribute."""
    if graph.has_links:
        return None
    mlp = new_student(graph, graph.train.classes.shape[1], PLAIN_MLP, seed, device)
    if mlp.is_blind:
        return None
    return taught(mlp, graph, DistillationSet(graph, from_labels(graph)), origin_of(beside, seed), "plain MLP")
