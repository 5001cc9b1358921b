"""Small databases and graphs for tests."""

import os
from concurrent.futures import Future
from pathlib import Path
from textwrap import dedent

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

import hinctl
from hinctl.data.database import Database
from hinctl.data.examples import Examples
from hinctl.data.manifest import Manifest, NodeType, Relation, Target
from hinctl.data.store import read_manifest
from hinctl.graph.hin import Graph
from hinctl.search.trial import run_trial
from hinctl.tasks import TASKS, load_task

ROOT = Path(__file__).parent.parent
SHOP = ROOT / "examples" / "shop"
DATA = Path(os.environ.get("HINCTL_DATA", ROOT.parent / "shared" / "data"))
TASK = "task: {predict: t.y, split: {column: part, unseen: 0}}"
QUICK = {"epochs": 3, "width": 8}
BRIEF = {"epochs": 2, "width": 8, "made_up_rows": 200}


class InlineWorkers:
    """Runs each trial at once, in this process. `run` stands in for the training."""

    count, run = 1, staticmethod(run_trial)

    def __init__(self, task, device):
        self.task = task

    def submit(self, trial):
        future = Future()
        try:
            future.set_result(self.run(self.task, trial, "cpu"))
        except OSError as error:
            future.set_exception(error)
        return future

    def close(self):
        pass


def with_task(**columns):
    """A CSV for table `t`: keys 1, 2, ..., the given columns, a label `y` and a split `part`."""
    count = len(next(iter(columns.values())))
    table = {
        "id": range(1, count + 1),
        **columns,
        "y": ["ab"[row % 2] for row in range(count)],
        "part": ["valid" if row == 1 else "train" for row in range(count)],
    }
    rows = [table, *zip(*table.values(), strict=True)]
    return "".join(",".join('"' + str(cell).replace('"', '""') + '"' for cell in row) + "\n" for row in rows)


def one_column(reading):
    return f"tables: {{t: {{key: id, columns: {{x: {reading}}}}}}}\n{TASK}"


def write_tables(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in tables.items():
        if isinstance(content, pa.Table):
            pq.write_table(content, folder / f"{name}.parquet")
        else:
            raw = content if isinstance(content, bytes) else content.encode()
            (folder / (name if "." in name else f"{name}.csv")).write_bytes(raw)


class Compiled:
    def __init__(self, folder, schema, tables, **options):
        write_tables(folder, {**tables, "schema.yaml": dedent(schema)})
        self.path = folder / "atomic.hin"
        self.result = hinctl.atomize(folder, output=self.path, **options)
        self.manifest = read_manifest(self.path)
        self.fingerprint = self.result["fingerprint"]

    def query(self, sql, *parameters):
        with duckdb.connect(self.path, read_only=True) as database:
            return database.execute(sql, parameters).fetchall()

    def keys(self, node_type):
        return sorted(key for (key,) in self.query("SELECT key FROM nodes WHERE type = ?", node_type))

    def weights(self, relation):
        """Each edge's weight, by the keys of its ends, read through the documented views."""
        rows = self.query(
            """SELECT s.key, t.key, weight FROM edges
            JOIN nodes s ON s.type = source_type AND s.id = source
            JOIN nodes t ON t.type = target_type AND t.id = target
            WHERE relation = ?""",
            relation,
        )
        weights = {(source, target): weight for source, target, weight in rows}
        assert len(weights) == len(rows), "an edge is stored twice"
        return weights

    def edges(self, relation):
        return set(self.weights(relation))

    def parts(self):
        table = self.manifest.target.table
        return dict(self.query("SELECT key, part FROM split JOIN nodes USING (id) WHERE type = ?", table))

    def task(self):
        return load_task(self.path)

    def graph(self):
        return self.task().graph


def graph_of(sizes, relations, dense=(), classes=2):
    """A graph in memory. The first type is the target; `relations` maps a name to (source, target, matrix)."""
    types = [
        NodeType(name=name, kind="dense" if name in dense else "rows", role="entity", count=count)
        for name, count in sizes.items()
    ]
    described, cells = [], {}
    for name, (source, target, matrix) in relations.items():
        matrix, kind = np.asarray(matrix, np.float32), "dense" if target in dense else "pair"
        relation = Relation(name=name, source=source, target=target, kind=kind, count=matrix.size, weighted=True)
        convert = np.asarray if target in dense else sparse.csr_array
        described.append(relation)
        cells[name] = convert(matrix)
    task = Target(
        table=types[0].name, column="y", kind="classify", classes=list("abcdef"[:classes]), split={"unseen": 0}
    )
    manifest = Manifest(fingerprint="", node_types=types, relations=described, encoders=[], target=task, settings={})
    keys = {name: pa.chunked_array([[str(key) for key in range(count)]], pa.string()) for name, count in sizes.items()}
    return Graph.of(Database(manifest, keys, cells))


def task_on(graph):
    """The classes take turns, and every third row is for validation."""
    rows, classes = np.arange(graph.target_count), len(graph.manifest.target.classes)
    examples = Examples(rows, np.eye(classes, dtype=bool)[rows % classes])
    return TASKS["classify"](graph, examples.take(rows % 3 > 0), examples.take(rows % 3 == 0))


def random_graph(seed):
    """Signed weights, isolated nodes, an empty relation, two parallel ones, a self-relation and a dense block."""
    draw = np.random.default_rng(seed)
    sizes = {"t": int(draw.integers(4, 9)), "a": int(draw.integers(1, 6)), "b": int(draw.integers(1, 6)), "d": 3}

    def edges(source, target, density):
        shape = sizes[source], sizes[target]
        return source, target, draw.normal(size=shape) * (draw.random(shape) < density)

    relations = {
        "ta": edges("t", "a", 0.3),
        "at": edges("a", "t", 0.2),
        "ab": edges("a", "b", 0.5),
        "tt": edges("t", "t", 0.15),
        "none": edges("b", "b", 0),
        "td": edges("t", "d", 1),
    }
    return graph_of(sizes, relations, dense={"d"}, classes=3)


def logits_of(model, graph):
    return model.predict(graph, np.arange(graph.target_count))


def as_dense(matrix):
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
