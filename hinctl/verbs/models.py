"""What train, distill, evaluate and predict all do with a model: load it, score rows with it, calibrate it."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from hinctl.artifacts.card import Calibration, Card
from hinctl.artifacts.student_file import StudentFile
from hinctl.artifacts.weights import load_weights
from hinctl.distillation.storage import student_from
from hinctl.distillation.student import Student
from hinctl.graph.hin import Examples, Graph
from hinctl.models.config import ModelConfig
from hinctl.models.registry import Teacher
from hinctl.progress import log
from hinctl.tasks import NODE_TASKS
from hinctl.tasks.link import LinkEvaluator, popularity
from hinctl.timing import median_seconds, timed_rows

# A multi-label task's thresholds are found on this many rows at most.
MAX_THRESHOLD_ROWS = 50_000

Metrics = dict[str, dict[str, float]]


class Scorer(Protocol):
    def scores(self, graph: Graph, rows: np.ndarray) -> torch.Tensor: ...


def load_model(path: Path, card: Card, graph: Graph, device: torch.device) -> Teacher | Student:
    return (
        student_from(StudentFile.read(path)).to(device)
        if card.role == "student"
        else load_teacher(path, card, graph, device)
    )


def load_teacher(path: Path, card: Card, graph: Graph, device: torch.device) -> Teacher:
    teacher = ModelConfig.named(card.model).changed(card.settings, f"{path}: ").build(graph, card.selection)
    load_weights(path, card, teacher)
    return teacher.to(device)


def teacher_costs(teacher: Teacher, graph: Graph, path: Path) -> dict[str, float]:
    """The time to fetch the neighbours of a few rows that are in the graph and score them, and the file's size."""
    rows = timed_rows(graph.target_count)
    return {"latency_us": 1e6 * median_seconds(lambda: logits_of(teacher, graph, rows)), "bytes": path.stat().st_size}


def logits_of(model: Scorer, graph: Graph, rows: np.ndarray | None = None) -> np.ndarray:
    """Of target rows in ascending order; by default of all."""
    return model.scores(graph, np.arange(graph.target_count) if rows is None else rows).numpy(force=True)


def calibrate(model: Any, graph: Graph) -> tuple[Calibration, Metrics]:
    """A trained model's calibration, and its validation metrics."""
    if graph.has_links:
        return Calibration(scale=[1]), {
            "valid": link_judge(graph, "valid", {"valid": graph.valid}).metrics(model.towers(graph))
        }
    kind, valid = graph.manifest.target.kind, graph.valid
    logits = others = logits_of(model, graph, valid.rows)
    if kind == "multilabel":
        rows = np.delete(np.arange(graph.target_count), graph.train.rows)
        others = logits_of(model, graph, rows[:: -(-len(rows) // MAX_THRESHOLD_ROWS)])
    calibration = NODE_TASKS[kind].calibrate(logits, valid.classes, others)
    if not any(calibration.scale):
        log.warning("The model found nothing that holds on the validation rows, and predicts their mean for every row.")
    return calibration, {"valid": NODE_TASKS[kind].metrics(logits, valid.classes, calibration)}


def baseline(graph: Graph, parts: dict[str, Examples]) -> dict[str, object]:
    """What needs no model at all, and its metrics on each part."""
    if graph.has_links:
        towers = popularity(graph)
        return {
            "name": "popularity",
            "metrics": {name: link_judge(graph, name, parts).metrics(towers) for name in parts},
        }
    task = NODE_TASKS[graph.manifest.target.kind]
    metrics = {name: task.baseline(graph.train.classes, part.classes) for name, part in parts.items()}
    return {"name": task.BASELINE, "metrics": metrics}


def link_judge(graph: Graph, part: str, parts: dict[str, Examples]) -> LinkEvaluator:
    return LinkEvaluator(graph, parts[part], graph.train if part == "valid" else graph.known)
