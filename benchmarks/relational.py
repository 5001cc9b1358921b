"""RSAGE, RGCN and RGAT epochs beside DGL and PyG: python -m benchmarks.relational [HIN] [--device cuda]"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import hinctl
from benchmarks.common import machine
from benchmarks.generated import write_tables
from benchmarks.relational_peers import OnDgl, OnPyg
from benchmarks.timing import epoch_seconds
from hinctl.device import computing
from hinctl.graph.selection import vanilla
from hinctl.models.config import ModelConfig
from hinctl.tasks import load_task

# Of ogbn-mag's size: two million edges.
SCALE = 0.1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hin", type=Path, nargs="?", help="by default, a generated graph")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        if not arguments.hin:
            write_tables(folder, scale=SCALE)
            hinctl.atomize(folder, output=Path(folder, "generated.hin"))
        task = load_task(arguments.hin or Path(folder, "generated.hin"))
    with computing(arguments.device, None) as device:
        # DGL 1.1.3 has no CUDA.
        peers = {"PyG": OnPyg} if device.type == "cuda" else {"DGL": OnDgl, "PyG": OnPyg}
        print(machine("torch", "torch-geometric"), torch.cuda.get_device_name(device) if device.type == "cuda" else "")
        print(f"| Model | hinctl | {' | '.join(peers)} | Ratio to the faster |\n" + "|---" * (3 + len(peers)) + "|")
        for kind in ("rsage", "rgcn", "rgat"):
            config = ModelConfig.named(kind, task.KIND)
            torch.manual_seed(0)
            ours = config.build(task, vanilla(task.graph.manifest, config.depth)).on(device)
            mine, *theirs = epoch_seconds(
                task, ours, [peer(kind, ours, task.graph) for peer in peers.values()], arguments.epochs
            )
            cells = " | ".join(f"{seconds:.3f} s" for seconds in (mine, *theirs))
            print(f"| {kind} | {cells} | {min(theirs) / mine:.1f} |", flush=True)


if __name__ == "__main__":
    main()
