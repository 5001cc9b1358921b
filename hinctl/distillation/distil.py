"""A student from its teacher to its file, and back."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from hinctl.artifacts.card import FORMAT_VERSION, Card
from hinctl.artifacts.student_file import StudentFile
from hinctl.data.examples import Examples
from hinctl.distillation.hg2m import distillation_set
from hinctl.distillation.student import Student, StudentSettings
from hinctl.errors import InputError, listed
from hinctl.features.candidates import Candidates
from hinctl.features.choice import CERTAIN, Ranking
from hinctl.features.feature import Feature
from hinctl.graph.selection import atomic
from hinctl.models.model import Model
from hinctl.models.teacher import load_teacher
from hinctl.tasks import RowTask, Task

# A student takes over its trees' features until those that are left have this share of what all of them tell.
NEGLIGIBLE_SHARE = 0.01
MAX_FROM_TREES = 96
MAX_BEYOND_KEYS = 24


def check_readable(task: Task, settings: StudentSettings) -> None:
    if Student(task, atomic(task.graph.manifest), settings).is_blind:
        remedy = "Use --inputs keys." if settings.inputs == "features" else "List some columns in the schema."
        raise InputError(f"{listed(task.graph.targets)} has nothing for a student to read. {remedy}")


def distil(teacher: Model, card: Card, settings: StudentSettings, seed: int) -> tuple[StudentFile, dict[str, Any]]:
    """The student, and a report on what it was taught."""
    task = teacher.task
    features = student_features(teacher) if settings.inputs == "auto" and isinstance(task, RowTask) else []
    outputs = teacher.predict(task.graph, np.arange(1)).shape[1]
    # Whatever was trained before it, it meets the same random numbers.
    torch.manual_seed(seed)
    student = Student(task, card.selection, settings, outputs, features).on(teacher.device)
    if student.is_blind:
        raise InputError("The teacher's selection leaves nothing for a student to read. Use --inputs keys.")
    student.forms = teacher.bilinear_forms
    course = distillation_set(teacher, card, student, seed)
    student.learn(course, "student")
    return file_of(student, card, seed), course.report


def student_features(teacher: Model) -> list[Feature]:
    """What the teacher's trees read, and what its labels depend on beyond the reach of a row's own keys."""
    graph = teacher.task.graph
    importances = {feature: share for feature, share in teacher.importances().items() if _can_be_input(feature)}
    left = np.cumsum(list(importances.values())[::-1])[::-1]
    from_trees = list(importances)[: min(MAX_FROM_TREES, int(np.sum(left > NEGLIGIBLE_SHARE)))]
    far = [
        feature
        for feature in Candidates(graph, teacher.selection).related()
        if _is_beyond_keys(feature) and _can_be_input(feature) and feature.is_in(teacher.selection)
    ]
    train = teacher.task.train
    ranking = Ranking(far, graph, Examples(train.rows, teacher.task.targets(train.labels)))
    return list(dict.fromkeys([*from_trees, *ranking.unlike(far, MAX_BEYOND_KEYS, CERTAIN)]))


def _can_be_input(feature: Feature) -> bool:
    """A row's own keys, words and vectors have inputs already. A new row has no children in its own table."""
    if feature.is_categorical or (feature.is_own and not feature.cells[0].step.relation.holds_numbers):
        return False
    return not any(step.leads_to_children and step.sender == feature.path.start for step in feature.path.steps)


def _is_beyond_keys(feature: Feature) -> bool:
    """Of grandchildren, or a parent's column. Where each parent has few rows, its key cannot teach that."""
    if feature.path.steps:
        return feature.path.length > 1
    return not feature.is_aggregated and feature.steps[0].leads_to_parent


def file_of(student: Student, teacher: Card, seed: int) -> StudentFile:
    calibration, metrics = student.task.calibrate(student)
    manifest = student.task.graph.manifest
    card = Card(
        **teacher.model_dump(include={"graph", "task", "classes", "selection", "refit", "baseline"}),
        format_version=FORMAT_VERSION,
        seed=seed,
        role="student",
        model=student.NAME,
        settings=student.settings.model_dump(),
        features=[feature.name(manifest) for feature in student.importances()],
        calibration=calibration,
        metrics={"valid": metrics},
        epochs=student.epochs,
        curve=student.curve,
        manifest=manifest,
    )
    return StudentFile(card, student.save())


def load_model(path: Path, card: Card, task: Task, device: torch.device) -> Model:
    """A teacher or a student."""
    if card.role == "teacher":
        return load_teacher(path, card, task, device)
    student = Student(task, card.selection, StudentSettings.model_validate(card.settings))
    student.load(StudentFile.read(path).arrays)
    return student.on(device)
