"""A teacher's cross-validated scores, for a table whose validation rows are too few to judge by."""

from typing import Any

import numpy as np

from hinctl.data.examples import Examples
from hinctl.errors import InputError
from hinctl.models.config import ModelConfig
from hinctl.models.ensemble import Ensemble
from hinctl.models.model import Model
from hinctl.progress import log, progress
from hinctl.tasks.folds import partition
from hinctl.tasks.rows import Predictions, RowTask

# Training and validation rows: below the first a table is small, and below the second its folds would be too.
SMALL_TABLE, MIN_ROWS = 400, 40
FOLDS = 5


def cross_validated(teacher: Model, seed: int) -> dict[str, Any] | None:
    """For a small table: the scores of the same models and selection, each row from a fold that did not have it."""
    task = teacher.task
    if not isinstance(task, RowTask) or task.is_split_by_time or not MIN_ROWS <= len(task.known) < SMALL_TABLE:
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
