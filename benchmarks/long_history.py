"""What one more example costs as each entity's history grows.

python -m benchmarks.long_history
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from hinctl.data.loading import load_tables
from hinctl.data.sql import open_workspace
from hinctl.schema.models import Schema
from hinctl.temporal.candidates import candidates
from hinctl.temporal.clock import DAY, SECOND
from hinctl.temporal.compute import RowsAt, compute
from hinctl.temporal.timeline import Timeline
from hinctl.temporal.visibility import Visibility

USERS, DAYS, EXAMPLES = 100, 1000, 200_000
SCHEMA = {
    "tables": {
        "user": {"key": "id", "columns": {}},
        "event": {"time": "at", "columns": {"user": {"ref": "user"}, "amount": "number"}},
    },
    "task": {"forecast": "user", "over": "event", "horizon": "30d"},
}


def measure(length: int, folder: Path) -> str:
    draw = np.random.default_rng(0)
    count = USERS * length
    times = (draw.integers(DAYS * DAY // SECOND, size=count) * SECOND).astype("M8[us]")
    events = {"user": draw.integers(USERS, size=count), "at": times, "amount": draw.random(count)}
    pyarrow.parquet.write_table(pa.table(events), folder / "event.parquet")
    pyarrow.parquet.write_table(pa.table({"id": range(USERS)}), folder / "user.parquet")
    schema = Schema.model_validate(SCHEMA)
    cutoffs = np.sort(draw.integers(DAYS, size=EXAMPLES)) * DAY
    examples = RowsAt(draw.integers(USERS, size=EXAMPLES), cutoffs)
    with open_workspace(folder / "work", threads=1) as workspace:
        timeline = Timeline(Visibility(schema, []), load_tables(workspace, folder, schema), {})
        features = candidates(timeline, examples).features
        seconds = []
        one = examples.take(np.arange(1))
        for asked in (one, one, examples):
            started = time.perf_counter()
            for _ in compute(features, timeline, asked):
                pass
            seconds.append(time.perf_counter() - started)
    # The first pass only warms up.
    _, of_one, of_all = seconds
    return f"| {length:,} | {len(features)} | {of_one:.2f} | {1e6 * (of_all - of_one) / EXAMPLES:.1f} |"


def main() -> None:
    print("| Rows for an entity | Features | Seconds, once | µs for an example |\n|---|---|---|---|")
    for length in (100, 1000, 10_000):
        with TemporaryDirectory() as scratch:
            print(measure(length, Path(scratch)))


if __name__ == "__main__":
    main()
