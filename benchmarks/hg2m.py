"""HG2M's tables, with its RSAGE teacher and its student: python -m benchmarks.hg2m DATA/tmdb STUDY ..."""

import argparse
import time
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import torch
from torch.nn.functional import kl_div

import hinctl
from benchmarks.common import machine, spread
from hinctl.artifacts.card import read_card
from hinctl.device import computing
from hinctl.distillation.hg2m import distillation_set
from hinctl.distillation.student import Student, StudentSettings
from hinctl.distillation.targets import Targets
from hinctl.models.loop import optimiser_for, train_epoch
from hinctl.models.teacher import load_teacher
from hinctl.runtime.predictor import as_column
from hinctl.tasks import load_task

SCHEMA = Path(__file__).parent.parent / "schemas" / "tmdb-hg2m.yaml"
STUDENTS = {
    "HG2M": (False, {}),
    "Reliable nodes alone": (True, {"reliable_paths": False}),
    "Reliable meta-paths alone": (True, {"reliable_nodes": False}),
    "HG2M+": (True, {}),
}


def accuracies(seeds, students):
    found = defaultdict(list)
    for seed in range(seeds):
        for name, model in (("MLP", "mlp"), ("RSAGE", "rsage")):
            found[name].append(hinctl.evaluate(hinctl.train(model=model, seed=seed)["output"]))
        for name in students:
            plus, settings = STUDENTS[name]
            student = hinctl.distill(plus=plus, inputs="features", settings=settings, seed=seed)
            found[name].append(hinctl.evaluate(student["output"]))
    return {name: spread([100 * result["metrics"]["test"]["accuracy"] for result in found[name]]) for name in found}


def ablation(tables, seeds):
    hinctl.atomize(tables, schema=SCHEMA)
    for name, figure in accuracies(seeds, STUDENTS).items():
        print(f"| {name} | {figure} |", flush=True)


def noise(tables, seeds):
    """The paper's (1 - a) X + a E, with E Gaussian on the scale of X."""
    table = pq.read_table(tables / "movies.parquet")
    vectors = np.stack(table["overview_vector"].to_numpy())
    gaussian = np.random.default_rng(0).normal(0, vectors.std(), vectors.shape).astype(vectors.dtype)
    for share in (0.25, 0.5, 0.75, 1):
        noisy = as_column((1 - share) * vectors + share * gaussian)
        pq.write_table(table.drop("overview_vector").append_column("overview_vector", noisy), "movies.parquet")
        hinctl.atomize(".", schema=SCHEMA)
        print(share, accuracies(seeds, ("HG2M", "HG2M+")), flush=True)


def speed(tables, seeds):
    """HG2M+ by the paper's recipe and by hinctl's: the same network, first weights, pairs and pair weights."""
    hinctl.atomize(tables, schema=SCHEMA)
    task, figures = load_task(Path("atomic.hin")), defaultdict(list)
    for seed in range(seeds):
        path = Path(hinctl.train(model="rsage", seed=seed)["output"])
        with computing("cpu", None) as device:
            card = read_card(path)
            teacher = load_teacher(path, card, task, device)
            for name, recipe in (("paper", pairwise), ("hinctl", folded)):
                figures[name].append(race(recipe, teacher, card, seed))
                figures[f"{name}, no pairs"].append(race(recipe, teacher, card, seed, with_pairs=False))
    for name, runs in figures.items():
        print(f"{name}: an epoch takes {spread([1e3 * median(np.diff(times)) for times, _ in runs])} ms")
    for slack in (0.02, 0.01, 0.005):
        ratios = []
        for (slow, theirs), (fast, ours) in zip(figures["paper"], figures["hinctl"], strict=True):
            wanted = theirs.max() - slack
            ratios.append(slow[np.argmax(theirs >= wanted)] / fast[np.argmax(ours >= wanted)] * (ours.max() >= wanted))
        print(f"To {100 * slack:g} below the paper's recipe's best, by seed: {np.round(ratios, 1)} times as soon")


def race(recipe, teacher, card, seed, with_pairs=True):
    """The training time until the end of each epoch, and the validation accuracy then."""
    settings = StudentSettings(inputs="features", plus=True, reliable_paths=with_pairs)
    task, graph = teacher.task, teacher.task.graph
    torch.manual_seed(seed)
    student = Student(task, card.selection, settings)
    losses, optimiser = recipe(graph, teacher, card, student, seed), optimiser_for(student, settings)
    valid, times, accuracy = student.view(graph, student.inputs(graph), task.valid.rows), [], []
    for _ in range(settings.epochs if with_pairs else 20):
        started = time.perf_counter()
        train_epoch(student, optimiser, losses)
        times.append(time.perf_counter() - started)
        accuracy.append(np.mean(student(valid).argmax(dim=1).numpy() == task.valid.labels.argmax(axis=1)))
    return np.cumsum(times), np.array(accuracy)


def folded(graph, teacher, card, student, seed):
    return student.epoch_losses(graph, student.inputs(graph), distillation_set(teacher, card, student, seed).targets)


def pairwise(graph, teacher, card, student, seed):
    """One step on all rows, with a term of the loss for each reliable node and for each pair."""
    with (
        patch.object(Targets, "add_pairs", autospec=True, side_effect=Targets.add_pairs) as pairs,
        patch.object(Targets, "add_mean", autospec=True, side_effect=Targets.add_mean) as nodes,
    ):
        paths = distillation_set(teacher, card, student, seed).report["metapaths"]
    _, _, rows, soft_labels = nodes.call_args_list[0].args
    terms = [(rows, soft_labels, np.full(len(rows), 1 / len(rows)))]
    kept = dict(zip(dict.fromkeys(id(call.args[0]) for call in pairs.call_args_list), paths, strict=True))
    for targets, anchors, block, labels in (call.args for call in pairs.call_args_list):
        (places, neighbours), share = block.nonzero(), 1 / kept[id(targets)]["kept"] / len(paths)
        terms.append((anchors[places], labels[neighbours], block[places, neighbours] * share))
    anchors, labels, weights = (torch.tensor(np.concatenate(parts)) for parts in zip(*terms, strict=True))
    labels, weights = labels.float(), weights.float()
    view = student.view(graph, student.inputs(graph), np.arange(graph.target_count))
    return lambda: [kl_div(student(view).log_softmax(dim=1)[anchors], labels, reduction="none").sum(dim=1) @ weights]


def main():
    studies = {"ablation": ablation, "noise": noise, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    tables = arguments.tables.absolute()
    print(machine("torch"))
    for name in arguments.studies:
        with TemporaryDirectory() as folder, chdir(folder):
            studies[name](tables, arguments.seeds)


if __name__ == "__main__":
    main()
