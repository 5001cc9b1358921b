"""Writes the files of a release, and their answers, for test_released.py: python make.py ARCHIVE

Run it once for each format, with that format's commit of hinctl on the path. The tables are synthetic.
"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import hinctl

TABLES = """\
tables:
  region: {key: id, columns: {size: number, coast: category}}
  product: {key: id, columns: {price: number, kind: category}}
  customer:
    key: id
    columns:
      region_id: {ref: region}
      city: {type: category, missing: node}
      tags: {type: set, sep: "|"}
      note: text
      age: number
      income: number
      joined: date
      wait: duration
      taste: vector
  order:
    key: id
    columns: {customer_id: {ref: customer}, product_id: {ref: product}, amount: number, channel: category}
  wish:
    edge: [customer_id, product_id]
    columns: {customer_id: {ref: customer}, product_id: {ref: product}}
"""
TASKS = {
    "classify": "{predict: customer.plan}",
    "multilabel": '{predict: customer.likes, sep: "|"}',
    "regress": "{predict: customer.spend}",
    "link": "{link: wish}",
}
NETWORKS = ("srgcn", "rsage", "rgcn", "rgat", "simplehgn", "iehgcn", "pshgcn", "mlp")
SMALL = {"width": 4, "epochs": 4}
WORDS = np.array(["red", "green", "blue", "fast", "slow", "cheap"])


def write_tables(folder, prefix, count, seed):
    draw, customers = np.random.default_rng(seed), np.array([f"{prefix}{row}" for row in range(count)])
    age, income, orders = draw.normal(40, 10, count).round(), draw.lognormal(3, 1, count).round(2), 3 * count
    owners, amounts = draw.integers(count, size=orders), draw.lognormal(2, 0.5, orders).round(2)
    score = (age > 40) * (income > 20) + 0.02 * np.bincount(owners, amounts, count) + draw.normal(0, 0.2, count)
    tables = {
        "region": {"id": [f"R{row}" for row in range(6)], "size": range(6), "coast": list("ynynyn")},
        "product": {"id": [f"P{row}" for row in range(20)], "price": range(20), "kind": list("abcd") * 5},
        "customer": {
            "id": customers,
            "region_id": [f"R{row}" for row in draw.integers(6, size=count)],
            "city": draw.choice(["Cork", "Oslo", "Lima", "", prefix], count),
            "tags": ["|".join(draw.choice(WORDS, 2)) for _ in customers],
            "note": [" ".join(draw.choice(WORDS, 4)) for _ in customers],
            "age": np.where(draw.random(count) < 0.1, np.nan, age),
            "income": income,
            "joined": np.datetime64("2020-01-01") + draw.integers(900, size=count),
            "wait": [f"{minutes}:30" for minutes in draw.integers(50, size=count)],
            "taste": [str(vector.round(2).tolist()) for vector in draw.normal(size=(count, 3))],
            "plan": np.array(["free", "plus", "pro"])[np.digitize(score, [0.4, 1.0])],
            "likes": ["|".join(WORDS[:3][row]) or "red" for row in draw.random((count, 3)) < score[:, None] / 2],
            "spend": (100 * score).round(1),
        },
        "order": {
            "id": [f"{prefix}O{row}" for row in range(orders)],
            "customer_id": customers[owners],
            "product_id": [f"P{row}" for row in draw.integers(20, size=orders)],
            "amount": amounts,
            "channel": draw.choice(["web", "shop"], orders),
        },
        "wish": {
            "customer_id": draw.choice(customers, orders),
            "product_id": [f"P{row}" for row in draw.integers(20, size=orders)],
        },
    }
    Path(folder).mkdir()
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(f"{folder}/{name}.csv", index=False)


def write_models():
    def train(task, name, **options):
        hinctl.train(f"{task}/atomic.hin", output=f"{task}/{name}.model", **options)

    for task, text in TASKS.items():
        Path(f"{task}.yaml").write_text(f"{TABLES}task: {text}\n")
        hinctl.atomize("tables", schema=f"{task}.yaml", output=f"{task}/atomic.hin")
        train(task, "srgcn", model="srgcn", settings=SMALL | {"output_width": 4})
        for inputs in ("keys", "features"):
            student, made_up = f"{task}/student-{inputs}", {} if task == "link" else {"made_up_rows": 200}
            options = {"teacher": f"{task}/srgcn.model", "inputs": inputs, "settings": SMALL | made_up}
            hinctl.distill(f"{task}/atomic.hin", output=f"{student}.model", **options)
            hinctl.export(f"{student}.model", output=f"{student}.onnx")
        if task != "link":
            train(task, "trees", model="trees", settings={"epochs": 12})
            train(task, "average", model="srgcn,ridge,trees", selection="atomic", settings=SMALL)
    for name in NETWORKS[1:]:
        train("classify", name, model=name, selection="atomic", settings=SMALL)
    train("classify", "ridge", model="ridge")
    train("classify", "precomputed", model="srgcn", settings=SMALL | {"mode": "precomputed"})
    train("classify", "sampled", model="rsage", settings=SMALL | {"mode": "sampled"})
    train("link", "rgcn", model="rgcn", settings=SMALL | {"decoder": "bilinear"})
    train("regress", "default", settings={"srgcn.width": 4, "srgcn.epochs": 4})
    hinctl.refine("classify/atomic.hin", output="classify/refined.yaml", budget=4, tune=0, settings=SMALL)
    train("classify", "refined", selection="classify/refined.yaml", refit=True)


def write_answers():
    scores = {}
    for model in sorted([*Path().glob("*/*.model"), *Path().glob("*/*.onnx")]):
        is_ranked = model.parent.name == "link" and model.suffix == ".model"
        rows, top = ("tables", 3) if is_ranked else ("new", None)
        hinctl.predict(model, rows, hin=model.with_name("atomic.hin"), top=top, output=f"{model}.parquet")
        if model.suffix == ".model":
            scores[model.as_posix()] = hinctl.evaluate(model, hin=model.with_name("atomic.hin"))["metrics"]
    Path("scores.json").write_text(json.dumps(scores))


def write_run():
    stages = {"refine": False, "train": {"model": "ridge"}, "distill": {"set": SMALL | {"made_up_rows": 200}}}
    gates = [{"metric": "accuracy", "split": "test", "drop": 0.9}]
    recipe = {"tables": "tables", "schema": "classify.yaml", "report": False, "gates": gates, **stages}
    Path("recipe.yaml").write_text(json.dumps(recipe))
    hinctl.run("recipe.yaml", output="run")
    shutil.rmtree("run/cache")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_tables("tables", "C", 300, seed=0)
        write_tables("new", "N", 12, seed=1)
        write_models()
        write_answers()
        write_run()
        with tarfile.open(archive, "w:xz") as file:
            file.add(".", filter=anonymous)
