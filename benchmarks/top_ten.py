"""The time to find every user's top 10 on generated links: the default student beside implicit's ALS.

    python -m benchmarks.top_ten FOLDER [--users 100000] [--items 50000]

Tables and models that FOLDER holds already are used again. It needs `pip install implicit`.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import hinctl
from benchmarks.common import machine, run_hinctl
from hinctl.runtime.links import LinkPredictor

LINKS_FOR_A_USER = 20
ITEMS_IN_A_TASTE = 100
REPEATS = 3


def generate(folder, users, items):
    """Each user has two tastes, and takes a fifth of their items by popularity alone. One link each is held back."""
    draw = np.random.default_rng(0)
    counts = 2 + draw.lognormal(np.log(LINKS_FOR_A_USER) - 0.32, 0.8, users).astype(int)
    user = np.repeat(np.arange(users), counts)
    tastes = draw.integers(items // ITEMS_IN_A_TASTE, size=(users, 2))[user, draw.integers(2, size=len(user))]
    item = tastes * ITEMS_IN_A_TASTE + (ITEMS_IN_A_TASTE * draw.random(len(user)) ** 2).astype(int)
    popular = draw.permutation(items)[(items * draw.random(len(user)) ** 4).astype(int)]
    item = np.where(draw.random(len(user)) < 0.2, popular, item)
    pairs = draw.permutation(np.unique(np.column_stack([user, item]), axis=0))
    is_held = np.isin(np.arange(len(pairs)), np.unique(pairs[:, 0], return_index=True)[1])
    is_held &= np.bincount(pairs[:, 0])[pairs[:, 0]] > 1
    (folder / "tables").mkdir(parents=True)
    for name, rows in (("tables/likes.parquet", pairs[~is_held]), ("held.parquet", pairs[is_held])):
        pq.write_table(pa.table({"user_id": rows[:, 0], "item_id": rows[:, 1]}), folder / name)
    pyarrow.csv.write_csv(pa.table({"user_id": np.arange(users)}), folder / "users.csv")


def least_seconds(call):
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=50_000)
    parser.add_argument("--train-only", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.folder
    print(machine("numpy", "scipy", "implicit"))
    if not (folder / "tables").exists():
        generate(folder, arguments.users, arguments.items)
    verbs = {"atomic.hin": ["atomize", "tables", "--target", "likes"], "teacher.model": ["train"]}
    for made, command in (verbs | {"student.model": ["distill"]}).items():
        if not (folder / made).exists():
            _, seconds, gigabytes = run_hinctl(folder, *command)
            print(f"{command[0]}: {seconds:.0f} s, {gigabytes:.1f} GB", flush=True)
    if arguments.train_only:
        return
    user, item = (column.to_numpy() for column in pq.read_table(folder / "tables/likes.parquet").columns)
    held = np.full(arguments.users, -1)
    held_users, held_items = (column.to_numpy() for column in pq.read_table(folder / "held.parquet").columns)
    held[held_users] = held_items
    everyone = np.arange(arguments.users)

    student, output = folder / "student.model", folder / "top.parquet"
    predictor = LinkPredictor.of_student(student)
    ranking = predictor.rankings(predictor.history, os.cpu_count())[0]
    print(f"student, loaded: {least_seconds(lambda: ranking.best(everyone, 10)):.1f} s")
    seconds = least_seconds(lambda: hinctl.predict(student, folder / "users.csv", top=10, output=output))
    print(f"hinctl.predict, from file to file: {seconds:.1f} s")
    command = ["predict", "student.model", "users.csv", "--top", "10", "-o", "top.parquet"]
    print(f"hinctl predict, with start-up: {least_seconds(lambda: run_hinctl(folder, *command)):.1f} s")
    lists = pq.read_table(output)
    sources, targets = (lists[name].cast(pa.int64()).to_numpy() for name in ("source", "target"))
    print(f"  held-back links found: {np.sum(held[sources] == targets) / len(held_users):.1%}", flush=True)

    links = sparse.csr_matrix((np.ones(len(user), np.float32), (user, item)), (arguments.users, arguments.items))
    for factors in (32, 100):
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors, regularization=1, alpha=10, random_state=0, use_gpu=False)
            model.fit(links, show_progress=False)
        times = []
        # Its documentation asks for one BLAS thread, but its product may be quicker with all.
        for threads in (1, None):
            with threadpool_limits(threads, "blas"):
                started = time.perf_counter()
                top = model.recommend(everyone, links, N=10)[0]
                times.append(time.perf_counter() - started)
        print(f"implicit's recommend, {factors} factors: {min(times):.1f} s")
        print(f"  held-back links found: {np.sum(top == held[:, None]) / len(held_users):.1%}", flush=True)


if __name__ == "__main__":
    main()
