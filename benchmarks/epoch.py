"""One sRGCN training epoch on IMDb, hinctl beside DGL: python -m benchmarks.epoch DATA/imdb"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import hinctl
from benchmarks.common import machine
from benchmarks.dgl_srgcn import DglSRGCN
from benchmarks.timing import epoch_seconds
from hinctl.graph.selection import Selection
from hinctl.models.gnn.srgcn import SRGCN, SRGCNSettings
from hinctl.tasks import load_task

# The schema that the Atomic HINs paper found for IMDb.
NODES = ("director", "word", "movie.language", "movie.country", "movie.content_rating", "movie/numbers")
EDGES_OFF = ("movie.color", "movie.language", "movie.country", "movie/quantiles")
# The DGL version drops no identities, so neither does hinctl here.
PAPER = {"output_width": 128, "identity_dropout": 0, "lr": 1e-4}
SEARCH_MODEL = 8, SRGCNSettings(width=128, heads=8, dropout=0.6, edge_dropout=0.6, **PAPER)
MODELS = {
    "The paper's search model": SEARCH_MODEL,
    "The paper's final model": (10, SRGCNSettings(width=128, heads=4, dropout=0.55, edge_dropout=0.3, **PAPER)),
}


def srgcn_seconds(task, depth, settings, epochs):
    """The time of an epoch for hinctl, plain DGL and tuned DGL."""
    edges = tuple(relation.name for relation in task.graph.manifest.relations if relation.name not in EDGES_OFF)
    torch.manual_seed(0)
    ours = SRGCN(task, Selection(NODES, edges, depth), settings)
    return epoch_seconds(task, ours, [DglSRGCN(ours, task.graph, tuned) for tuned in (False, True)], epochs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        hinctl.atomize(arguments.tables, output=Path(folder, "imdb.hin"))
        task = load_task(Path(folder, "imdb.hin"))
    print(machine("torch", "dgl"))
    print("| Model | Layers, width x heads | hinctl | DGL | Ratio | DGL, tuned | Ratio |\n" + "|---" * 7 + "|")
    for name, (depth, settings) in MODELS.items():
        ours, *theirs = srgcn_seconds(task, depth, settings, arguments.epochs)
        others = " | ".join(f"{seconds:.2f} s | {seconds / ours:.1f}" for seconds in theirs)
        print(f"| {name} | {depth}, {settings.width} x {settings.heads} | {ours:.3f} s | {others} |", flush=True)


if __name__ == "__main__":
    main()
