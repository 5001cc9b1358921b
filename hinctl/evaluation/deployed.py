"""Scoring the raw rows that a `.hin` has stored, exactly as `predict` scores a user's."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hinctl.compiler.new_tables import InMemory
from hinctl.data.reader import HinReader
from hinctl.data.sql import open_workspace
from hinctl.data.store import open_hin
from hinctl.errors import Incomparable, quoted
from hinctl.runtime.drift import drift
from hinctl.runtime.predictor import Predictor, joined
from hinctl.tasks.rows import Predictions, RowTask


def from_raw_rows(
    predictor: Predictor, task: RowTask, hin: Path, device: str, threads: int | None
) -> Callable[[np.ndarray], Predictions | None]:
    """Gives the predictions for any validation or test rows of `task`, or None if they were not stored.

    A model of an earlier graph is refused if the classes or a column have changed: its score would say nothing.
    """
    is_earlier = predictor.card.graph != task.graph.manifest.fingerprint
    if not set(predictor.card.classes) <= set(task.graph.manifest.target.classes):
        raise Incomparable("the classes have changed")
    with open_hin(hin) as (connection, manifest):
        tables, numbers = HinReader(connection, manifest).raw_rows()
    with TemporaryDirectory() as scratch, open_workspace(Path(scratch, "rows"), threads) as workspace:
        reader = predictor.reader(workspace, InMemory(tables, is_stored=True), device)
        chunks = list(predictor.score(reader, threads))
        unknown = sum((Counter(chunk.unknown) for chunk in chunks), Counter[str]())
        if is_earlier and (changed := drift(reader, unknown)):
            raise Incomparable(f"{quoted(changed[0]['table'] + '.' + changed[0]['column'])} has changed")
    predictions = task.predictions(joined([chunk.answers for chunk in chunks]), predictor.card.classes)
    order = np.argsort(numbers)

    def predict(rows: np.ndarray) -> Predictions | None:
        if manifest.is_large and rows[0] < task.graph.target_count:
            return None
        return predictions.take(order[np.searchsorted(numbers, rows, sorter=order)])

    return predict
