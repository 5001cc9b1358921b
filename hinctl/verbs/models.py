"""What train, distill and evaluate all do with a model: load it, score rows with it, calibrate it."""

from pathlib import Path

import numpy as np
import torch

from hinctl.artifacts.card import Calibration, Card
from hinctl.artifacts.weights import load_weights
from hinctl.distillation.student import Student, StudentSettings
from hinctl.graph.hin import Graph
from hinctl.tasks import TASKS
from hinctl.teachers import Teacher
from hinctl.teachers.design import Design


def load_model(path: Path, card: Card, graph: Graph, device: torch.device) -> Teacher | Student:
    model: Teacher | Student
    if card.role == "student":
        model = Student(graph, StudentSettings.model_validate(card.settings))
    else:
        model = Design.named(card.model).changed(card.settings, f"{path}: ").build(graph, card.selection)
    load_weights(path, model)
    return model.to(device)


@torch.no_grad()
def all_logits(model: Teacher | Student, graph: Graph) -> np.ndarray:
    """The logits of every target row in `graph`."""
    return model(model.view(graph, np.arange(graph.sizes[graph.target]))).cpu().numpy()


def calibrate(model: Teacher | Student, graph: Graph) -> tuple[Calibration, dict[str, dict[str, float]]]:
    """A trained model's calibration, and its validation metrics."""
    task, logits, valid = TASKS[graph.manifest.target.kind], all_logits(model, graph), graph.valid
    calibration = task.calibrate(logits[valid.rows], valid.classes, np.delete(logits, graph.train.rows, axis=0))
    return calibration, {"valid": task.metrics(logits[valid.rows], valid.classes, calibration)}
