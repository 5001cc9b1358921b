"""A student from its teacher to its file, and back."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from hinctl.artifacts.card import FORMAT_VERSION, Card
from hinctl.artifacts.student_file import StudentFile
from hinctl.artifacts.trained_rows import TRAINED_ROWS, row_digests
from hinctl.distillation.features import student_features
from hinctl.distillation.hg2m import distillation_set
from hinctl.distillation.link_student import LinkStudent
from hinctl.distillation.student import Student, StudentSettings
from hinctl.errors import InputError, listed
from hinctl.graph.selection import atomic
from hinctl.models.model import Model
from hinctl.models.teacher import load_teacher
from hinctl.tasks import LinkTask, RowTask, Task, deployed_history


def check_readable(task: Task, settings: StudentSettings) -> None:
    if Student(task, atomic(task.graph.manifest), settings).is_blind:
        remedy = "Use --inputs keys." if settings.inputs == "features" else "List some columns in the schema."
        raise InputError(f"{listed(task.graph.targets)} has nothing for a student to read. {remedy}")


def student_for(task: Task) -> type[Student]:
    return LinkStudent if isinstance(task, LinkTask) else Student


def distil(
    teacher: Model, card: Card, settings: StudentSettings, seed: int, hin: Path
) -> tuple[StudentFile, Student, dict[str, Any]]:
    """The student's file, the student, and a report on what it was taught."""
    task = teacher.task
    encoded = student_features(teacher) if settings.inputs == "auto" and isinstance(task, RowTask) else None
    outputs = teacher.predict(task.graph, np.arange(1)).shape[1]
    # Whatever was trained before it, it meets the same random numbers.
    torch.manual_seed(seed)
    student = student_for(task)(task, card.selection, settings, outputs, encoded).on(teacher.device)
    if student.is_blind:
        raise InputError("The teacher's selection leaves nothing for a student to read. Use --inputs keys.")
    student.forms = teacher.bilinear_forms
    course = distillation_set(teacher, card, student, seed)
    student.learn(course, "student")
    if isinstance(student, LinkStudent):
        student.learn_ranking(teacher)
    file = file_of(student, card, seed)
    file.card.warn_if_constant()
    if isinstance(task, RowTask):
        file.arrays[TRAINED_ROWS] = np.sort(row_digests(task.graph, task.known.rows))
    elif isinstance(student, LinkStudent):
        file.arrays.update(student.knowledge(deployed_history(student.task, hin)))
    return file, student, course.report


def file_of(student: Student, teacher: Card, seed: int) -> StudentFile:
    calibration, metrics = student.task.calibrate(student)
    manifest = student.task.graph.manifest
    card = Card(
        **teacher.model_dump(include={"graph", "task", "classes", "selection", "refit", "baseline"}),
        cross_validated=teacher.cross_validated,
        telling_inputs=teacher.telling_inputs,
        metric=student.task.headline_metric,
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
    student = student_for(task)(task, card.selection, StudentSettings.model_validate(card.settings))
    student.load(StudentFile.read(path).arrays)
    return student.on(device)
