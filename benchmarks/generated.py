"""Tables shaped like ogbn-mag, with a planted signal: python -m benchmarks.generated FOLDER [SCALE]"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

NODES = {"paper": 736_389, "author": 1_134_649, "field": 59_965, "institution": 8_740}
EDGES = {
    "writes": ("author", "paper", 7_145_660),
    "topic": ("paper", "field", 7_505_078),
    "cites": ("paper", "paper", 5_416_271),
    "works_at": ("author", "institution", 1_043_998),
}
FEATURES, CLASSES = 128, 349
# The share of edges that stay within a class, and how far apart the classes' features lie, in units of their noise.
LOYALTY, SEPARATION = 0.3, 0.15


def write_tables(folder, scale=1.0):
    """A node's class is its number modulo the number of classes. Nodes with low numbers get more edges."""
    folder, draw = Path(folder), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    sizes = {name: max(CLASSES, int(count * scale)) for name, count in NODES.items()}
    papers = np.arange(sizes["paper"])
    vectors = draw.standard_normal((len(papers), FEATURES), np.float32)
    vectors += SEPARATION * draw.standard_normal((CLASSES, FEATURES), np.float32)[papers % CLASSES]
    columns = {"features": pa.FixedSizeListArray.from_arrays(vectors.ravel(), FEATURES), "venue": papers % CLASSES}
    pq.write_table(pa.table({"id": papers, **columns}), folder / "paper.parquet")
    lines = ["tables:", "  paper: {key: id, columns: {features: vector}}"]
    for name in list(sizes)[1:]:
        pq.write_table(pa.table({"id": np.arange(sizes[name])}), folder / f"{name}.parquet")
        lines.append(f"  {name}: {{key: id, columns: {{}}}}")
    for name, (source, target, count) in EDGES.items():
        sources = draw.integers(sizes[source], size=int(count * scale))
        rounds = (draw.random(len(sources)) ** 2 * (sizes[target] // CLASSES)).astype(np.int64)
        classes = np.where(
            draw.random(len(sources)) < LOYALTY, sources % CLASSES, draw.integers(CLASSES, size=len(sources))
        )
        pairs = np.unique(sources * sizes[target] + rounds * CLASSES + classes)
        pq.write_table(pa.table({"a": pairs // sizes[target], "b": pairs % sizes[target]}), folder / f"{name}.parquet")
        lines.append(f"  {name}: {{edge: [a, b], columns: {{a: {{ref: {source}}}, b: {{ref: {target}}}}}}}")
    lines.append("task: {predict: paper.venue, kind: classify, split: {random: [0.85, 0.09, 0.06], unseen: 0}}")
    (folder / "schema.yaml").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_tables(sys.argv[1], *map(float, sys.argv[2:]))
