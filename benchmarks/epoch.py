"""One sRGCN training epoch on IMDb, hinctl beside DGL: python -m benchmarks.epoch DATA/imdb"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

import hinctl
from benchmarks.common import machine
from benchmarks.dgl_srgcn import DglSRGCN
from hinctl.engine.loop import optimiser_for, train_epoch
from hinctl.graph.load import load_graph
from hinctl.graph.selection import Selection
from hinctl.tasks import TASKS
from hinctl.teachers.srgcn import SRGCN, SRGCNSettings

# The schema that the Atomic HINs paper found for IMDb.
NODES = ("director", "word", "movie.language", "movie.country", "movie.content_rating", "movie/numbers")
EDGES_OFF = ("movie.color", "movie.language", "movie.country", "movie/quantiles")
# The DGL version drops no identities, so neither does hinctl here.
PAPER = {"output_width": 128, "identity_dropout": 0, "lr": 1e-4}
SEARCH_MODEL = 8, SRGCNSettings(width=128, heads=8, dropout=0.6, edge_dropout=0.6, **PAPER)
MODELS = {
    "The paper's search model": SEARCH_MODEL,
    "The paper's final model": (10, SRGCNSettings(width=128, heads=4, dropout=0.55, edge_dropout=0.3, **PAPER)),
    "hinctl's default size": (3, SRGCNSettings(identity_dropout=0)),
}
WARM_UP = 2


def epoch_seconds(graph, depth, settings, epochs):
    """The median time of an epoch for hinctl, plain DGL and tuned DGL. They take turns, one epoch each."""
    edges = tuple(relation.name for relation in graph.manifest.relations if relation.name not in EDGES_OFF)
    torch.manual_seed(0)
    ours = SRGCN(graph, Selection(NODES, edges, depth), settings).eval()
    rows, classes = graph.train.rows, torch.tensor(graph.train.classes).float()
    contenders = [(ours, ours.view(graph, rows))]
    contenders += [(DglSRGCN(ours, graph, tuned).eval(), torch.tensor(rows)) for tuned in (False, True)]
    with torch.no_grad():
        for model, view in contenders[1:]:
            torch.testing.assert_close(model(view), ours(contenders[0][1]), atol=1e-3, rtol=1e-3)

    loss = TASKS[graph.manifest.target.kind].teacher_loss
    optimisers = [optimiser_for(model, settings) for model, _ in contenders]
    times = [[] for _ in contenders]
    for _ in range(WARM_UP + epochs):
        for (model, view), optimiser, of_model in zip(contenders, optimisers, times, strict=True):
            started = time.perf_counter()
            train_epoch(model, optimiser, lambda model=model, view=view: [loss(model(view), classes)])
            of_model.append(time.perf_counter() - started)
    return [median(of_model[WARM_UP:]) for of_model in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        hinctl.atomize(arguments.tables, output=Path(folder, "imdb.hin"))
        graph = load_graph(Path(folder, "imdb.hin"))
    print(machine("torch", "dgl"))
    print("| Model | Layers, width x heads | hinctl | DGL | Ratio | DGL, tuned | Ratio |\n" + "|---" * 7 + "|")
    for name, (depth, settings) in MODELS.items():
        ours, *theirs = epoch_seconds(graph, depth, settings, arguments.epochs)
        others = " | ".join(f"{seconds:.2f} s | {seconds / ours:.1f}" for seconds in theirs)
        print(f"| {name} | {depth}, {settings.width} x {settings.heads} | {ours:.3f} s | {others} |", flush=True)


if __name__ == "__main__":
    main()
