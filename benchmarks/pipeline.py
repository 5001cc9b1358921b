"""The four commands on a folder of tables, timed and scored: python -m benchmarks.pipeline DATA/imdb"""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import hinctl
from benchmarks.common import machine, run_hinctl, spread

OTHER_TEACHERS = {
    "sRGCN, refined schema": {"model": "srgcn"},
    "sRGCN, vanilla schema": {"model": "srgcn", "selection": "vanilla"},
    "sRGCN, atomic schema": {"model": "srgcn", "selection": "atomic"},
    "Default teacher, vanilla schema": {"selection": "vanilla"},
    "Default teacher, --refit": {"refit": True},
}


def evaluations(seed):
    """Of the models that the four commands left in the working folder, and of the others beside them."""
    results = {"Default teacher": hinctl.evaluate("teacher.model"), "Its student": hinctl.evaluate("student.model")}
    for name, options in OTHER_TEACHERS.items():
        results[name] = hinctl.evaluate(hinctl.train(output="other.model", seed=seed, **options)["output"])
    return results


def in_dgl_epochs(hin, seconds):
    from benchmarks.epoch import SEARCH_MODEL, srgcn_seconds
    from hinctl.tasks import load_task

    _, plain, tuned = srgcn_seconds(load_task(hin), *SEARCH_MODEL, epochs=3)
    for name, epoch in (("DGL", plain), ("tuned DGL", tuned)):
        print(f"refine takes {fmean(seconds) / epoch:.1f} epochs of the paper's search model on {name} ({epoch:.2f} s)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", type=int, help="by default, refine's own")
    parser.add_argument("--metric", default="macro_f1")
    parser.add_argument("--dgl", action="store_true", help="for IMDb: also time the paper's search model on DGL")
    arguments = parser.parse_args()
    seconds, gigabytes, scores = defaultdict(list), defaultdict(list), defaultdict(list)
    print(machine("torch", "duckdb", "optuna"))
    for seed in range(arguments.seeds):
        commands = {
            "atomize": [arguments.tables.absolute(), "-o", "atomic.hin"],
            "refine": ["--seed", seed, *(["--budget", arguments.budget] if arguments.budget else [])],
            "distill": ["--plus", "--seed", seed],
            "evaluate": ["student.model"],
        }
        with TemporaryDirectory() as folder, chdir(folder):
            for verb, options in commands.items():
                result, wall, peak = run_hinctl(folder, verb, *options)
                seconds[verb].append(wall)
                gigabytes[verb].append(peak)
                if verb == "refine":
                    print(f"seed {seed}: {result['selection']} {result['teacher']}", flush=True)
            # A command's peak memory counts that of the process which starts it, so this one has to stay small.
            with ProcessPoolExecutor(1) as apart:
                results = apart.submit(evaluations, seed).result()
            for model, result in results.items():
                for part in ("valid", "test"):
                    scores[model, part].append(100 * result["metrics"][part][arguments.metric])
            if arguments.dgl and seed == arguments.seeds - 1:
                in_dgl_epochs(Path("atomic.hin"), seconds["refine"])

    seconds["all four"] = [sum(of_seed) for of_seed in zip(*seconds.values(), strict=True)]
    gigabytes["all four"] = [peak for peaks in gigabytes.values() for peak in peaks]
    print("| Command | Seconds | Peak GB |\n|---|---|---|")
    for verb in seconds:
        print(f"| {verb} | {spread(seconds[verb])} | {max(gigabytes[verb]):.2f} |")
    print(f"\n| Model | Rows | {arguments.metric} | By seed |\n|---|---|---|---|")
    for (model, part), values in scores.items():
        print(f"| {model} | {part} | {spread(values)} | {', '.join(f'{value:.1f}' for value in values)} |")


if __name__ == "__main__":
    main()
