"""An evaluation as a person acts on it: the score on new rows, its noise, and its lead over the best baseline."""

from collections.abc import Iterator
from typing import Any

from hinctl.data.manifest import Manifest
from hinctl.tasks import Task
from hinctl.tasks.bootstrap import Estimates
from hinctl.tasks.task import Evaluation

FEW_POSITIVES = 20

ByPart = dict[str, Estimates]


def intervals_of(estimates: ByPart) -> dict[str, dict[str, list[float]]]:
    return {part: {name: found.interval for name, found in of_part.items()} for part, of_part in estimates.items()}


def headline_of(task: Task, found: Evaluation) -> dict[str, Any]:
    """A part with no positive row has no ROC-AUC, so the next one stands in."""
    metrics = task.headline_metric, task.HEADLINE
    part, metric = next(
        (part, metric) for metric in metrics for part in task.HEADLINE_PARTS if metric in found.estimates.get(part, {})
    )
    estimate = found.estimates[part][metric]
    figures = {"value": estimate.value, "interval": estimate.interval, "rows": found.rows[part]}
    return {"part": part, "metric": metric, **figures, **({"unit": "links"} if found.sources else {})}


def differences_of(task: Task, found: Evaluation, baselines: dict[str, ByPart], metric: str) -> dict[str, Any]:
    """The model less the baseline that is best on the validation rows, with paired intervals."""
    sign = 1 if metric in task.ERRORS else -1

    def badness(name: str) -> float:
        valid = baselines[name]["valid"]
        return sign * valid[metric].value if metric in valid else 0

    best = min(baselines, key=badness)
    differences = {
        part: {name: of_part[name] - baselines[best][part][name] for name in of_part if name in baselines[best][part]}
        for part, of_part in found.estimates.items()
    }
    values = {part: {name: found.value for name, found in of_part.items()} for part, of_part in differences.items()}
    return {"baseline": best, "metrics": values, "intervals": intervals_of(differences)}


def notes_on(found: Evaluation) -> Iterator[str]:
    for part in found.uniform:
        yield f"Every {part} row has the same label, so those scores say little."
    if found.mild:
        parts = ", ".join(found.mild)
        yield f"The labels vary far less in {parts} than in training, so new rows may have far larger errors."
    for part, count in found.negatives.items():
        if count < found.rows[part]:
            shortfall = f"{count:,} negatives for {found.rows[part]:,} links"
            yield f"In {part}, roc_auc and mrr have only {shortfall}: some sources have none to draw, or few are fixed."
    few = [f"{count} in {part}" for part, count in found.positives.items() if count < FEW_POSITIVES]
    if few:
        yield f"Positive rows are few ({', '.join(few)}), so scores there may be off by more than their intervals."


def notes_on_labels(manifest: Manifest) -> Iterator[str]:
    if manifest.timing and (share := manifest.timing.unlabelled_share):
        yield f"The label is NULL in {share:.0%} of training's windows. The scores cover only those in which it is not."
