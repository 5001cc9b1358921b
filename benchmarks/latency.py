"""Five raw rows through an exported student, beside a DGL teacher: python -m benchmarks.latency TABLES [SCHEMA]"""

import argparse
import os
import time
from collections import defaultdict
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
import torch

import hinctl
from benchmarks.common import machine, run_hinctl
from hinctl.artifacts.card import FORMAT_VERSION, Card, save_model
from hinctl.columns.plain import NotPlain
from hinctl.distillation.student import Student, StudentSettings, with_defaults
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import vanilla
from hinctl.tasks import load_task
from hinctl.tasks.task import Calibration

ROWS, CALLS, WIDTH, LAYERS = 5, 2000, 128, 2


class DglTeacher(torch.nn.Module):
    """HG2M's RSAGE with every neighbour, as that paper times it. Its speed does not depend on its weights."""

    def __init__(self, task):
        super().__init__()
        graph = task.graph
        os.environ.setdefault("DGLBACKEND", "pytorch")
        import dgl
        from dgl.nn import HeteroGraphConv, SAGEConv

        arcs = [arc for arc in graph.arcs if arc.relation.structural]
        edges = {
            (arc.sender, str(index), arc.receiver): tuple(
                torch.tensor(ends).long() for ends in arc.weights.nonzero()[::-1]
            )
            for index, arc in enumerate(arcs)
        }
        self.graph = dgl.heterograph(edges, {arc.sender: graph.sizes[arc.sender] for arc in arcs}).formats("csc")
        (origin,), self.target = graph.dense_types, graph.target
        self.features = {
            name: torch.from_numpy(block) for name, block in prepropagate(graph, origin, mean=True).items()
        }
        self.sampler = dgl.dataloading.MultiLayerFullNeighborSampler(LAYERS)
        self.layers = torch.nn.ModuleList(
            HeteroGraphConv({name: SAGEConv(width, WIDTH, "gcn") for _, name, _ in edges}, "mean")
            for width in [graph.sizes[origin]] + [WIDTH] * (LAYERS - 1)
        )
        self.output = torch.nn.Linear(WIDTH, task.outputs)

    @torch.no_grad()
    def forward(self, rows):
        nodes, _, blocks = self.sampler.sample_blocks(self.graph, {self.target: rows})
        states = {name: self.features[name][ids] for name, ids in nodes.items()}
        for layer, block in zip(self.layers, blocks, strict=True):
            states = {name: state.relu() for name, state in layer(block, states).items()}
        return self.output(states[self.target]).softmax(dim=1)


def percentiles(call, batches):
    """In microseconds, after a tenth of the calls to warm up."""
    times = []
    for batch in batches:
        started = time.perf_counter()
        call(batch)
        times.append(time.perf_counter() - started)
    return 1e6 * np.percentile(times[len(times) // 10 :], [50, 99])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="Parquet files. The target has one vector column")
    parser.add_argument("schema", type=Path, nargs="?")
    parser.add_argument("--million", action="store_true", help="also time predict on a million rows")
    arguments = parser.parse_args()
    tables, schema = arguments.tables.absolute(), arguments.schema and arguments.schema.absolute()
    print(machine("torch", "dgl", "onnxruntime"))
    with TemporaryDirectory() as folder, chdir(folder):
        hinctl.atomize(tables, schema=schema)
        task = load_task(Path("atomic.hin"))
        graph, draw = task.graph, np.random.default_rng(0)
        described = graph.manifest.settings["tables"]
        sources = {name: tables / entry.get("source", f"{name}.parquet") for name, entry in described.items()}
        rows = torch.tensor(np.array([draw.choice(graph.target_count, ROWS, replace=False) for _ in range(220)]))
        slow = percentiles(DglTeacher(task).eval(), rows)
        print("| Five rows | p50, µs | p99, µs | Ratio at p50 |\n|---|---|---|---|")
        print(f"| DGL teacher | {slow[0]:,.0f} | {slow[1]:,.0f} | |", flush=True)
        table = pq.read_table(sources[graph.target])
        chosen = table.take(np.concatenate([draw.choice(len(table), ROWS, replace=False) for _ in range(CALLS)]))
        for inputs in ("features", "keys"):
            student = untrained(task, inputs)
            time_student(inputs, student, batches_of(student, chosen, sources), slow[0])
        if arguments.million:
            million = table.take(draw.integers(len(table), size=1_000_000))
            pq.write_table(million, "million.parquet", row_group_size=32_768)
            time_predict(folder)


def untrained(task, inputs):
    """A student of the default size, exported. Like the teacher's, its speed does not depend on its weights."""
    manifest = task.graph.manifest
    settings = StudentSettings(inputs=inputs, **with_defaults(task.KIND, inputs, {}))
    torch.manual_seed(0)
    student = Student(task, vanilla(manifest), settings)
    about = {"format_version": FORMAT_VERSION, "task": "classify", "classes": manifest.target.classes}
    origin = {"seed": 0, "graph": manifest.fingerprint, "selection": student.selection, "manifest": manifest}
    blank = {"calibration": Calibration(scale=[1]), "metrics": {}, "epochs": 0}
    card = Card(role="student", model="mlp", settings=settings.model_dump(), **about, **origin, **blank)
    save_model(Path("student.model"), student.save(), card)
    return hinctl.load(hinctl.export("student.model", output=f"{inputs}.onnx")["output"])


def batches_of(student, table, sources):
    """For each call, its rows as dicts, and the rows of other tables that name them."""
    key = student.signature.tables[student.signature.tower].key[0]
    rows = table.select(list(dict.fromkeys(student.signature.tables[student.signature.tower].columns_read))).to_pylist()
    rows = [{name: np.float32(cell) if isinstance(cell, list) else cell for name, cell in row.items()} for row in rows]
    naming = defaultdict(lambda: defaultdict(list))
    for owner in filter(lambda column: column.form == "parent", student.signature.inputs):
        for row in pq.read_table(
            sources[owner.table], filters=[(owner.column, "in", table[key].to_pylist())]
        ).to_pylist():
            naming[owner.table][row[owner.column]].append(row)
    return [
        (batch, {name: [child for row in batch for child in by_key[row[key]]] for name, by_key in naming.items()})
        for batch in (rows[start : start + ROWS] for start in range(0, len(rows), ROWS))
    ]


def time_student(inputs, student, batches, teachers):
    def as_columns(rows):
        return defaultdict(list, {name: [row[name] for row in rows] for name in (rows[0] if rows else ())})

    # Each column's raw values as a tensor. Splitting, looking up and scaling are all in the file.
    feeds = []
    for rows, related in batches:
        with suppress(NotPlain):
            given = {student.signature.tower: rows, **related}
            feeds.append(student.plain.feed({name: as_columns(part) for name, part in given.items()}))
    for way, call, given in (
        ("ONNX Runtime", lambda feed: student.session.run(["prediction", "probabilities"], feed), feeds),
        ("`predict` on dicts", lambda batch: student.predict(*batch), batches),
    ):
        middle, tail = percentiles(call, given)
        print(f"| `--inputs {inputs}`, {way} | {middle:.0f} | {tail:,.0f} | {teachers / middle:,.0f} |", flush=True)


def time_predict(folder):
    for output in ("scores.parquet", "scores.csv"):
        result, seconds, _ = run_hinctl(folder, "predict", "keys.onnx", "million.parquet", "-o", output)
        print(f"hinctl predict to {output}: {result['rows'] / seconds:,.0f} rows a second")


if __name__ == "__main__":
    main()
