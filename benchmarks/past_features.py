"""Features of the past beside getML's and featuretools', on one thread, each into the same LightGBM.

python -m benchmarks.past_features DATA PEERS_PYTHON [churn] [spend] [late]
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, roc_auc_score
from threadpoolctl import threadpool_limits

import hinctl
from benchmarks.forecasts import prepared
from hinctl.compiler.labels import read_label
from hinctl.data.loading import load_tables
from hinctl.data.sql import open_workspace
from hinctl.schema.models import read_schema
from hinctl.temporal.build import TimedTask
from hinctl.temporal.examples import PART
from hinctl.temporal.table import feature_values

# featuretools takes each distinct cut-off in turn, so where there are many it is timed on this many.
SAMPLE = 30
Score = Callable[[np.ndarray, np.ndarray], float]
SHAPES = [{"num_leaves": leaves, "min_data_in_leaf": 40} for leaves in (4, 15, 63)]
# The peers get each table of events with its owner's key and its time, and with windows in days; 0 is all time.
RETAIL = {
    "invoices": {
        "sql": "SELECT customer_id::VARCHAR AS customer, issued AS time, kind FROM invoice WHERE customer_id NOTNULL",
        **{"key": "customer", "numbers": [], "categories": ["kind"], "windows": [0, 30, 90]},
    },
    "lines": {
        "sql": """SELECT customer_id::VARCHAR AS customer, issued AS time, product_id, quantity::DOUBLE AS quantity,
            price, quantity * price AS amount FROM line JOIN invoice USING (invoice_id) WHERE customer_id NOTNULL""",
        **{
            "key": "customer",
            "numbers": ["quantity", "price", "amount"],
            "categories": ["product_id"],
            "windows": [0, 30, 90],
        },
    },
}
DELAYS = """SELECT {0}, (time_hour + to_minutes(minute + 60) + INTERVAL 1 SECOND)::TIMESTAMP AS time,
    dep_delay::DOUBLE AS delay, (dep_delay > 15)::DOUBLE AS late FROM flights WHERE dep_delay NOTNULL AND {0} NOTNULL"""
WEATHER = ["temp", "humid", "wind_speed", "precip", "pressure", "visib"]
FLIGHTS = {
    f"by_{key}": {
        "sql": DELAYS.format(key),
        "key": key,
        "numbers": ["delay", "late"],
        "categories": [],
        "windows": days,
    }
    for key, days in (("tailnum", [0, 0.5]), ("origin", [0.125, 1]), ("carrier", [0.125, 1]), ("dest", [0.5, 7]))
} | {
    "sky": {
        "sql": f"SELECT origin, time_hour::TIMESTAMP + INTERVAL 1 SECOND AS time, {', '.join(WEATHER)} FROM weather",
        **{"key": "origin", "numbers": WEATHER, "categories": [], "windows": [0.125]},
    }
}


def by_hinctl(tables: Path, scratch: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, dict[str, float]]:
    """The labelled examples, their own numbers, and their features. The seconds start from staged tables."""
    schema = read_schema(tables / "schema.yaml")
    with open_workspace(scratch / "work", threads=1) as workspace:
        task = TimedTask(schema, load_tables(workspace, tables, schema))
        label = read_label(task.plan_without_past)
        columns = task.examples.columns
        places = np.flatnonzero(columns[PART].is_valid().to_numpy(False))
        moments = task.examples.rows_at.take(places)
        started = time.perf_counter()
        features = [feature for feature in task.chosen_features(label) if feature.aggregate != "latest"]
        chosen = time.perf_counter()
        # Nothing that choosing has read is kept.
        fresh = TimedTask(schema, task.tables)
        again = time.perf_counter()
        values = dict(feature_values(features, fresh.timeline, fresh.forecast, moments))
        seconds = {"choosing": chosen - started, "making": time.perf_counter() - again}
        labels = columns[task.examples.label].take(places).to_pandas()
        examples = pd.DataFrame({"cutoff": moments.cutoffs.astype("M8[us]"), "part": columns[PART].take(places)})
        examples["label"] = (labels.astype(str).str.lower() == "true") * 1.0 if label.has_classes else labels
        own = pd.DataFrame(index=examples.index)
        if task.forecast:
            examples["customer"] = task.timeline.keys("customer").take(moments.rows).to_pandas()
        else:
            for key in ("tailnum", "origin", "carrier", "dest"):
                examples[key] = task.timeline.select("flights", task.tables["flights"][key].sql).take(moments.rows)
            for name in ("sched_dep_time", "distance"):
                own[name] = task.timeline.numbers("flights", name)[moments.rows]
    return examples, own, pd.DataFrame(dict(enumerate(values.values()))), seconds


def predictions(features: pd.DataFrame, examples: pd.DataFrame, is_number: bool) -> np.ndarray:
    """Of the shape of tree that does best on validation."""
    matrix = features.to_numpy(np.float32)
    train, valid = (
        lightgbm.Dataset(matrix[examples.part == part], examples.label[examples.part == part], free_raw_data=False)
        for part in ("train", "valid")
    )
    settings = {"objective": "l1" if is_number else "binary", "metric": "l1" if is_number else "auc"}
    settings |= {"learning_rate": 0.05, "feature_fraction": 0.3, "verbosity": -1, "num_threads": 1}
    stop = [lightgbm.early_stopping(50, verbose=False)]
    models = [lightgbm.train(settings | shape, train, 2000, [valid], callbacks=stop) for shape in SHAPES]
    best = (min if is_number else max)(models, key=lambda model: model.best_score["valid_0"][settings["metric"]])
    return best.predict(matrix)


def by_peer(peer: str, python: str, examples: pd.DataFrame, folder: Path) -> tuple[pd.DataFrame, float]:
    examples.to_parquet(folder / "examples.parquet")
    subprocess.run(
        [python, Path(__file__).with_name("past_peers.py"), peer, folder], check=True, stdout=subprocess.DEVNULL
    )
    return pd.read_parquet(folder / f"{peer}.parquet"), float((folder / f"{peer}.seconds").read_text())


def lead_of_student(student: Path, tables: Path, examples: pd.DataFrame, theirs: np.ndarray, score: Score) -> str:
    """On a forecast's one test cut-off, with a paired 95% interval."""
    test = examples[examples.part == "test"]
    output = tables.with_name("predictions.parquet")
    hinctl.predict(student, tables, at=test.cutoff.iloc[0], output=output)
    answers = pd.read_parquet(output)
    ours = answers.set_index(answers.customer_id.astype(str)).iloc[:, -1][test.customer].to_numpy()
    labels, theirs = test.label.to_numpy(), theirs[test.index]
    draws = np.random.default_rng(0).integers(len(test), size=(1000, len(test)))
    low, high = np.quantile(
        [score(labels[rows], ours[rows]) - score(labels[rows], theirs[rows]) for rows in draws], [0.025, 0.975]
    )
    return f"{score(labels, ours) - score(labels, theirs):+.1f} ({low:+.1f} to {high:+.1f})"


def compare(options: argparse.Namespace, name: str, folder: Path) -> None:
    tables = prepared(options.data, name, folder)
    events = FLIGHTS if name == "late" else RETAIL
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for file in tables.glob("*.parquet"):
            connection.read_parquet(str(file)).create_view(file.stem)
        for table, spec in events.items():
            connection.sql(spec["sql"]).write_parquet(str(folder / f"{table}.parquet"))
    (folder / "events.json").write_text(json.dumps(events))
    examples, own, features, seconds = by_hinctl(tables, folder)
    is_number = name == "spend"
    score = mean_absolute_error if is_number else lambda *pair: 100 * roc_auc_score(*pair)

    def show(maker: str, values: pd.DataFrame, time_taken: str) -> np.ndarray:
        predicted = predictions(pd.concat([own, values], axis=1), examples, is_number)
        parts = (examples.part == part for part in ("valid", "test"))
        scores = " | ".join(f"{score(examples.label[rows], predicted[rows]):.1f}" for rows in parts)
        print(f"| {name} | {maker} | {values.shape[1]} | {time_taken} | {scores} |", flush=True)
        return predicted

    show("hinctl", features, "{making:.2f}, after {choosing:.1f} to choose them".format(**seconds))
    # The peers choose by a label of two classes.
    asked = examples.assign(label=(examples.label > 0) * 1.0).fillna({"tailnum": "none"})
    values, taken = by_peer("getml", options.python, asked, folder)
    theirs = show("getML", values, f"{taken:.1f}")
    if (count := examples.cutoff.nunique()) < SAMPLE:
        values, taken = by_peer("featuretools", options.python, asked, folder)
        show("featuretools", values, f"{taken:.1f}")
    else:
        times = asked.cutoff.drop_duplicates().sample(SAMPLE, random_state=0)
        values, taken = by_peer("featuretools", options.python, asked[asked.cutoff.isin(times)], folder)
        print(f"| {name} | featuretools | {values.shape[1]} | {taken:.0f} for {SAMPLE} of {count:,} cut-offs | | |")
    if options.students and name != "late":
        lead = lead_of_student(options.students / name / "student.model", tables, examples, theirs, score)
        print(f"| {name} | The student less getML | | | | {lead} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("python", help="that of the peers' environment")
    parser.add_argument("tasks", nargs="*", default=["churn", "spend", "late"])
    parser.add_argument("--students", type=Path, help="the folder that benchmarks.forecasts --keep wrote")
    options = parser.parse_args()
    print("| Task | Features by | Features | Seconds | Validation | Test |\n|---|---|---|---|---|---|")
    for name in options.tasks:
        with TemporaryDirectory() as scratch, threadpool_limits(1):
            compare(options, name, Path(scratch))


if __name__ == "__main__":
    main()
