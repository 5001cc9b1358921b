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
from hinctl.recommend.ranking import list_latency_us
from hinctl.runtime.probes import costs
from hinctl.tasks import LinkTask, RowTask, Task
from hinctl.tasks.bootstrap import Estimates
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
) -> dict[str, tuple[dict[str, Estimates], dict[str, float]]]:
    """Each baseline's scores by part, and its costs. A link task has rivals of its own."""
    if not isinstance(task, RowTask):
        return {}
    results = {}
    if trained := plain_mlp(task, beside, seed, device):
        mlp, file = trained
        results["mlp"] = task.evaluate(mlp, file.card.calibration, whole, test).estimates, costs(file)
    if Trees.supports(type(task)):
        contest = Contest(task, (task.train, task.valid), seed, device, "baseline")
        manifest = task.graph.manifest
        trees = contest.member(ModelConfig.named(Trees.NAME, task.KIND), atomic(manifest).live(manifest))
        if isinstance(trees, Trees):
            size = sum(array.nbytes for array in trees.save().values())
            figures = {"latency_us": latency(trees), "bytes": size, "training_rows": trees.training_rows}
            results["boosting"] = task.evaluate(trees, task.calibrate(trees)[0], whole, test).estimates, figures
    return results


def comparison(teacher: Model, path: Path, card: Card, of_student: dict[str, float], student: Card) -> dict[str, Any]:
    """The validation metrics and costs of a plain MLP, the teacher and its student."""
    trained = plain_mlp(teacher.task, card, student.seed, teacher.device)
    return {
        **({"mlp": {"metrics": trained[1].card.metrics, **costs(trained[1])}} if trained else {}),
        "teacher": {"metrics": card.metrics, **model_costs(teacher, path)},
        "student": {"metrics": student.metrics, **of_student},
    }


def student_costs(student: Model, path: Path, file: StudentFile) -> dict[str, float]:
    """Of its ONNX form; for links, of the `.model` that recommends."""
    return model_costs(student, path) if isinstance(student.task, LinkTask) else costs(file)


def model_costs(model: Model, path: Path) -> dict[str, float]:
    return {"latency_us": latency(model), "bytes": path.stat().st_size}


def latency(model: Model) -> float:
    """The microseconds to fetch the neighbours of a few rows that are in the graph, and to score them.

    For links, to find a few sources' best targets.
    """
    graph = model.task.graph
    if isinstance(model.task, LinkTask):
        return list_latency_us(model.rankings(model.task.history)[0], graph.sizes[graph.target])
    rows = timed_rows(graph.target_count)
    return 1e6 * median_seconds(lambda: model.predict(graph, rows))
