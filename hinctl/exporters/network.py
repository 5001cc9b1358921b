"""A student as an ONNX file, checked against the student: that gets the same rows through the compiler."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from hinctl.artifacts.student_file import StudentFile
from hinctl.compiler.new_tables import InMemory
from hinctl.data.database import Database
from hinctl.data.manifest import Manifest
from hinctl.data.sql import open_workspace
from hinctl.distillation.inputs import InputMatrices
from hinctl.distillation.student import Tower
from hinctl.graph.attach import NewRows, attach
from hinctl.progress import log
from hinctl.recommend.reranker import Reranker
from hinctl.runtime.probes import Probes
from hinctl.runtime.rows import as_array
from hinctl.runtime.student import StudentPredictor, serialised
from hinctl.tasks import TASKS

CHECKED_ROWS = 128
# In a probability; for numbers and embeddings, as a share of their standard deviation.
TOLERANCE = 1e-3


def write_network(path: Path, tower: str | None, draft: Path) -> dict[str, Any]:
    student = StudentFile.read(path)
    draft.write_bytes(serialised(student, tower))
    predictor = StudentPredictor(draft.read_bytes(), path)
    if not (largest := difference(student, predictor)) <= TOLERANCE:
        raise RuntimeError(f"The network differs from {path} by {largest:.3g}, and was not written")
    if Reranker.all_in(student.arrays, len(student.manifest.predicted)):
        log.info("This tower gives embeddings for a vector index. The lists that were scored come from %s alone.", path)
    return {"inputs": predictor.inputs, "bytes": predictor.size, "checked_rows": CHECKED_ROWS, "difference": largest}


def difference(student: StudentFile, predictor: StudentPredictor) -> float:
    """The largest, on rows made from the student's own keys and scales."""
    card = student.card
    probes = Probes(student, predictor.signature, CHECKED_ROWS)
    new = _compiled(probes, predictor)
    graph, rows, _ = attach(_bare_nodes(student.manifest, new), new)
    tower = Tower.stored(student, predictor.signature.tower)
    outputs = tower(InputMatrices(graph, tower.reads).batch(rows, tower.bias.device)).numpy(force=True)
    # The last of a task's answers is the one in numbers.
    name, wanted = TASKS[card.task].answers(outputs, card.calibration, card.classes).popitem()
    unit = 1 if card.classes else wanted.std() or 1
    return float(np.abs(predictor.run(probes.feed())[name] - wanted).max() / unit)


def _compiled(probes: Probes, predictor: StudentPredictor) -> NewRows:
    with TemporaryDirectory() as scratch, open_workspace(Path(scratch, "rows")) as workspace:
        tables = {
            name: pa.table({key: as_array(cells) for key, cells in columns.items()})
            for name, columns in probes.tables.items()
        }
        new = predictor.reader(workspace, InMemory(tables, is_stored=True), "cpu").nodes(probes.described)[0]
    for column in probes.columns:
        if column.form == "vector":
            missing = np.full(column.width, np.nan)
            vectors = probes.tables[column.table][column.column]
            new.blocks[column.relation] = np.array([missing if vector is None else vector for vector in vectors])
    return new


def _bare_nodes(manifest: Manifest, new: NewRows) -> Database:
    """A node for all that these rows name, and no cells."""
    named: dict[str, list[pa.Array]] = {node_type.name: [] for node_type in manifest.node_types}
    for relation in (relation for relation in manifest.relations if relation.name in new.edges):
        named[relation.source] += new.edges[relation.name]["source"].chunks
        named[relation.target] += new.edges[relation.name]["target"].chunks
    keys = {name: pa.chunked_array([pa.chunked_array(chunks, pa.string()).unique()]) for name, chunks in named.items()}
    return Database.blank(manifest, keys)
