"""Five raw rows through an exported student, beside a DGL teacher: python -m benchmarks.latency TABLES [SCHEMA]"""

import argparse
import os
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
import torch

import hinctl
from benchmarks.common import machine, run_hinctl
from hinctl.graph.load import load_graph
from hinctl.graph.prepropagation import prepropagate

ROWS, WIDTH, LAYERS = 5, 128, 2


class DglTeacher(torch.nn.Module):
    """HG2M's RSAGE with every neighbour, as that paper times it. Its speed does not depend on its weights."""

    def __init__(self, graph):
        super().__init__()
        os.environ.setdefault("DGLBACKEND", "pytorch")
        import dgl
        from dgl.nn import HeteroGraphConv, SAGEConv

        arcs = [arc for arc in graph.arcs if arc.relation.structural]
        edges = {
            (arc.sender, str(index), arc.receiver): tuple(
                torch.tensor(each).long() for each in arc.weights.nonzero()[::-1]
            )
            for index, arc in enumerate(arcs)
        }
        self.graph = dgl.heterograph(edges, {arc.sender: graph.sizes[arc.sender] for arc in arcs}).formats("csc")
        (origin,), self.target = graph.dense_types, graph.target
        self.features = {name: torch.from_numpy(each) for name, each in prepropagate(graph, origin, mean=True).items()}
        self.sampler = dgl.dataloading.MultiLayerFullNeighborSampler(LAYERS)
        self.layers = torch.nn.ModuleList(
            HeteroGraphConv({name: SAGEConv(width, WIDTH, "gcn") for _, name, _ in edges}, "mean")
            for width in [graph.sizes[origin]] + [WIDTH] * (LAYERS - 1)
        )
        self.output = torch.nn.Linear(WIDTH, graph.train.classes.shape[1])

    @torch.no_grad()
    def forward(self, rows):
        nodes, _, blocks = self.sampler.sample_blocks(self.graph, {self.target: rows})
        states = {name: self.features[name][each] for name, each in nodes.items()}
        for layer, block in zip(self.layers, blocks, strict=True):
            states = {name: each.relu() for name, each in layer(block, states).items()}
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
    parser.add_argument(
        "tables", type=Path, help="the target's is Parquet, with one vector column and no related table"
    )
    parser.add_argument("schema", type=Path, nargs="?")
    parser.add_argument("--epochs", type=int, default=300, help="of training, which changes no latency")
    parser.add_argument("--million", action="store_true", help="also time predict on a million rows")
    arguments = parser.parse_args()
    tables, schema = arguments.tables.absolute(), arguments.schema and arguments.schema.absolute()
    print(machine("torch", "dgl", "onnxruntime"))
    with TemporaryDirectory() as folder, chdir(folder):
        hinctl.atomize(tables, schema=schema)
        hinctl.train(model="rsage", settings={"epochs": arguments.epochs})
        graph, students = load_graph(Path("atomic.hin")), {}
        for inputs in ("features", "keys"):
            hinctl.distill(inputs=inputs, settings={"epochs": 1, "made_up_rows": 0})
            students[inputs] = hinctl.load(hinctl.export("student.model", output=f"{inputs}.onnx")["output"])
        source = tables / graph.manifest.settings["tables"][graph.target].get("source", f"{graph.target}.parquet")
        table, draw = pq.read_table(source), np.random.default_rng(0)
        teacher = DglTeacher(graph).eval()
        slow = percentiles(
            teacher, torch.tensor(np.array([draw.choice(graph.target_count, ROWS, replace=False) for _ in range(220)]))
        )
        print("| Five rows | p50, µs | p99, µs | Ratio at p50 |\n|---|---|---|---|")
        print(f"| DGL teacher | {slow[0]:,.0f} | {slow[1]:,.0f} | |")
        for inputs, student in students.items():
            time_student(inputs, student, table.take(draw.integers(len(table), size=ROWS * 2000)), slow[0])
        if arguments.million:
            pq.write_table(
                table.take(draw.integers(len(table), size=1_000_000)), "million.parquet", row_group_size=32_768
            )
            time_predict(folder)


def time_student(inputs, student, table, teachers):
    rows = table.select([each["name"] for each in student.inputs]).to_pylist()
    rows = [{name: np.float32(each) if isinstance(each, list) else each for name, each in row.items()} for row in rows]
    batches = [rows[start : start + ROWS] for start in range(0, len(rows), ROWS)]

    def as_tensor(values):
        return (
            np.stack(values) if isinstance(values[0], np.ndarray) else np.array([each or "" for each in values], object)
        )

    # Each column's raw values as a tensor. Splitting, looking up and scaling are all in the file.
    feeds = [{name: as_tensor([row[name] for row in batch]) for name in batch[0]} for batch in batches]
    for way, call, given in (
        ("ONNX Runtime", lambda feed: student.session.run(["prediction", "probabilities"], feed), feeds),
        ("`predict` on dicts", student.predict, batches),
    ):
        middle, tail = percentiles(call, given)
        print(f"| `--inputs {inputs}`, {way} | {middle:.0f} | {tail:.0f} | {teachers / middle:,.0f} |", flush=True)


def time_predict(folder):
    for output in ("scores.parquet", "scores.csv"):
        result, seconds, _ = run_hinctl(folder, "predict", "keys.onnx", "million.parquet", "-o", output)
        print(f"hinctl predict to {output}: {result['rows'] / seconds:,.0f} rows a second")


if __name__ == "__main__":
    main()
