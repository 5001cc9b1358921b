"""evaluate: score a model. Test labels are read here alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hinctl.artifacts.card import Card, read_card
from hinctl.data.examples import Pairs
from hinctl.data.store import read_manifest
from hinctl.device import computing
from hinctl.distillation.distil import load_model
from hinctl.evaluation.baselines import score_baselines
from hinctl.evaluation.deployed import from_raw_rows
from hinctl.evaluation.over_time import Predict, best_rule, by_cutoff
from hinctl.evaluation.results import differences_of, headline_of, intervals_of, notes_on, notes_on_labels
from hinctl.files import PathLike
from hinctl.graph.hin import Graph
from hinctl.models.model import Model
from hinctl.options import check_seed
from hinctl.progress import log
from hinctl.runtime.student import load
from hinctl.tasks import LinkTask, RowTask, Task, load_for_evaluation
from hinctl.tasks.task import values_by_part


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

    A student scores their raw cells, as in `predict`. With `baselines`, a plain MLP and gradient boosting are trained
    and scored too. Only those depend on `seed`.
    """
    check_seed(seed)
    return evaluated(Path(model), Path(hin), None, baselines, seed, device, threads)


def evaluated(
    path: Path, hin: Path, task: Task | None, baselines: bool, seed: int, device: str, threads: int | None
) -> dict[str, Any]:
    """`task` is that of `hin`, if it is loaded already."""
    card = read_card(path)
    card.check_graph(path, read_manifest(hin), hin)
    with computing(device, threads) as chosen:
        task, whole, test = load_for_evaluation(hin, task)
        loaded = load_model(path, card, task, chosen)
        rule, periods = None, []
        if isinstance(task, RowTask):
            predict = _predictions(task, whole, loaded, path, card, hin, device, threads)
            found = task.judge(predict, test)
            if task.is_split_by_time:
                models = {"model": predict}
                if best := best_rule(task, whole):
                    models["rule"] = best[1]
                    rule = best[0], task.judge(best[1], test)
                periods = by_cutoff(task, whole, test, headline_of(task, found)["metric"], models)
        else:
            assert isinstance(task, LinkTask) and isinstance(test, Pairs)
            task.baseline_settings |= (card.baseline or {}).get("settings", {})
            found = task.judge(loaded, test, card.refit)
        others = score_baselines(task, whole, test, card, seed, chosen) if baselines else {}
    compared = {**{name: (estimates, dict[str, float]()) for name, estimates in found.rivals.items()}, **others}
    if "test" not in found.rows:
        log.info("%s has no labelled test rows.", hin)
    notes = [*notes_on(found), *notes_on_labels(whole.manifest)]
    for note in notes:
        log.warning("%s", note)
    headline = headline_of(task, found)
    rivals = {task.baseline_name: found.baseline} | {name: estimates for name, (estimates, _) in compared.items()}
    if rule:
        rivals["rule"] = rule[1].estimates
    # A refitted model has learned its validation rows, so their score from before that stands, with no interval.
    honest = replace(
        found, estimates={part: found.estimates[part] for part in found.rows if part != "valid" or not card.refit}
    )
    return {
        "file": str(path),
        "role": card.role,
        "refit": card.refit,
        "headline": headline,
        "metrics": found.metrics | card.metrics if card.refit else found.metrics,
        "intervals": intervals_of(honest.estimates),
        "differences": differences_of(task, honest, rivals, headline["metric"]),
        "cross_validated": card.cross_validated,
        "baseline": {"name": task.baseline_name, "metrics": values_by_part(found.baseline)},
        "baselines": {
            name: {"metrics": values_by_part(estimates), "intervals": intervals_of(estimates), **figures}
            for name, (estimates, figures) in compared.items()
        },
        "rule": rule and {"feature": rule[0], "metrics": rule[1].metrics},
        "cutoffs": periods,
        "confusion": found.confusion,
        "curves": found.curves,
        "rows": found.rows,
        **({"sources": found.sources, "negatives": found.negatives} if found.sources else {}),
        "positive": found.curves.get("class"),
        "positives": found.positives,
        "notes": notes,
    }


def _predictions(
    task: RowTask, whole: Graph, model: Model, path: Path, card: Card, hin: Path, device: str, threads: int | None
) -> Predict:
    on_graph = partial(task.on_graph, model, card.calibration, whole)
    if card.role != "student" or not whole.manifest.raw_columns:
        return on_graph
    deployed = from_raw_rows(load(path), task, hin, device, threads)
    return lambda rows: deployed(rows) or on_graph(rows)
