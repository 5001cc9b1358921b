"""evaluate: score a model. This is the only verb that reads test labels."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from hinctl.artifacts.card import Calibration, Card, read_card
from hinctl.data.store import read_manifest
from hinctl.device import computing
from hinctl.files import PathLike
from hinctl.graph.hin import Examples, Graph
from hinctl.graph.load import load_for_evaluation, load_graph
from hinctl.progress import log
from hinctl.tasks import NODE_TASKS, confusion
from hinctl.timing import median_seconds, timed_rows
from hinctl.verbs.models import Metrics, Scorer, baseline, calibrate, link_judge, load_model, logits_of
from hinctl.verbs.options import check_seed


def evaluate(
    model: PathLike,
    *,
    hin: PathLike = "atomic.hin",
    baselines: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Metrics on the validation and test rows of the graph that `model` was trained on.

    With `baselines`, a plain MLP and gradient boosting are trained and scored too. Nothing else is random.
    """
    path, hin = Path(model), Path(hin)
    check_seed(seed)
    card = read_card(path)
    card.check_graph(path, read_manifest(hin), hin)
    with computing(device, threads) as chosen:
        graph, test = load_for_evaluation(hin)
        network, parts = load_model(path, card, graph, chosen), _parts(graph, test, hin)
        last, rivals = "test" if "test" in parts else "valid", {}
        if graph.has_links:
            towers, evaluators = network.towers(graph), {name: link_judge(graph, name, parts) for name in parts}
            metrics = {name: evaluator.metrics(towers) for name, evaluator in evaluators.items()}
            counts = confusion.of_links(*evaluators[last].scores(towers))
        else:
            exam = _Exam(graph, load_graph(hin) if graph.seen != graph.sizes else graph, parts)
            logits = exam.logits(network)
            metrics = exam.metrics(logits, card.calibration)
            counts = confusion.of_rows(card.task, card.classes, logits[last], parts[last].classes, card.calibration)
            rivals = _baselines(exam, card, seed, chosen) if baselines else {}
        trivial = baseline(graph, parts)
    return {
        "file": str(path),
        "role": card.role,
        "refit": card.refit,
        # A refitted model has learned its validation rows, so their score from before that stands.
        "metrics": metrics | card.metrics if card.refit else metrics,
        "baseline": trivial,
        "baselines": rivals,
        "confusion": {"part": last, **counts},
        "rows": {name: int(part.classes.sum()) if graph.has_links else len(part) for name, part in parts.items()},
    }


def _parts(graph: Graph, test: Examples, hin: Path) -> dict[str, Examples]:
    parts = {"valid": graph.valid, "test": test}
    if not (test.classes.any() if graph.has_links else len(test)):
        log.info("%s has no labelled test rows.", hin)
        del parts["test"]
    if graph.has_links:
        return parts
    if (is_unseen := test.rows >= graph.seen[graph.target]).any():
        parts |= {"test_seen": test.take(~is_unseen), "test_unseen": test.take(is_unseen)}
    parts = {name: rows for name, rows in parts.items() if len(rows)}
    for name, rows in parts.items():
        if (rows.classes == rows.classes[0]).all():
            log.warning("Every %s row has the same label, so those scores say little.", name)
    return parts


class _Exam:
    """Seen rows are scored on the graph that models are trained on; unseen rows are attached to it."""

    def __init__(self, whole: Graph, trained_on: Graph, parts: dict[str, Examples]) -> None:
        self.whole, self.trained_on, self.parts = whole, trained_on, parts

    def logits(self, model: Scorer) -> dict[str, np.ndarray]:
        logits, parts = {}, self.parts
        if "test_unseen" in parts:
            logits["test_unseen"] = logits_of(model, self.whole, parts["test_unseen"].rows)
        for name in parts.keys() & {"valid", "test_seen" if logits else "test"}:
            logits[name] = logits_of(model, self.trained_on, parts[name].rows)
        if "test_unseen" in parts:
            logits["test"] = np.concatenate([logits[name] for name in ("test_seen", "test_unseen") if name in logits])
        return logits

    def metrics(self, logits: dict[str, np.ndarray], calibration: Calibration) -> Metrics:
        task = NODE_TASKS[self.whole.manifest.target.kind]
        return {name: task.metrics(logits[name], part.classes, calibration) for name, part in self.parts.items()}


def _baselines(exam: _Exam, beside: Card, seed: int, device: torch.device) -> dict[str, Any]:
    from hinctl.distillation.storage import student_from
    from hinctl.models.boosting import best_boosting  # These are slow to import.
    from hinctl.runtime.probes import costs
    from hinctl.verbs.students import plain_mlp

    graph, results = exam.trained_on, {}
    if mlp := plain_mlp(graph, beside, seed, device):
        results["mlp"] = {"metrics": exam.metrics(exam.logits(student_from(mlp)), mlp.card.calibration), **costs(mlp)}
    if boosting := best_boosting(graph, seed):
        features = boosting.table.of(graph, timed_rows(graph.target_count))[0]
        results["boosting"] = {
            "metrics": exam.metrics(exam.logits(boosting), calibrate(boosting, graph)[0]),
            "latency_us": 1e6 * median_seconds(lambda: boosting.logits(features)),
            "bytes": boosting.nbytes,
            "training_rows": boosting.rows,
        }
    return results
