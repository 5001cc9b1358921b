"""The graph of benchmarks/atomize.py, built with pandas: python pandas_graph.py TABLES OUTPUT

It does what hinctl does with those tables: keys as text and checked, a split by hash with unseen rows, vocabularies and
scales from seen rows, quantile atoms, and every table written out. It does not clean cells or look for leaks.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

tables, output = Path(sys.argv[1]), Path(sys.argv[2])
output.mkdir(exist_ok=True)
counts = {}


def write(name, **columns):
    frame = pd.DataFrame(columns, copy=False)
    frame.to_parquet(output / f"{name}.parquet", index=False)
    counts[name] = len(frame)


def write_values(name, rows, values):
    codes, keys = pd.factorize(values)
    is_seen = np.zeros(len(keys) + 1, bool)
    is_seen[codes[~unseen[rows]]] = True
    is_seen[-1] = False
    kept = is_seen[codes]
    edges = pd.DataFrame({"source": rows[kept], "target": (np.cumsum(is_seen, dtype=np.int32) - 1)[codes[kept]]})
    edges = edges.drop_duplicates() if len(rows) > len(orders) else edges
    write(name, key=keys[is_seen[:-1]])
    write(f"order-{name}", source=edges["source"], target=edges["target"])


customers = pd.read_csv(tables / "customer.csv", dtype=str)
orders = pd.read_csv(
    tables / "order.csv",
    dtype={"id": str, "customer_id": str, "tags": str, "channel": "category", "status": "category"},
)
assert customers["id"].is_unique and orders["id"].is_unique
rows = np.arange(len(orders), dtype=np.int32)

digest = pd.util.hash_pandas_object(orders["id"], index=False, categorize=False).to_numpy()
part = np.searchsorted([0.6 * 2**32, 0.8 * 2**32], digest >> 32).astype(np.int8)
unseen = (part == 2) & (digest & 0xFFFFFFFF < 0.2 * 2**32)
write("customer", key=customers["id"])
write("order", key=orders.pop("id"), part=part, unseen=unseen, label=orders.pop("status"))

parents = pd.Index(customers["id"]).get_indexer(orders.pop("customer_id"))
assert (parents >= 0).all()
write("order-customer", source=rows, target=parents.astype(np.int32))
write_values("channel", rows, orders.pop("channel"))
tags = orders.pop("tags").astype(pd.ArrowDtype(pa.string())).str.split("|").explode()
write_values("tag", tags.index.to_numpy(np.int32), tags)

price = orders.pop("price")
sample = price[~unseen].iloc[:: max(1, len(price) // 200_000)]
cuts = np.unique(sample.quantile(np.arange(1, 10) / 10, interpolation="lower"))
write("order-numbers", value=(price - sample.mean()) / sample.std())
write("order-quantiles", source=rows, target=np.searchsorted(cuts, price).astype(np.int32))
print(json.dumps(counts))
