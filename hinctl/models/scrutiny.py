"""A second look at a teacher's validation score, where it has too few rows behind it or is too good."""

from typing import Any

import numpy as np

from hinctl.data.examples import Examples
from hinctl.errors import InputError
from hinctl.graph.selection import atomic
from hinctl.models.choice import suits_trees
from hinctl.models.config import ModelConfig
from hinctl.models.ensemble import Ensemble
from hinctl.models.model import Model
from hinctl.models.trees import Trees
from hinctl.progress import log, progress
from hinctl.tasks.folds import partition
from hinctl.tasks.rows import Predictions, RowTask
from hinctl.tasks.task import Metrics

# Training and validation rows: below the first a table is small, and below the second its folds would be too.
SMALL_TABLE, MIN_ROWS = 400, 40
FOLDS = 5
NEARLY_PERFECT = {"roc_auc": 0.99, "macro_f1": 0.98, "r2": 0.98}
MIN_PERFECT_ROWS = 20
# Inputs are named until they have this share of what all tell.
TELLING_SHARE = 0.8
MAX_NAMED = 5


def cross_validated(teacher: Model, seed: int) -> dict[str, Any] | None:
    """For a small table: the scores of the same models and selection, each row from a fold that did not have it."""
    task = teacher.task
    if not isinstance(task, RowTask) or not MIN_ROWS <= len(task.known) < SMALL_TABLE:
        return None
    known = task.known
    folds = partition(known, FOLDS, seed)
    if len(np.unique(folds)) < FOLDS:
        return None
    parts = []
    with progress("cross-validation", FOLDS) as advance:
        for fold in range(FOLDS):
            # The next fold stops and calibrates the model.
            is_valid = folds == (fold + 1) % FOLDS
            inner = known.take((folds != fold) & ~is_valid), known.take(is_valid)
            try:
                parts.append(_predictions(teacher, type(task)(task.graph, *inner), known.take(folds == fold), seed))
            except InputError as error:
                log.info("There are no cross-validated scores: a fold failed. %s", error)
                return None
            advance("")
    predicted = Predictions.joined(parts).take(np.argsort(np.argsort(folds, kind="stable")))
    estimates = task.estimates(predicted, known)
    return {
        "rows": len(known),
        "folds": FOLDS,
        "metrics": {name: found.value for name, found in estimates.items()},
        "intervals": {name: found.interval for name, found in estimates.items()},
    }


def _predictions(teacher: Model, fold: RowTask, held_out: Examples, seed: int) -> Predictions:
    model = ModelConfig.of(teacher).fit(fold, teacher.selection, (fold.train, fold.valid), seed, teacher.device)
    if isinstance(model, Ensemble) and isinstance(teacher, Ensemble):
        model.scales = teacher.scales
    return fold.calibrated(model.predict(fold.graph, held_out.rows), fold.calibrate(model)[0])


def telling_inputs(teacher: Model, metrics: Metrics, seed: int) -> list[str]:
    """If the validation score is nearly perfect: the inputs from which small trees get it. Warns of them."""
    task = teacher.task
    perfect = [name for name, least in NEARLY_PERFECT.items() if metrics.get(name, 0) >= least]
    if not perfect or len(task.valid) < MIN_PERFECT_ROWS or not suits_trees(task):
        return []
    manifest = task.graph.manifest
    config = ModelConfig.named(Trees.NAME, task.KIND).changed({"leaves": 8, "rate": 0.3, "peer_labels": False})
    try:
        trees = config.fit(task, atomic(manifest).live(manifest), (task.train, task.valid), seed, teacher.device)
    except InputError:
        return []
    shares = trees.importances()
    count = min(MAX_NAMED, int(np.searchsorted(np.cumsum(list(shares.values())), TELLING_SHARE)) + 1)
    if names := [feature.name(manifest) for feature in list(shares)[:count]]:
        score = f"A validation {perfect[0]} of {metrics[perfect[0]]:.3f} is nearly perfect"
        log.warning(
            "%s, and comes mostly from: %s. Check that each is known before the label is.", score, ", ".join(names)
        )
    return names
