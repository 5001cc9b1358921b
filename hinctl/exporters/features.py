"""The named features of every target row as a Parquet table."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from hinctl.data.examples import Examples
from hinctl.data.timing import cutoffs_of, entities_of
from hinctl.errors import InputError
from hinctl.features.choice import choose_features
from hinctl.features.compute import compute
from hinctl.features.feature import Feature
from hinctl.files import FEATURES_MARK
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.runtime.predictor import beside
from hinctl.tasks import RowTask, Task
from hinctl.temporal.clock import Clock

ROWS_AT_ONCE = 100_000


def write_features(
    task: Task, whole: Graph, test: Examples, selection: Selection, features: list[Feature], draft: Path
) -> dict[str, Any]:
    """With no `features`, those that trees would be given on `selection`. Of `test`, only the rows are read."""
    if not isinstance(task, RowTask):
        raise InputError(f"A '{task.KIND}' task has no table of features. Use --format embeddings.")
    train = Examples(task.train.rows, task.targets(task.train.labels))
    features = features or choose_features(task.graph, selection, train, task.valid, "features")
    if not features:
        raise InputError(f"{whole.target} has no features under this selection. Switch on more of it.")
    names = _distinct([feature.name(whole.manifest) for feature in features])
    parts = np.full(whole.target_count, None)
    for name, examples in (("train", task.train), ("valid", task.valid), ("test", test)):
        parts[examples.rows] = name
    tables = []
    for rows in np.array_split(np.arange(whole.target_count), 1 + whole.target_count // ROWS_AT_ONCE):
        # A seen row has the values that it had in training.
        is_seen = rows < task.graph.target_count
        values = np.vstack([compute(features, task.graph, rows[is_seen]), compute(features, whole, rows[~is_seen])])
        columns = [_column(whole, feature, column) for feature, column in zip(features, values.T, strict=True)]
        keys = _keys(whole, rows).append_column("part", pa.array(parts[rows], pa.string()))
        tables.append(beside(keys, pa.table(columns, names)))
    pyarrow.parquet.write_table(pa.concat_tables(tables).replace_schema_metadata(FEATURES_MARK), draft)
    return {"rows": whole.target_count, "features": names}


def _keys(graph: Graph, rows: np.ndarray) -> pa.Table:
    keys = graph.keys[graph.target].take(rows)
    timing = graph.manifest.timing
    name = "|".join((timing or graph.manifest).settings["tables"][graph.target].get("key", ["row"]))
    if not timing:
        return pa.table({name: keys})
    return pa.table(
        [entities_of(keys), Clock(timing.grain).column(cutoffs_of(graph.keys[graph.target])).take(rows)],
        [name, "cutoff"],
    )


def _column(graph: Graph, feature: Feature, values: np.ndarray) -> pa.Array | pa.ChunkedArray:
    column = pa.array(values, from_pandas=True)
    if feature.is_categorical:
        return graph.keys[feature.cells[0].leaf.step.sender].take(column.cast(pa.int64()))
    return column


def _distinct(names: list[str]) -> list[str]:
    """A column that is read in two ways can give one name twice."""
    return [f"{name}/{repeats + 1}" if (repeats := names[:at].count(name)) else name for at, name in enumerate(names)]
