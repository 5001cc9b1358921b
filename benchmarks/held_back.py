"""The printed score beside the one on entities held back: python -m benchmarks.held_back TABLES TARGET [--draws N]

Each draw moves a quarter of the entities to another folder, with the rows that only they have. The default student is
made from the rest, exported, and given that folder. pandas divides the tables, and scikit-learn scores the answers.
"""

import argparse
import shutil
from contextlib import chdir
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

import hinctl
from benchmarks.common import machine
from hinctl.data.kinship import ancestors, descendants
from hinctl.schema.models import read_schema

HELD_SHARE = 0.25


def read(path):
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, dtype=str, keep_default_na=False)


def write(table, path):
    path.parent.mkdir(exist_ok=True)
    table.to_parquet(path, index=False) if path.suffix == ".parquet" else table.to_csv(path, index=False)


def held_back(schema, tables, seed):
    """For each table, which of its rows belong to the entities that are drawn."""
    target = schema.target[0]
    entity = schema.task.split.group or schema.tables[target].key or list(tables[target])
    numbers = tables[target].groupby(entity, dropna=False).ngroup().to_numpy()
    held = {name: np.zeros(len(table), bool) for name, table in tables.items()}
    held[target] = np.random.default_rng(seed).random(numbers.max() + 1)[numbers] < HELD_SHARE
    references = [
        (name, tables[name][column], reading.ref, tables[reading.ref][schema.tables[reading.ref].key[0]])
        for name, table in schema.tables.items()
        for column, reading in table.readings
        if reading.ref and not reading.further
    ]
    above = ancestors(target, schema.joins)
    for _ in tables:
        for child, values, parent, keys in references:
            if child in above and parent not in descendants(target, schema.joins):
                held[parent] |= (keys.isin(values[held[child]]) & ~keys.isin(values[~held[child]])).to_numpy()
            if child not in above:
                held[child] |= values.isin(keys[held[parent]]).to_numpy()
    return held


def outside_scores(labels, answers, positive):
    predicted = answers["prediction"]
    if not any(name.startswith("p_") for name in answers):
        labels, predicted = labels.astype(float), predicted.astype(float)
        return {"rmse": metrics.root_mean_squared_error(labels, predicted), "mae": (labels - predicted).abs().mean()}
    labels = labels.astype(str).str.casefold()
    scores = {"accuracy": metrics.accuracy_score(labels, predicted.str.casefold())}
    if positive:
        pairs = labels == positive.casefold(), answers[f"p_{positive}"].astype(float)
        scores |= {
            "roc_auc": metrics.roc_auc_score(*pairs),
            "average_precision": metrics.average_precision_score(*pairs),
        }
    return scores


def one_draw(source, target, schema, seed):
    """The headline's metric, and each metric's printed and outside value."""
    files = {name: Path(table.source or next(source.glob(f"{name}.*")).name) for name, table in schema.tables.items()}
    tables = {name: read(source / file) for name, file in files.items()}
    held = held_back(schema, tables, seed)
    name, label = schema.target
    for table, file in files.items():
        write(tables[table][~held[table]], "old" / file)
        write(tables[table][held[table]].drop(columns=label) if table == name else tables[table], "new" / file)
    if (source / "schema.yaml").exists():
        shutil.copy(source / "schema.yaml", "old")
    hinctl.atomize("old", target=target, seed=seed)
    headline = hinctl.distill(seed=seed)["headline"]
    printed = hinctl.evaluate("student.model")["metrics"]["test_unseen"]
    hinctl.export("student.model")
    hinctl.predict("student.onnx", "new")
    card = hinctl.inspect("student.onnx")
    positive = card["classes"][card["calibration"]["positive"]] if len(card["classes"]) == 2 else None
    labels = tables[name][held[name]][label].reset_index(drop=True)
    answers = read(Path("predictions.csv"))
    is_labelled = labels.notna() & (labels != "")
    outside = outside_scores(labels[is_labelled], answers[is_labelled], positive)
    return headline["metric"], {metric: (printed[metric], outside[metric]) for metric in outside if metric in printed}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("target")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    source = arguments.tables.resolve()
    print(machine("torch", "onnxruntime"))
    with TemporaryDirectory() as folder:
        described = source / "schema.yaml"
        if not described.exists():
            described = Path(hinctl.init(source, target=arguments.target, output=Path(folder, "schema.yaml"))["output"])
        schema = read_schema(described)
    draws = []
    for seed in range(arguments.draws):
        with TemporaryDirectory() as folder, chdir(folder):
            headline, scores = one_draw(source, arguments.target, schema, seed)
        print(f"draw {seed}, {headline}: {scores.get(headline)}", flush=True)
        draws.append(scores)
    print("| Metric | Draws | Printed | Held back | Difference, with its 95% interval |\n" + "|---" * 5 + "|")
    for metric in dict.fromkeys(metric for scores in draws for metric in scores):
        printed, outside = np.array([scores[metric] for scores in draws if metric in scores]).T
        margin = stats.t.ppf(0.975, len(printed) - 1) * stats.sem(printed - outside)
        means = f"{fmean(printed):.3f} | {fmean(outside):.3f} | {fmean(printed - outside):+.3f} ± {margin:.3f}"
        print(f"| {metric} | {len(printed)} | {means} |")


if __name__ == "__main__":
    main()
