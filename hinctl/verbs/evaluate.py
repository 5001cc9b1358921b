"""evaluate: score a model. This is the only verb that reads test labels."""

from pathlib import Path
from typing import Any

from hinctl.artifacts.card import read_card
from hinctl.engine.device import computing
from hinctl.files import PathLike
from hinctl.graph.load import load_for_evaluation, load_graph
from hinctl.graph.store import read_manifest
from hinctl.progress import log
from hinctl.tasks import TASKS
from hinctl.verbs.models import all_logits, load_model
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
        network = load_model(path, card, graph, chosen)
        logits = all_logits(network, graph)
        seen = graph.seen[graph.target]
        if seen < len(logits):
            # Seen rows are scored on the graph that the model was trained on; unseen rows are attached to it.
            logits[:seen] = all_logits(network, load_graph(hin))
    parts = {"valid": graph.valid, "test": test}
    if (test.rows >= seen).any():
        parts |= {"test_seen": test.take(test.rows < seen), "test_unseen": test.take(test.rows >= seen)}
    if not len(test):
        log.info("%s has no labelled test rows.", hin)
    parts = {name: rows for name, rows in parts.items() if len(rows)}
    for name, rows in parts.items():
        if (rows.classes == rows.classes[0]).all():
            log.warning("Every %s row has the same label, so those scores say little.", name)
    task = TASKS[card.task]
    metrics = {name: task.metrics(logits[rows.rows], rows.classes, card.calibration) for name, rows in parts.items()}
    return {
        "file": str(path),
        "role": card.role,
        "refit": card.refit,
        # A refitted model has learned its validation rows, so their score from before that stands.
        "metrics": metrics | card.metrics if card.refit else metrics,
        "rows": {name: len(rows) for name, rows in parts.items()},
    }
