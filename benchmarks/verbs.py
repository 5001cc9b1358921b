"""Every verb, from the shell and from Python, on the shop at two sizes: python -m benchmarks.verbs [CUSTOMERS ...]"""

import argparse
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import hinctl
from benchmarks.common import machine, run_hinctl
from hinctl.example.shop import generate

RECIPE = (
    "tables: shop\nrefine: false\ntrain: {model: srgcn, set: {epochs: 2}}\ndistill: {set: {epochs: 1}}\nreport: false"
)
# Each verb's argument and options. `run` is timed when it is all cached.
VERBS = {
    "init": ("shop", {"target": "customer.hobby", "output": "inferred.yaml", "force": True}),
    "atomize": ("shop", {}),
    "inspect": ("atomic.hin", {}),
    "train": ("atomic.hin", {}),
    "distill": ("atomic.hin", {"plus": True}),
    "evaluate": ("student.model", {}),
    "export": ("student.model", {}),
    "predict": ("student.onnx", {"rows": "shop"}),
    "report": (".", {}),
    "run": ("recipe.yaml", {}),
    "refine": ("atomic.hin", {"budget": 8, "tune": 0, "model": "srgcn", "output": "searched.yaml"}),
}


def words(argument, options):
    flags = (
        [value] if name == "rows" else [f"--{name}"] if value is True else [f"--{name}", value]
        for name, value in options.items()
    )
    return [argument, *(word for flag in flags for word in flag)]


def from_python(verbs):
    """Imports are not counted."""
    for name in ("lightgbm", "sklearn.linear_model"):
        __import__(name)
    functions, seconds = {verb: getattr(hinctl, verb) for verb in verbs}, {}
    for verb, function in functions.items():
        started = time.perf_counter()
        function(VERBS[verb][0], **VERBS[verb][1])
        seconds[verb] = time.perf_counter() - started
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[1000, 50_000])
    parser.add_argument("--verbs", nargs="+", choices=VERBS, default=list(VERBS))
    arguments = parser.parse_args()
    print(machine("torch", "duckdb", "onnxruntime"))
    for size in arguments.sizes:
        with TemporaryDirectory() as folder, chdir(folder):
            generate(Path("shop"), size)
            shutil.copy(Path(hinctl.__file__).parent / "example" / "schema.yaml", "shop")
            Path("recipe.yaml").write_text(RECIPE)
            if "run" in arguments.verbs:
                run_hinctl(folder, "run", "recipe.yaml")
            shell = {verb: run_hinctl(folder, verb, *words(*VERBS[verb]))[1:] for verb in arguments.verbs}
            # A command's peak memory counts that of the process which starts it, so this one has to stay small.
            with ProcessPoolExecutor(1) as apart:
                python = apart.submit(from_python, [verb for verb in arguments.verbs if verb != "refine"]).result()
            print(f"| {size:,} customers | Shell, s | Python, s | Peak GB |\n|---|---|---|---|")
            for verb, (seconds, gigabytes) in shell.items():
                inside = f"{python[verb]:.2f}" if verb in python else ""
                print(f"| `{verb}` | {seconds:.2f} | {inside} | {gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
