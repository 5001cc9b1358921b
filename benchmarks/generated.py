"""Tables shaped like a citation benchmark, with a planted signal: python -m benchmarks.generated FOLDER [mag|igb]"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TYPES = ("paper", "author", "field", "institution")
RELATIONS = {
    "writes": ("author", "paper"),
    "topic": ("paper", "field"),
    "cites": ("paper", "paper"),
    "works_at": ("author", "institution"),
}
# Nodes, edges, features and classes. IGB-3M has these totals, and 1,024 features, which do not fit in 24 GB.
SHAPES = {
    "mag": ((736_389, 1_134_649, 59_965, 8_740), (7_145_660, 7_505_078, 5_416_271, 1_043_998), 128, 349),
    "igb": ((1_000_000, 1_926_000, 190_500, 14_766), (4_600_000, 7_300_000, 12_800_000, 1_634_780), 256, 19),
}
# The share of edges that stay within a class, and how far apart the classes' features lie, in units of their noise.
LOYALTY, SEPARATION = 0.3, 0.15


def write_tables(folder, shape="mag", scale=1.0):
    """A node's class is its number modulo the number of classes. Nodes with low numbers get more edges."""
    folder, draw = Path(folder), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    nodes, edges, features, class_count = SHAPES[shape]
    sizes = {name: max(class_count, int(count * scale)) for name, count in zip(TYPES, nodes, strict=True)}
    papers = np.arange(sizes["paper"])
    vectors = draw.standard_normal((len(papers), features), np.float32)
    vectors += SEPARATION * draw.standard_normal((class_count, features), np.float32)[papers % class_count]
    columns = {"features": pa.FixedSizeListArray.from_arrays(vectors.ravel(), features), "venue": papers % class_count}
    pq.write_table(pa.table({"id": papers, **columns}), folder / "paper.parquet")
    lines = ["tables:", "  paper: {key: id, columns: {features: vector}}"]
    for name in list(sizes)[1:]:
        pq.write_table(pa.table({"id": np.arange(sizes[name])}), folder / f"{name}.parquet")
        lines.append(f"  {name}: {{key: id, columns: {{}}}}")
    for (name, (source, target)), count in zip(RELATIONS.items(), edges, strict=True):
        sources = draw.integers(sizes[source], size=int(count * scale))
        rounds = (draw.random(len(sources)) ** 2 * (sizes[target] // class_count)).astype(np.int64)
        classes = np.where(
            draw.random(len(sources)) < LOYALTY, sources % class_count, draw.integers(class_count, size=len(sources))
        )
        pairs = np.unique(sources * sizes[target] + rounds * class_count + classes)
        pq.write_table(pa.table({"a": pairs // sizes[target], "b": pairs % sizes[target]}), folder / f"{name}.parquet")
        lines.append(f"  {name}: {{edge: [a, b], columns: {{a: {{ref: {source}}}, b: {{ref: {target}}}}}}}")
    lines.append("task: {predict: paper.venue, kind: classify, split: {random: [0.85, 0.09, 0.06], unseen: 0}}")
    (folder / "schema.yaml").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_tables(*sys.argv[1:3])
