"""What a model is set beside: a plain MLP and gradient boosting. And what each costs to call."""

from pathlib import Path
from typing import Any

import torch

from hinctl.artifacts.card import Card
from hinctl.artifacts.student_file import StudentFile
from hinctl.data.examples import Examples
from hinctl.distillation.distil import file_of
from hinctl.distillation.student import Student, StudentSettings
from hinctl.graph.hin import Graph
from hinctl.graph.selection import atomic
from hinctl.models.choice import Contest
from hinctl.models.config import ModelConfig
from hinctl.models.model import Model
from hinctl.models.trees import Trees
from hinctl.runtime.probes import costs
from hinctl.tasks import RowTask, Task
from hinctl.tasks.task import Evaluation
from hinctl.timing import median_seconds, timed_rows

PLAIN_MLP = StudentSettings(inputs="features", label_weight=1, lr=0.003, dropout=0.5, patience=10, validate_every=1)


def plain_mlp(task: Task, beside: Card, seed: int, device: torch.device) -> tuple[Student, StudentFile] | None:
    """HG2M's baseline. None for links, and for rows with no plain attribute."""
    if not isinstance(task, RowTask):
        return None
    torch.manual_seed(seed)
    mlp = Student(task, beside.selection, PLAIN_MLP).on(device)
    if mlp.is_blind:
        return None
    mlp.fit(task.train, task.valid, "plain MLP")
    return mlp, file_of(mlp, beside, seed)


def score_baselines(
    task: Task, whole: Graph, test: Examples, beside: Card, seed: int, device: torch.device
) -> dict[str, tuple[Evaluation, dict[str, float]]]:
    """Each baseline's evaluation and costs."""
    results = {}
    if trained := plain_mlp(task, beside, seed, device):
        mlp, file = trained
        results["mlp"] = task.evaluate(mlp, file.card.calibration, whole, test), costs(file)
    if Trees.supports(type(task)):
        contest = Contest(task, (task.train, task.valid), seed, device, "baseline")
        manifest = task.graph.manifest
        trees = contest.member(ModelConfig.named(Trees.NAME, task.KIND), atomic(manifest).live(manifest))
        if isinstance(trees, Trees):
            size = sum(array.nbytes for array in trees.save().values())
            figures = {"latency_us": latency(trees), "bytes": size, "training_rows": trees.training_rows}
            results["boosting"] = task.evaluate(trees, task.calibrate(trees)[0], whole, test), figures
    return results


def comparison(teacher: Model, path: Path, card: Card, student: StudentFile) -> dict[str, Any]:
    """The validation metrics and costs of a plain MLP, the teacher and its student."""
    trained = plain_mlp(teacher.task, card, student.card.seed, teacher.device)
    return {
        **({"mlp": {"metrics": trained[1].card.metrics, **costs(trained[1])}} if trained else {}),
        "teacher": {"metrics": card.metrics, **teacher_costs(teacher, path)},
        "student": {"metrics": student.card.metrics, **costs(student)},
    }


def teacher_costs(teacher: Model, path: Path) -> dict[str, float]:
    return {"latency_us": latency(teacher), "bytes": path.stat().st_size}


def latency(model: Model) -> float:
    """The microseconds to fetch the neighbours of a few rows that are in the graph, and to score them."""
    graph = model.task.graph
    rows = timed_rows(graph.target_count)
    return 1e6 * median_seconds(lambda: model.predict(graph, rows))
