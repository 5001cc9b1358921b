"""The losses of HG2M (the paper's equation 2) and HG2M+ (equation 6), as targets for a student."""

from dataclasses import asdict, dataclass, field
from itertools import starmap
from typing import Any

import numpy as np

from hinctl.artifacts.card import Card
from hinctl.distillation.metapaths import Walk, default_metapaths
from hinctl.distillation.pairs import PairClassifier
from hinctl.distillation.reliable import reliable_nodes
from hinctl.distillation.student import Student
from hinctl.distillation.synthetic import SyntheticRows, affordable_rows
from hinctl.distillation.targets import Targets
from hinctl.graph.hin import Graph
from hinctl.models.registry import Teacher
from hinctl.progress import log
from hinctl.tasks import NODE_TASKS, TASKS

QUIZ_SHARE = 0.04


@dataclass(frozen=True)
class DistillationSet:
    # With any made-up rows.
    graph: Graph
    targets: Targets
    # What HG2M+ kept, and how many rows were made up.
    report: dict[str, Any] = field(default_factory=dict)
    # Made-up rows that are not taught, and the teacher's answers. They take the place of the validation rows.
    quiz: tuple[np.ndarray, np.ndarray] | None = None


def from_labels(graph: Graph, weight: float = 1.0) -> Targets:
    labels = NODE_TASKS[graph.manifest.target.kind].targets(graph.train.classes, graph.train.classes)
    targets = Targets.empty(graph.target_count, labels.shape[1])
    targets.add_mean(weight, graph.train.rows, labels)
    return targets


def lessons(graph: Graph, teacher: Teacher, card: Card, student: Student, seed: int) -> DistillationSet:
    settings, rows, draw = student.settings, np.arange(graph.target_count), np.random.default_rng(seed)
    if settings.plus and card.task not in TASKS:
        log.info("--plus is defined for classes only. For '%s' the student learns by plain HG2M.", card.task)
    if graph.has_links:
        embeddings = teacher.scores(graph, rows).numpy(force=True)
        return DistillationSet(graph, Targets(np.full(len(rows), 1 / len(rows)), embeddings / len(rows)))

    def ask(of: Graph, about: np.ndarray) -> np.ndarray:
        logits = teacher.scores(of, about).numpy(force=True)
        return NODE_TASKS[card.task].soft_labels(logits, card.calibration, graph.train.classes)

    soft_labels, soft_weight = ask(graph, rows), 1 - settings.label_weight
    count = affordable_rows(graph) if settings.made_up_rows is None else settings.made_up_rows
    # Validation rows stay new to a student that will meet new rows, and to one whose teacher knows their labels.
    is_new = card.refit or (graph.manifest.target.split["unseen"] and not count)
    taught = np.delete(rows, graph.valid.rows) if is_new else rows
    if settings.plus and card.task in TASKS:
        real, report = _plus(graph, card, student, soft_labels, taught, draw)
    else:
        real, report = Targets.empty(*soft_labels.shape), {}
        real.add_mean(1, taught, soft_labels[taught])
    targets, made_up_weight = from_labels(graph, settings.label_weight), settings.made_up_weight * bool(count)
    targets.add(real.scale(soft_weight * (1 - made_up_weight)))
    report |= {"made_up_rows": count}
    if not count:
        return DistillationSet(graph, targets, report)
    made_up, targets = SyntheticRows(graph, taught, count, draw), targets.padded(count)
    places, answers = np.arange(count) + len(rows), np.concatenate(list(starmap(ask, made_up.for_teacher())))
    # A few hundred labels are too noisy to tell one epoch from the next. A student of the teacher alone needs none.
    held = 0 if settings.label_weight else int(QUIZ_SHARE * count)
    targets.add_mean(soft_weight * made_up_weight, places[held:], answers[held:])
    return DistillationSet(made_up.for_student(), targets, report, (places[:held], answers[:held]) if held else None)


def _plus(
    graph: Graph, card: Card, student: Student, soft_labels: np.ndarray, taught: np.ndarray, draw: np.random.Generator
) -> tuple[Targets, dict[str, Any]]:
    task, settings, targets = TASKS[card.task], student.settings, Targets.empty(*soft_labels.shape)
    reliable = np.ones(len(soft_labels), bool)
    if settings.reliable_nodes:
        decided = task.decide(soft_labels, card.calibration)
        reliable = reliable_nodes(task, soft_labels, decided, graph.train, settings.reliable_share)
    chosen = taught[reliable[taught]]
    targets.add_mean(1, chosen, soft_labels[chosen])
    reports: list[dict[str, Any]] = []
    if settings.reliable_paths:
        given = [tuple(path) for path in graph.manifest.target.metapaths or []]
        paths, inputs = given or default_metapaths(graph, card.selection), student.inputs(graph)[0]
        evaluator = PairClassifier(task, [*inputs.bags, inputs.dense], soft_labels, reliable, graph.train)
        for path in paths:
            folded, report = evaluator.fold(Walk(graph, path, draw), taught)
            targets.add(folded.scale(1 / len(paths)))
            reports.append({"path": list(path), **asdict(report)})
            if not report.fitted:
                note = "%s has too few labelled pairs that agree or differ; the teacher's predictions judge its pairs."
                log.info(note, " - ".join(path))
        if not paths:
            log.info("No meta-path leads from %s back to it, so --plus uses reliable nodes alone.", graph.target)
    return targets, {"reliable_nodes": len(chosen), "metapaths": reports}
