"""The history in a link student's file: the known links, the columns that it reads, and its signals' tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from hinctl.artifacts.student_file import Arrays, StudentFile, packed, texts
from hinctl.data.database import Database, Matrix
from hinctl.data.examples import Links
from hinctl.graph.metapaths import Step
from hinctl.recommend.history import History
from hinctl.recommend.signals import Signal

SPARSE_PARTS = ("data", "indices", "indptr")


def history_arrays(history: History, signals: list[Signal], steps: list[Step]) -> Arrays:
    """Of the graph, only the predicted and the excluded relations, and those of `steps`."""
    database = history.database
    excluded = map(history.manifest.relation, history.manifest.target.exclude)
    relations = [*history.manifest.predicted, *excluded, *(step.relation for step in steps)]
    node_types = {name for relation in relations for name in (relation.source, relation.target)}
    parts: dict[str, Any] = {f"nodes.{name}": database.keys[name] for name in sorted(node_types)}
    for relation in relations:
        if history.events is None or relation.name not in history.manifest.target.links:
            parts |= _matrix_arrays(f"cells.{relation.name}", database.cells[relation.name])
    for place, signal in enumerate(signals):
        parts |= _matrix_arrays(f"tables.{place}", signal.table(history))
    if history.events is not None:
        parts |= {"events.rows": history.events.rows.astype(np.int32), "events.times": history.events.times}
    for index, pairs in enumerate(history.withheld or []):
        parts[f"links.{index}"] = np.array(pairs.nonzero(), np.int32)
    return packed(parts)


def stored_history(file: StudentFile, signals: list[Signal]) -> History:
    """Raises KeyError or ValueError if it is not what `history_arrays` gives."""
    arrays = file.arrays
    names = [name for name in file.manifest.node_counts() if f"nodes.{name}.text" in arrays]
    database = Database.blank(
        file.manifest, {name: pa.chunked_array([texts(arrays, f"nodes.{name}")]) for name in names}
    )
    stored = {name: _matrix(arrays, f"cells.{name}") for name in database.cells}
    database = replace(database, cells=database.cells | {name: one for name, one in stored.items() if one is not None})
    history = History(database)
    if "events.rows" in arrays:
        events = Links(arrays["events.rows"], arrays["events.times"])
        history = History.at(database, events, int(events.times.max()))
    if "links.0" in arrays:
        pairs = [tuple(arrays[f"links.{index}"]) for index in range(len(history.links))]
        shaped = zip(pairs, history.links, strict=True)
        history.withheld = [
            scipy.sparse.csr_array((np.ones(len(ends[0]), bool), ends), like.shape) for ends, like in shaped
        ]
    history.tables = {signal: _matrix(arrays, f"tables.{place}") for place, signal in enumerate(signals)}
    return history


def _matrix_arrays(name: str, matrix: Matrix) -> Arrays:
    if matrix is None:
        return {}
    if isinstance(matrix, np.ndarray):
        return {f"{name}.dense": matrix}
    kind = np.int32 if matrix.nnz < 2**31 else np.int64
    parts = matrix.data.astype(np.float32), matrix.indices.astype(kind), matrix.indptr.astype(kind)
    named = {f"{name}.{part}": array for part, array in zip(SPARSE_PARTS, parts, strict=True)}
    return named | {f"{name}.shape": np.array(matrix.shape)}


def _matrix(arrays: Arrays, name: str) -> Matrix:
    if f"{name}.shape" not in arrays:
        return arrays.get(f"{name}.dense")
    parts = tuple(arrays[f"{name}.{part}"] for part in SPARSE_PARTS)
    matrix = scipy.sparse.csr_array(parts, tuple(arrays[f"{name}.shape"]))
    # SciPy's products do not check their indices.
    matrix.check_format()
    return matrix
