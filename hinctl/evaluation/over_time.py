"""For a split by time: the score at each cut-off, beside that of the best one-feature rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hinctl.data.examples import Examples
from hinctl.graph.hin import Graph
from hinctl.graph.selection import atomic
from hinctl.models.rule import OneFeatureRule
from hinctl.tasks.bootstrap import measured
from hinctl.tasks.rows import Predictions, RowTask
from hinctl.temporal.clock import Clock

# Of each part. With more cut-offs than this, neighbours are scored together.
MAX_PERIODS = 12
Predict = Callable[[np.ndarray], Predictions]


def best_rule(task: RowTask, whole: Graph) -> tuple[str, Predict] | None:
    """Its feature's name, and its predictions."""
    rule = OneFeatureRule(task, atomic(whole.manifest), None)
    rule.fit(task.train, task.valid)
    if not rule.features:
        return None
    return rule.features[0].name(whole.manifest), partial(task.on_graph, rule, task.calibrate(rule)[0], whole)


def by_cutoff(
    task: RowTask, whole: Graph, test: Examples, metric: str, models: dict[str, Predict]
) -> list[dict[str, Any]]:
    """For each period: its first `cutoff`, its `part` and `rows`, and each model's score, or None if it has none."""
    assert whole.manifest.timing
    clock = Clock(whole.manifest.timing.grain)
    periods = []
    for part, examples in (("valid", task.valid), ("test", test)):
        if not len(examples):
            continue
        cutoffs = task.cutoffs(examples, whole)
        distinct = np.unique(cutoffs)
        starts = np.array([times[0] for times in np.array_split(distinct, min(MAX_PERIODS, len(distinct)))])
        places = np.searchsorted(starts, cutoffs, "right") - 1
        predicted = {name: predict(examples.rows) for name, predict in models.items()}
        for place, start in enumerate(starts):
            chosen = np.flatnonzero(places == place)
            scores = {
                name: measured(partial(task.metrics, of_part.take(chosen), examples.labels[chosen]), len(chosen))
                for name, of_part in predicted.items()
            }
            figures = {name: found.get(metric) for name, found in scores.items()}
            periods.append({"cutoff": clock.text(start), "part": part, "rows": len(chosen), **figures})
    return periods
