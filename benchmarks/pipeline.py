"""The four commands on a folder of tables, timed and scored: python -m benchmarks.pipeline DATA/imdb"""

import argparse
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import machine, run_hinctl, spread


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", type=int, default=1024)
    parser.add_argument("--metric", default="macro_f1")
    arguments = parser.parse_args()
    seconds, gigabytes, scores = defaultdict(list), defaultdict(list), defaultdict(list)
    print(machine("torch", "duckdb", "optuna"))
    for seed in range(arguments.seeds):
        commands = {
            "atomize": [arguments.tables.absolute(), "-o", "atomic.hin"],
            "refine": ["--budget", arguments.budget, "--seed", seed],
            "distill": ["--plus", "--seed", seed],
            "evaluate": ["student.model"],
        }
        with TemporaryDirectory() as folder:
            for verb, options in commands.items():
                result, wall, peak = run_hinctl(folder, verb, *options)
                seconds[verb].append(wall)
                gigabytes[verb].append(peak)
            results = {"teacher": run_hinctl(folder, "evaluate", "teacher.model")[0], "student": result}
            run_hinctl(folder, "train", "--selection", "vanilla", "--seed", seed, "-o", "vanilla.model")
            results["teacher on vanilla"] = run_hinctl(folder, "evaluate", "vanilla.model")[0]
        for model, result in results.items():
            for part, metrics in result["metrics"].items():
                scores[model, part].append(100 * metrics[arguments.metric])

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
