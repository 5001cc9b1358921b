"""The losses of HG2M (the paper's equation 2) and HG2M+ (equation 6), as targets for a student."""

from dataclasses import asdict
from itertools import starmap
from typing import Any

import numpy as np

from hinctl.artifacts.card import Card
from hinctl.distillation.metapaths import Walk, default_metapaths
from hinctl.distillation.pairs import PairClassifier
from hinctl.distillation.reliable import reliable_nodes
from hinctl.distillation.student import Student
from hinctl.distillation.synthetic import SyntheticRows, affordable_rows
from hinctl.distillation.targets import DistillationSet, Targets
from hinctl.graph.hin import Graph
from hinctl.models.model import Model
from hinctl.progress import log
from hinctl.tasks import RowTask
from hinctl.tasks.classes import ClassTask

HELD_OUT_SHARE = 0.04


def distillation_set(teacher: Model, card: Card, student: Student, seed: int) -> DistillationSet:
    task = student.task
    graph = task.graph
    settings = student.settings
    rows = np.arange(graph.target_count)
    draw = np.random.default_rng(seed)
    is_plus = settings.plus and isinstance(task, ClassTask)
    if settings.plus and not is_plus:
        log.info("--plus is defined for classes only. For '%s' the student learns by plain HG2M.", card.task)

    def ask(of: Graph, about: np.ndarray) -> np.ndarray:
        return task.soft_labels(teacher.predict(of, about), card.calibration)

    soft_labels = ask(graph, rows)
    real = Targets.empty(*soft_labels.shape)
    if not isinstance(task, RowTask):
        # Its nodes have no labels, and none are made up: the student copies their embeddings.
        real.add_mean(1, rows, soft_labels)
        return DistillationSet(graph, real)
    features = [*teacher.importances(), *student.importances()]
    count = affordable_rows(graph, features) if settings.made_up_rows is None else settings.made_up_rows
    # Validation rows stay new to a student that will meet new rows, and to one whose teacher knows their labels.
    is_new = card.refit or graph.manifest.target.split["unseen"] or task.is_split_by_time
    taught = np.delete(rows, task.valid.rows) if is_new else rows
    report: dict[str, Any] = {}
    if is_plus:
        real, report = _plus(card, student, soft_labels, taught, draw)
    else:
        real.add_mean(1, taught, soft_labels[taught])
    report["made_up_rows"] = count
    soft_weight = 1 - settings.label_weight
    synthetic_weight = settings.made_up_weight if count else 0
    targets = Targets.from_labels(task, task.train, settings.label_weight)
    targets.add(real.scale(soft_weight * (1 - synthetic_weight)))
    validation = task.valid.rows, task.targets(task.valid.labels)
    if not count:
        return DistillationSet(graph, targets, validation, report)
    # Validation rows still lend their keys, which new rows will have too, unless they are the future.
    synthetic = SyntheticRows(graph, taught, taught if card.refit or task.is_split_by_time else rows, count, draw)
    places = np.arange(count) + len(rows)
    answers = np.concatenate(list(starmap(ask, synthetic.for_teacher())))
    # A few hundred labels are too noisy to tell one epoch from the next. A student of the teacher alone needs none.
    held = 0 if settings.label_weight else int(HELD_OUT_SHARE * count)
    targets = targets.padded(count)
    targets.add_mean(soft_weight * synthetic_weight, places[held:], answers[held:])
    held_out = (places[:held], answers[:held]) if held else validation
    return DistillationSet(synthetic.for_student(), targets, held_out, report)


def _plus(
    card: Card, student: Student, soft_labels: np.ndarray, taught: np.ndarray, draw: np.random.Generator
) -> tuple[Targets, dict[str, Any]]:
    task = student.task
    graph = task.graph
    settings = student.settings
    targets = Targets.empty(*soft_labels.shape)
    reliable = np.ones(len(soft_labels), bool)
    if settings.reliable_nodes:
        decided = task.decide(soft_labels, card.calibration)
        reliable = reliable_nodes(task, soft_labels, decided, task.train, settings.reliable_share)
    chosen = taught[reliable[taught]]
    targets.add_mean(1, chosen, soft_labels[chosen])
    reports: list[dict[str, Any]] = []
    if settings.reliable_paths:
        given = [tuple(path) for path in graph.manifest.target.metapaths or []]
        paths = given or default_metapaths(graph, card.selection)
        inputs = student.inputs(graph)[0]
        classifier = PairClassifier(task, [*inputs.bags, inputs.dense], soft_labels, reliable, task.train)
        for path in paths:
            folded, report = classifier.fold(Walk(graph, path, draw), taught)
            targets.add(folded.scale(1 / len(paths)))
            reports.append({"path": list(path), **asdict(report)})
            if not report.fitted:
                note = "%s has too few labelled pairs that agree or differ; the teacher's predictions judge its pairs."
                log.info(note, " - ".join(path))
        if not paths:
            log.info("No meta-path leads from %s back to it, so --plus uses reliable nodes alone.", graph.target)
    return targets, {"reliable_nodes": len(chosen), "metapaths": reports}
