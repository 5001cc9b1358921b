"""What train, distill, evaluate and predict all do with a model: load it, score rows with it, calibrate it."""

from pathlib import Path

import numpy as np
import torch

from hinctl.artifacts.card import Calibration, Card
from hinctl.artifacts.weights import load_weights
from hinctl.distillation.student import Student, StudentSettings
from hinctl.graph.hin import Graph, Labelled
from hinctl.progress import log
from hinctl.tasks import NODE_TASKS
from hinctl.tasks.link import LinkJudge, popularity
from hinctl.teachers import Teacher
from hinctl.teachers.design import Design

# A multi-label task's thresholds are found on this many rows at most.
MOST_THRESHOLD_ROWS = 50_000

Metrics = dict[str, dict[str, float]]


def load_model(path: Path, card: Card, graph: Graph, device: torch.device) -> Teacher | Student:
    model: Teacher | Student
    if card.role == "student":
        model = Student(graph, StudentSettings.model_validate(card.settings))
    else:
        model = Design.named(card.model).changed(card.settings, f"{path}: ").build(graph, card.selection)
    load_weights(path, model)
    return model.to(device)


def logits_of(model: Teacher | Student, graph: Graph, rows: np.ndarray | None = None) -> np.ndarray:
    """Of target rows in ascending order; by default of all."""
    return model.scores(graph, np.arange(graph.target_count) if rows is None else rows).numpy(force=True)


def calibrate(model: Teacher | Student, graph: Graph) -> tuple[Calibration, Metrics]:
    """A trained model's calibration, and its validation metrics."""
    if isinstance(model, Teacher) and graph.has_links:
        return Calibration(scale=[1]), {
            "valid": LinkJudge(graph, graph.valid, graph.train).metrics(model.towers(graph))
        }
    kind, valid = graph.manifest.target.kind, graph.valid
    logits = others = logits_of(model, graph, valid.rows)
    if kind == "multilabel":
        rows = np.delete(np.arange(graph.target_count), graph.train.rows)
        others = logits_of(model, graph, rows[:: -(-len(rows) // MOST_THRESHOLD_ROWS)])
    calibration = NODE_TASKS[kind].calibrate(logits, valid.classes, others)
    if not any(calibration.scale):
        log.warning("The model found nothing that holds on the validation rows, and predicts their mean for every row.")
    return calibration, {"valid": NODE_TASKS[kind].metrics(logits, valid.classes, calibration)}


def baseline(graph: Graph, parts: dict[str, Labelled]) -> dict[str, object]:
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


def link_judge(graph: Graph, part: str, parts: dict[str, Labelled]) -> LinkJudge:
    return LinkJudge(graph, parts[part], graph.train if part == "valid" else graph.known)
