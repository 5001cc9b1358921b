"""Training a student on folded targets."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from hinctl.distillation.hg2m import DistillationSet
from hinctl.distillation.inputs import Inputs
from hinctl.distillation.student import Student
from hinctl.distillation.targets import Targets
from hinctl.graph.hin import Graph
from hinctl.models.loop import Fit, fit
from hinctl.tasks import NODE_TASKS
from hinctl.tasks.link import LinkEvaluator

# Each step updates every key's vector, so on a large graph the batches grow instead of their number.
MAX_STEPS = 256


def fit_student(student: Student, lessons: DistillationSet, title: str | None) -> Fit:
    """Minimise the weighted loss of the lessons' targets, and stop early on their quiz or the validation rows."""
    graph, inputs = lessons.graph, student.inputs(lessons.graph)
    losses = epoch_losses(student, graph, inputs, lessons.targets)

    def on_links() -> Callable[[], float]:
        evaluator = LinkEvaluator(graph, graph.valid, graph.train)
        view = student.view(graph, inputs, np.arange(graph.target_count))
        return lambda: evaluator.loss(student.decoder.towers(graph, student(view)))

    def on_rows() -> Callable[[], float]:
        task = NODE_TASKS[graph.manifest.target.kind]
        rows, answers = lessons.quiz or (graph.valid.rows, task.targets(graph.valid.classes, graph.train.classes))
        view, labels = student.view(graph, inputs, rows), _tensor(answers, student)
        return lambda: task.soft_losses(student(view), labels).mean().item()

    return fit(student, losses, on_links() if graph.has_links else on_rows(), student.settings, title)


def epoch_losses(
    student: Student, graph: Graph, inputs: list[Inputs], targets: Targets
) -> Callable[[], Iterator[Tensor]]:
    """The batches are made once, on the student's device. An epoch takes them in a new order."""
    rows = np.flatnonzero(targets.weights)
    # A link student copies embeddings, which is a regression.
    task = NODE_TASKS["regress" if graph.has_links else graph.manifest.target.kind]
    steps = min(MAX_STEPS, -(-len(rows) // student.settings.batch_size))
    parts = [np.sort(part) for part in np.array_split(rows[torch.randperm(len(rows)).numpy()], steps)]
    batches = [
        (
            student.view(graph, inputs, part),
            _tensor(targets.means(part), student),
            _tensor(targets.weights[part] * steps, student),
        )
        for part in parts
    ]

    def losses() -> Iterator[Tensor]:
        for index in torch.randperm(steps).tolist():
            view, means, weights = batches[index]
            yield task.soft_losses(student(view), means) @ weights

    return losses


def _tensor(array: np.ndarray, student: Student) -> Tensor:
    return torch.tensor(array, dtype=torch.float32, device=student.device)
