"""atomize beside a pandas script, on generated orders: python -m benchmarks.atomize [--rows 10000000]"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.common import machine, run_hinctl, run_measured

SCHEMA = """
tables:
  customer: {key: id, columns: {}}
  order:
    key: id
    columns:
      customer_id: {ref: customer}
      channel: {type: category, as: channel}
      tags: {type: set, sep: "|", as: tag}
      price: number
task:
  predict: order.status
"""
# Keys come in no order. An order has one to three of 5,000 tags, and each customer about ten orders.
GENERATE = """
import sys, duckdb
rows = int(sys.argv[1])
duckdb.sql(f'''COPY (SELECT i AS id FROM range({rows // 10}) r(i)) TO 'customer.csv';
COPY (SELECT i * 7919 % {rows} AS id, hash(i, 1) % {rows // 10} AS customer_id,
    'channel ' || hash(hash(i), 2) % 50 AS channel,
    array_to_string(['tag' || hash(hash(3 * i + j)) % 5000 FOR j IN range((1 + hash(hash(i)) % 3)::INT)], '|') AS tags,
    hash(hash(i), 3) % 100000 / 100 AS price,
    ['open', 'paid', 'returned'][(1 + hash(hash(hash(i))) % 3)::INT] AS status
FROM range({rows}) r(i)) TO 'order.csv' ''')
"""


def generate(folder, rows):
    # In a process of its own: a child's peak memory starts at its parent's.
    run_measured([sys.executable, "-c", GENERATE, rows], folder)
    (folder / "schema.yaml").write_text(SCHEMA)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    script = Path(__file__).with_name("pandas_graph.py").absolute()
    print(machine("duckdb", "pandas"))
    print("| Rows | Program | Seconds | Peak GB |\n|---|---|---|---|")
    for rows in (arguments.rows // 10, arguments.rows):
        with TemporaryDirectory() as name:
            folder, runs = Path(name), {"hinctl": [], "hinctl --memory-limit 1GB": [], "pandas": []}
            generate(folder, rows)
            for _ in range(arguments.repeats):
                runs["hinctl"].append(run_hinctl(folder, "atomize", "."))
                runs["hinctl --memory-limit 1GB"].append(run_hinctl(folder, "atomize", ".", "--memory-limit", "1GB"))
                runs["pandas"].append(run_measured([sys.executable, script, ".", "graph"], folder))
        ours, theirs = runs["hinctl"][0][0], json.loads(runs["pandas"][0][0])
        assert ours["fingerprint"] == runs["hinctl --memory-limit 1GB"][0][0]["fingerprint"]
        for node_type in ("customer", "channel", "tag"):
            assert ours["nodes"][node_type] == theirs[node_type]
            assert ours["edges"][f"order->{node_type}"] == theirs[f"order-{node_type}"]
        for program, results in runs.items():
            seconds, peak = median(result[1] for result in results), max(result[2] for result in results)
            print(f"| {rows:,} | {program} | {seconds:.1f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
