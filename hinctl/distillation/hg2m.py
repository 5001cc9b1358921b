"""The losses of HG2M (the paper's equation 2) and HG2M+ (equation 6), as targets for a student."""

from dataclasses import asdict
from typing import Any

import numpy as np

from hinctl.artifacts.card import Card
from hinctl.distillation.metapaths import Walk, default_metapaths
from hinctl.distillation.pairs import PairJudge
from hinctl.distillation.reliable import reliable_nodes
from hinctl.distillation.student import Student
from hinctl.distillation.targets import Targets
from hinctl.graph.hin import Graph
from hinctl.progress import log
from hinctl.tasks import TASKS


def lessons(
    graph: Graph, teacher: Card, teacher_logits: np.ndarray, student: Student, seed: int
) -> tuple[Targets, dict[str, Any]]:
    """The student's targets, and a report on what HG2M+ kept."""
    task, settings = TASKS[teacher.task], student.settings
    soft_labels = task.probabilities(teacher_logits, teacher.calibration)
    is_taught = np.ones(len(soft_labels), bool)
    if graph.manifest.target.split["unseen"] or teacher.refit:
        # The student will meet new rows, or its teacher knows these rows' labels: they must be new to it.
        is_taught[graph.valid.rows] = False
    targets = Targets.empty(*soft_labels.shape)
    targets.add_mean(settings.label_weight, graph.train.rows, graph.train.classes)
    soft_weight, taught = 1 - settings.label_weight, np.flatnonzero(is_taught)
    if not settings.plus:
        targets.add_mean(soft_weight, taught, soft_labels[taught])
        return targets, {}

    decided = task.decide(soft_labels, teacher.calibration)
    reliable = reliable_nodes(task, soft_labels, decided, graph.train, settings.reliable_share)
    chosen = np.flatnonzero(reliable & is_taught)
    targets.add_mean(soft_weight, chosen, soft_labels[chosen])

    paths = [tuple(path) for path in graph.manifest.target.metapaths or []] or default_metapaths(
        graph, teacher.selection
    )
    judge = PairJudge(task, student.blocks(graph), soft_labels, reliable, graph.train)
    generator, reports = np.random.default_rng(seed), []
    for path in paths:
        folded, report = judge.fold(Walk(graph, path, generator), taught)
        targets.add(folded.scale(soft_weight / len(paths)))
        reports.append({"path": list(path), **asdict(report)})
        if not report.fitted:
            log.info("%s has too few labelled pairs; the teacher's predictions judge its pairs.", " - ".join(path))
    if not paths:
        log.info("No meta-path leads from %s back to it, so --plus uses reliable nodes alone.", graph.target)
    return targets, {"reliable_nodes": len(chosen), "metapaths": reports}
