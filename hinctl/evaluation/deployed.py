"""Scoring the raw rows that a `.hin` has stored, exactly as `predict` scores a user's."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hinctl.compiler.new_tables import InMemory
from hinctl.data.reader import HinReader
from hinctl.data.sql import open_workspace
from hinctl.data.store import open_hin
from hinctl.runtime.predictor import Predictor, joined
from hinctl.tasks.rows import Predictions, RowTask


def from_raw_rows(
    predictor: Predictor, task: RowTask, hin: Path, device: str, threads: int | None
) -> Callable[[np.ndarray], Predictions]:
    """Gives the predictions for any validation or test rows of `task`. The model may be of an earlier graph."""
    with open_hin(hin) as (connection, manifest):
        tables, numbers = HinReader(connection, manifest).raw_rows()
    with TemporaryDirectory() as scratch, open_workspace(Path(scratch, "rows"), threads) as workspace:
        reader = predictor.reader(workspace, InMemory(tables, is_stored=True), device)
        answers = joined([chunk.answers for chunk in predictor.score(reader, threads)])
    predictions = task.predictions(answers, predictor.card.classes)
    order = np.argsort(numbers)
    return lambda rows: predictions.take(order[np.searchsorted(numbers, rows, sorter=order)])
