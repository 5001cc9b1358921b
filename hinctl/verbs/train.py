"""train: fit a graph neural network, the teacher."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from hinctl.artifacts.card import Card
from hinctl.artifacts.refined import choose_selection
from hinctl.artifacts.weights import save_model
from hinctl.engine.device import computing
from hinctl.errors import InputError
from hinctl.files import PathLike, check_output
from hinctl.graph.hin import Graph
from hinctl.graph.load import load_graph
from hinctl.teachers import teacher_named
from hinctl.teachers.training import fit_teacher
from hinctl.verbs.models import calibrate
from hinctl.verbs.options import check_seed, options_given, parse_settings

DEFAULT_MODEL = "srgcn"


def train(
    hin: PathLike = "atomic.hin",
    *,
    output: PathLike = "teacher.model",
    model: str = DEFAULT_MODEL,
    selection: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Train on `selection`: "vanilla", "atomic" or a file. By default `refined.yaml` if there, else vanilla."""
    started = time.perf_counter()
    hin, output = Path(hin), Path(output)
    check_seed(seed)
    check_output(output, hin, Path(selection or "refined.yaml"), kind="model")
    with computing(device, threads) as chosen:
        card = make_teacher(load_graph(hin), hin, output, seed, chosen, model, selection, settings)
    return {"output": str(output), **card.summary(), "seconds": time.perf_counter() - started}


def make_teacher(
    graph: Graph,
    hin: Path,
    output: Path,
    seed: int,
    device: torch.device,
    model: str = DEFAULT_MODEL,
    source: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    automatic: bool = False,
) -> Card:
    kind = teacher_named(model)
    if "depth" in (settings or {}):
        raise InputError("--set depth: the depth is part of the selection. Change it in refined.yaml.")
    parsed = parse_settings(kind.Settings, settings)
    selection = choose_selection(source, graph.manifest, hin)
    teacher, fit = fit_teacher(kind, graph, selection, parsed, (graph.train, graph.valid), seed, device, "teacher")
    calibration, metrics = calibrate(teacher, graph)
    card = Card(
        role="teacher",
        model=model,
        settings=parsed.model_dump(),
        seed=seed,
        graph=graph.manifest.fingerprint,
        task=graph.manifest.target.kind,
        classes=graph.manifest.target.classes,
        calibration=calibration,
        metrics=metrics,
        epochs=fit.best_epoch,
        selection=selection,
        selection_source=None if source is None else os.fspath(source),
        automatic=automatic,
        options=options_given(
            model=None if model == DEFAULT_MODEL else model, selection=source, set=settings, seed=seed
        ),
    )
    save_model(output, teacher, card)
    return card
