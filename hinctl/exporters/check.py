"""An exported network against its student. The student gets the same rows through the compiler, and shares no step."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from scipy import sparse

from hinctl.artifacts.student_file import StudentFile
from hinctl.data.manifest import Manifest
from hinctl.data.sql import open_workspace
from hinctl.distillation.inputs import Inputs
from hinctl.distillation.storage import student_from
from hinctl.graph.attach import NewRows, places_of
from hinctl.graph.hin import Examples, Graph, both_ways
from hinctl.graph.load import standardised
from hinctl.runtime.predictor import Predictor
from hinctl.runtime.probes import Probes
from hinctl.runtime.rows import as_array
from hinctl.tasks import TASKS
from hinctl.tasks.regress import Regress

CHECKED_ROWS = 128
# In a probability; for numbers and embeddings, as a share of their spread.
TOLERANCE = 1e-3


def difference(student: StudentFile, predictor: Predictor) -> float:
    """The largest, on rows made from the student's own keys and scales."""
    card, name = student.card, predictor.signature.tower
    probes = Probes(student, predictor.signature, CHECKED_ROWS)
    graph = _graph_of(student.manifest, _compiled(probes, predictor))
    tower = student_from(student).by_type[student.manifest.targets.index(name)]
    rows = places_of(pa.chunked_array([probes.own_keys]), graph.keys[name])
    wanted = tower(Inputs(graph, name, tower.reads, tower.keys).batch(rows, tower.bias.device)).numpy(force=True)
    answers = predictor.run(probes.feed())
    if card.classes:
        return float(np.abs(answers["probabilities"] - TASKS[card.task].probabilities(wanted, card.calibration)).max())
    wanted = Regress().values(wanted, card.calibration)[:, 0] if card.task == "regress" else wanted
    return float(np.abs(answers.get("embedding", answers.get("prediction")) - wanted).max() / (wanted.std() or 1))


def _compiled(probes: Probes, predictor: Predictor) -> NewRows:
    with TemporaryDirectory() as scratch, open_workspace(Path(scratch, "rows")) as workspace:
        files = {name: Path(scratch, f"{index}.parquet") for index, name in enumerate(probes.tables)}
        for name, columns in probes.tables.items():
            pyarrow.parquet.write_table(pa.table({each: as_array(columns[each]) for each in columns}), files[name])
        new = predictor.reader(workspace, files, "cpu").nodes(probes.described)[0]
    for each in filter(lambda column: column.form == "vector", probes.columns):
        vectors = probes.tables[each.table][each.column]
        new.blocks[each.relation] = np.array([np.full(each.width, np.nan) if one is None else one for one in vectors])
    return new


def _graph_of(manifest: Manifest, new: NewRows) -> Graph:
    """Of these rows alone, and of whatever they name."""
    named = {
        each.name: [*new.keys.get(each.name, pa.chunked_array([], pa.string())).chunks] for each in manifest.node_types
    }
    relations = [
        each for each in manifest.relations if each.name in (new.blocks if each.kind == "dense" else new.edges)
    ]
    for relation in filter(lambda each: each.kind != "dense", relations):
        for end in ("source", "target"):
            named[getattr(relation, end)] += new.edges[relation.name][end].chunks
    keys = {name: pa.chunked_array([pa.chunked_array(chunks, pa.string()).unique()]) for name, chunks in named.items()}
    arcs = []
    for relation in relations:
        shape = len(keys[relation.source]), len(keys[relation.target])
        if relation.kind == "dense":
            block = standardised(manifest, relation.name, new.blocks[relation.name]).astype(np.float32)
            arcs += both_ways(relation, np.pad(block, ((0, shape[0] - len(block)), (0, 0))))
        else:
            edges = new.edges[relation.name]
            ends = [places_of(edges[end], keys[getattr(relation, end)]) for end in ("source", "target")]
            arcs += both_ways(relation, sparse.csr_array((edges["weight"].to_numpy(), ends), shape).astype(np.float32))
    unlabelled = Examples(np.zeros(0, np.int64), np.zeros((0, 0)))
    return Graph(manifest, keys, arcs, unlabelled, unlabelled)
