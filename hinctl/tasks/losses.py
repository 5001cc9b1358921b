"""The loss by which models are compared, whatever each was trained by."""

from typing import Any

from hinctl.graph.hin import Examples, Graph
from hinctl.tasks import NODE_TASKS
from hinctl.tasks.link import LinkEvaluator


def held_out_loss(model: Any, graph: Graph, held_out: Examples) -> float:
    """`model` is a teacher or a student."""
    if graph.has_links:
        return LinkEvaluator(graph, held_out, graph.train).loss(model.towers(graph))
    task, logits = NODE_TASKS[graph.manifest.target.kind], model.scores(graph, held_out.rows)
    return task.held_out_loss(logits, logits.new_tensor(task.targets(held_out.classes, graph.train.classes))).item()
