"""Teachers' test scores over seeds, on a compiled graph: python -m benchmarks.teachers HIN MODEL[:SELECTION] ..."""

import argparse
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import hinctl
from benchmarks.common import machine, spread


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hin", type=Path)
    parser.add_argument(
        "models", nargs="+", help="as in rsage, or srgcn:refined.yaml; the default selection is vanilla"
    )
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    print(machine("torch"))
    for asked in arguments.models:
        (model, _, selection), figures = asked.partition(":"), defaultdict(list)
        for seed in range(arguments.seeds):
            with TemporaryDirectory() as folder:
                output = Path(folder, "teacher.model")
                trained = hinctl.train(
                    arguments.hin, output=output, model=model, selection=selection or "vanilla", seed=seed
                )
                result = hinctl.evaluate(output, hin=arguments.hin)
            figures["seconds"].append(trained["seconds"])
            for part in result["metrics"].keys() - {"valid"}:
                for name, value in result["metrics"][part].items():
                    figures[f"{part} {name}"].append(100 * value)
        print(
            f"{asked}: " + "; ".join(f"{name} {spread(values)}" for name, values in sorted(figures.items())), flush=True
        )
    print(result["baseline"])


if __name__ == "__main__":
    main()
