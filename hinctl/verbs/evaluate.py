"""evaluate: score a model. This is the only verb that reads test labels."""

from pathlib import Path
from typing import Any

import numpy as np

from hinctl.artifacts.card import Card, read_card
from hinctl.distillation.student import Student
from hinctl.engine.device import computing
from hinctl.files import PathLike
from hinctl.graph.hin import Graph, Labelled
from hinctl.graph.load import load_for_evaluation, load_graph
from hinctl.graph.store import read_manifest
from hinctl.progress import log
from hinctl.tasks import NODE_TASKS
from hinctl.teachers import Teacher
from hinctl.verbs.models import Metrics, baseline, link_judge, load_model, logits_of
from hinctl.verbs.options import check_seed


def evaluate(
    model: PathLike, *, hin: PathLike = "atomic.hin", seed: int = 0, device: str = "auto", threads: int | None = None
) -> dict[str, Any]:
    """Metrics on the validation and test rows of the graph that `model` was trained on. Nothing here is random."""
    path, hin = Path(model), Path(hin)
    check_seed(seed)
    card = read_card(path)
    card.check_graph(path, read_manifest(hin), hin)
    with computing(device, threads) as chosen:
        graph, test = load_for_evaluation(hin)
        network, parts = load_model(path, card, graph, chosen), _parts(graph, test, hin)
        if graph.has_links:
            towers = network.towers(graph)
            metrics = {name: link_judge(graph, name, parts).metrics(towers) for name in parts}
        else:
            metrics = _node_metrics(network, card, graph, parts, hin)
        trivial = baseline(graph, parts)
    return {
        "file": str(path),
        "role": card.role,
        "refit": card.refit,
        # A refitted model has learned its validation rows, so their score from before that stands.
        "metrics": metrics | card.metrics if card.refit else metrics,
        "baseline": trivial,
        "rows": {name: int(part.classes.sum()) if graph.has_links else len(part) for name, part in parts.items()},
    }


def _parts(graph: Graph, test: Labelled, hin: Path) -> dict[str, Labelled]:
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


def _node_metrics(
    network: Teacher | Student, card: Card, graph: Graph, parts: dict[str, Labelled], hin: Path
) -> Metrics:
    """Seen rows are scored on the graph that the model was trained on; unseen rows are attached to it."""
    logits = {}
    if "test_unseen" in parts:
        logits["test_unseen"] = logits_of(network, graph, parts["test_unseen"].rows)
    trained_on = load_graph(hin) if graph.seen != graph.sizes else graph
    for name in parts.keys() & {"valid", "test_seen" if logits else "test"}:
        logits[name] = logits_of(network, trained_on, parts[name].rows)
    if "test_unseen" in parts:
        logits["test"] = np.concatenate([logits[name] for name in ("test_seen", "test_unseen") if name in logits])
    return {
        name: NODE_TASKS[card.task].metrics(logits[name], part.classes, card.calibration)
        for name, part in parts.items()
    }
