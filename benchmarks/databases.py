"""hinctl's defaults beside SQL features and LightGBM: python -m benchmarks.databases DATA [TASK ...] [--seeds N]"""

import argparse
import hashlib
import json
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import hinctl
from benchmarks.common import machine, spread
from benchmarks.handmade import TASKS, read_split, rival_scores

MODELS = ("student", "teacher", "rival")
METRIC_NAMES = {"r2": "R²", "accuracy": "accuracy", "roc_auc": "ROC-AUC"}


def source_of(name, data):
    return data / name.removesuffix("-shuffled").removesuffix("-unspelt")


def tables_of(name, data, work):
    """The task's folder of tables, prepared first if it needs that."""
    prepare = TASKS[name].prepare
    if not prepare:
        return source_of(name, data)
    folder = work / name / "tables"
    if not (folder / "schema.yaml").exists():
        prepare(source_of(name, data), folder)
    return folder


def atomized(task, tables, folder, seed):
    folder.mkdir(parents=True, exist_ok=True)
    hin = folder / "atomic.hin"
    schema = None
    if not task.prepare:
        schema = folder / "schema.yaml"
        inferred = hinctl.init(tables, target=task.target, output=schema, force=True)["schema"]
        if task.is_split_by_row:
            inferred["task"]["split"] = {"group": []}
            schema.write_text(json.dumps(inferred))
    hinctl.atomize(tables, output=hin, schema=schema, seed=seed)
    return hin


def rival_of(task, tables, hin, seed):
    """The rival's `valid` and `test` scores and its `seconds`. Stored ones serve while the split is the same."""
    split = read_split(hin, task)
    digest = hashlib.sha256(split.to_csv(index=False).encode()).hexdigest()
    path = hin.with_name("rival.json")
    stored = json.loads(path.read_text()) if path.exists() else {}
    if stored.get("split") == digest:
        return stored
    started = time.perf_counter()
    scores = rival_scores(task, tables, split, seed)
    result = scores | {"seconds": time.perf_counter() - started, "split": digest}
    path.write_text(json.dumps(result))
    return result


def run_seed(name, tables, folder, seed, part):
    """Print one seed's line, and return each model's score in percent."""
    task = TASKS[name]
    hin = atomized(task, tables, folder, seed)
    files = {role: folder / f"{role}.model" for role in ("student", "teacher")}
    trained = hinctl.train(hin, output=files["teacher"], seed=seed)
    distilled = hinctl.distill(hin, teacher=files["teacher"], output=files["student"], seed=seed)
    scores = {role: 100 * hinctl.evaluate(file, hin=hin)["metrics"][part][task.metric] for role, file in files.items()}
    rival = rival_of(task, tables, hin, seed)
    scores["rival"] = 100 * rival[part]
    shown = ", ".join(f"{model} {scores[model]:.1f}" for model in MODELS)
    seconds = f"train {trained['seconds']:.0f} s, distill {distilled['seconds']:.0f} s, rival {rival['seconds']:.0f} s"
    print(f"{name}, seed {seed}, {part}: {shown}; the teacher is {trained['model']}; {seconds}", flush=True)
    return scores


def print_table(results, part):
    print(f"\n| Data, {part} metric | Student | Teacher | Rival | Teacher - rival | Student - teacher |")
    print("|---" * 6 + "|")
    for name, runs in results.items():
        cells = [spread([scores[model] for scores in runs]) for model in MODELS]
        for first, second in (("teacher", "rival"), ("student", "teacher")):
            cells.append(spread([scores[first] - scores[second] for scores in runs]))
        print(f"| {name}, {METRIC_NAMES[TASKS[name].metric]} | {' | '.join(cells)} |")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a subfolder of tables for each task")
    parser.add_argument("tasks", nargs="*", metavar="task", help=f"by default all: {', '.join(TASKS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--part", choices=["valid", "test"], default="test", help="valid prints no test score")
    parser.add_argument("--work", type=Path, help="keep files here, and reuse prepared tables and the rival's scores")
    arguments = parser.parse_intermixed_args()
    arguments.tasks = arguments.tasks or list(TASKS)
    for name in arguments.tasks:
        if name not in TASKS:
            parser.error(f"no task is named {name}: choose from {', '.join(TASKS)}")
        if not source_of(name, arguments.data).is_dir():
            parser.error(f"{source_of(name, arguments.data)} is not a folder")
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    return arguments


def main():
    arguments = parse_arguments()
    data = arguments.data.resolve()
    kept = arguments.work and arguments.work.resolve()
    print(machine("torch", "duckdb", "lightgbm"), flush=True)
    results = {}
    # In an empty working folder, train finds no refined.yaml.
    with TemporaryDirectory() as empty, chdir(empty):
        work = kept or Path(empty)
        for name in arguments.tasks:
            tables = tables_of(name, data, work)
            results[name] = [
                run_seed(name, tables, work / name / str(seed), seed, arguments.part) for seed in range(arguments.seeds)
            ]
    print_table(results, arguments.part)


if __name__ == "__main__":
    main()
