"""The default teacher and student on the tasks with time.

python -m benchmarks.forecasts DATA [TASK ...] [--seeds 5] [--part valid]
"""

import argparse
import logging
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import yaml

import hinctl

SCHEMAS = Path(__file__).parent.parent / "schemas"
MODELS = ("srgcn", "ridge", "trees")
# For each task: its folders, its schema, and what it changes in that schema's task.
TASKS = {
    "churn": (["retail"], "retail-churn", {}),
    "spend": (["retail"], "retail-churn", {"over": "line", "label": "sum(quantity * price)", "metric": "mae"}),
    "late": (["flights"], "flights-late", {}),
    "dnf": (["f1", "f1-tasks"], "f1-dnf", {}),
    "top3": (["f1", "f1-tasks"], "f1-dnf", {}),
    "position": (["f1", "f1-tasks"], "f1-dnf", {"kind": "regress", "metric": "mae", "known": "60d"}),
}


def prepared(data: Path, name: str, folder: Path) -> Path:
    """A folder with the task's tables and its schema."""
    sources, schema_name, changes = TASKS[name]
    tables = folder / "tables"
    tables.mkdir(parents=True)
    for file in (file for source in sources for file in (data / source).iterdir()):
        (tables / file.name).symlink_to(file.resolve())
    schema = yaml.safe_load((SCHEMAS / f"{schema_name}.yaml").read_text())
    schema["task"] |= changes
    if "examples" in schema["tables"]:
        schema["tables"]["examples"]["source"] = f"driver-{name}.csv"
    (tables / "schema.yaml").write_text(yaml.safe_dump(schema, sort_keys=False))
    return tables


def measure(data: Path, name: str, seeds: int, part: str, folder: Path) -> str:
    hin, teacher, student = folder / "atomic.hin", folder / "teacher.model", folder / "student.model"
    split = hinctl.atomize(prepared(data, name, folder), output=hin)["split"]
    scores: dict[str, list[float]] = {"student": [], "teacher": []}
    for seed in range(seeds):
        hinctl.train(hin, output=teacher, selection="auto", seed=seed)
        hinctl.distill(hin, output=student, teacher=teacher, seed=seed)
        for role, path in (("student", student), ("teacher", teacher)):
            result = hinctl.evaluate(path, hin=hin)
            metric = result["headline"]["metric"]
            unit = 100 if metric == "roc_auc" else 1
            scores[role].append(unit * result["metrics"][part][metric])
        logging.info("%s, seed %d: %s", name, seed, {role: found[-1] for role, found in scores.items()})
    rule = result["rule"]
    alone = []
    for model in MODELS:
        hinctl.train(hin, output=folder / "alone.model", model=model, selection="vanilla")
        alone.append(f"{unit * hinctl.evaluate(folder / 'alone.model', hin=hin)['metrics'][part][metric]:.2f}")
        logging.info("%s, %s alone: %s", name, model, alone[-1])
    figures = [f"{fmean(found):.2f} ± {stdev(found) if seeds > 1 else 0:.2f}" for found in scores.values()]
    figures += alone
    figures.append(f"{unit * rule['metrics'][part][metric]:.2f}, `{rule['feature']}`")
    rows = f"{split['train']:,} / {split['valid']:,} / {split['test']:,}"
    return f"| {name}, {metric} | {rows} | {' | '.join(figures)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--part", choices=["valid", "test"], default="test")
    parser.add_argument("--keep", type=Path, help="a new folder for the models")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print("| Task | Rows | Student | Teacher | sRGCN | Ridge | Trees | One-feature rule |\n" + "|---" * 8 + "|")
    for name in options.tasks:
        with TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / name
            print(measure(options.data, name, options.seeds, options.part, folder), flush=True)


if __name__ == "__main__":
    main()
