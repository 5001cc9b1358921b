"""evaluate: score a model. This is the only verb that reads test labels."""

from pathlib import Path
from typing import Any

from hinctl.artifacts.card import read_card
from hinctl.data.store import read_manifest
from hinctl.device import computing
from hinctl.distillation.distil import load_model
from hinctl.evaluation import score_baselines
from hinctl.files import PathLike
from hinctl.options import check_seed
from hinctl.progress import log
from hinctl.tasks import load_for_evaluation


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
        task, whole, test = load_for_evaluation(hin)
        found = task.evaluate(load_model(path, card, task, chosen), card.calibration, whole, test)
        others = score_baselines(task, whole, test, card, seed, chosen) if baselines else {}
    if "test" not in found.rows:
        log.info("%s has no labelled test rows.", hin)
    for part in found.uniform:
        log.warning("Every %s row has the same label, so those scores say little.", part)
    return {
        "file": str(path),
        "role": card.role,
        "refit": card.refit,
        # A refitted model has learned its validation rows, so their score from before that stands.
        "metrics": found.metrics | card.metrics if card.refit else found.metrics,
        "baseline": {"name": task.BASELINE, "metrics": found.baseline},
        "baselines": others,
        "confusion": found.confusion,
        "rows": found.rows,
    }
