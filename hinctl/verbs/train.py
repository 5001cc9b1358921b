"""train: fit a model that reads the graph, the teacher."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from hinctl.artifacts.card import Card
from hinctl.artifacts.refined import DEFAULT_PATH, RecommendedConfig, choose_selection
from hinctl.artifacts.weights import save_model, weights_of
from hinctl.device import computing
from hinctl.errors import InputError
from hinctl.files import PathLike, check_output
from hinctl.graph.hin import Graph
from hinctl.graph.load import load_graph
from hinctl.graph.selection import DEFAULT_DEPTH
from hinctl.models.config import ModelConfig, default_models
from hinctl.models.ensemble import blended
from hinctl.models.registry import Teacher
from hinctl.models.trees import may_help
from hinctl.progress import log
from hinctl.verbs.models import baseline, calibrate
from hinctl.verbs.options import check_seed, options_given

# With fewer validation rows the average stands.
ROWS_TO_CHOOSE_BY = 50


def train(
    hin: PathLike = "atomic.hin",
    *,
    output: PathLike = "teacher.model",
    model: str | None = None,
    selection: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    refit: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Train on `selection`: "vanilla", "atomic" or a file. By default `refined.yaml` if there, else vanilla.

    The default `model` is the one that the file names, else the best on validation rows of srgcn, ridge and their
    average; boosted trees join it if they help. With `refit` it is then trained again, on the validation labels too.
    """
    started = time.perf_counter()
    hin, output = Path(hin), Path(output)
    check_seed(seed)
    check_output(output, hin, Path(selection or DEFAULT_PATH), kind="teacher")
    with computing(device, threads) as chosen:
        card = make_teacher(load_graph(hin), hin, output, seed, chosen, model, selection, settings, refit)
    return {"output": str(output), **card.summary(), "seconds": time.perf_counter() - started}


def make_teacher(
    graph: Graph,
    hin: Path,
    output: Path,
    seed: int,
    device: torch.device,
    model: str | None = None,
    source: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    refit: bool = False,
    automatic: bool = False,
) -> Card:
    asked = None if model is None else ModelConfig.named(model, graph.has_links)
    selection, advice = choose_selection(source, graph.manifest, hin, asked.depth if asked else DEFAULT_DEPTH)
    config = _advised(graph, advice, asked, f"{source or DEFAULT_PATH}, teacher: ").changed(settings)
    config = config.sized(graph, selection, device)
    for name, each in config.members.items():
        if getattr(each, "mode", "full") != "full":
            log.info("%s trains in batches (mode=%s).", name, getattr(each, "mode", ""))
    teachers = config.fit(graph, selection, (graph.train, graph.valid), seed, device, "teacher")
    if len(teachers) > 1 and model is None and advice.model is None and len(graph.valid) >= ROWS_TO_CHOOSE_BY:
        losses = {name: each.held_out_loss(graph, graph.valid) for name, each in teachers.items()}
        config = config.only(min(losses, key=losses.__getitem__))
        log.info("Validation loss: %s.", "; ".join(f"{name} {loss:.4f}" for name, loss in losses.items()))
    teacher = teachers[config.name]
    if model is None and (advice.trees or advice.model is None):
        teacher, config = _with_trees(teacher, config, graph, seed, device)
    (calibration, metrics), curve = calibrate(teacher, graph), teacher.curve
    if refit:
        torch.manual_seed(seed)
        teacher = teacher.refitted(graph, "refit")
    card = Card(
        role="teacher",
        model=config.name,
        settings=config.settings(),
        seed=seed,
        graph=graph.manifest.fingerprint,
        task=graph.manifest.target.kind,
        classes=graph.manifest.target.classes,
        calibration=calibration,
        metrics=metrics,
        baseline=baseline(graph, {"valid": graph.valid}),
        epochs=teacher.epochs,
        curve=curve,
        refit=refit,
        selection=selection,
        selection_source=None if source is None else os.fspath(source),
        advice=advice,
        automatic=automatic,
        options=options_given(model=model, selection=source, set=settings, refit=refit, seed=seed),
    )
    save_model(output, weights_of(teacher), card)
    return card


def _with_trees(
    teacher: Teacher, config: ModelConfig, graph: Graph, seed: int, device: torch.device
) -> tuple[Teacher, ModelConfig]:
    if "trees" in config.members or len(graph.valid) < ROWS_TO_CHOOSE_BY or not may_help(graph):
        return teacher, config
    added = ModelConfig.named("trees")
    trees = added.fit(graph, teacher.selection, (graph.train, graph.valid), seed, device)["trees"]
    if together := blended(teacher, trees, graph):
        log.info("Boosted trees lower the validation loss, and join the teacher.")
        return together, ModelConfig(config.members | added.members)
    return teacher, config


def _advised(graph: Graph, advice: RecommendedConfig, asked: ModelConfig | None, where: str) -> ModelConfig:
    """The model asked for, else the one advised, with the advised settings of each of its members."""
    try:
        config = asked or ModelConfig.named(advice.model or default_models(graph), graph.has_links)
        tuned = [
            ModelConfig.named(name, graph.has_links).changed(each, "").members for name, each in advice.settings.items()
        ]
    except InputError as error:
        raise InputError(f"{where}{error}") from error
    known = {name: settings for members in tuned for name, settings in members.items()}
    return ModelConfig({name: known.get(name, settings) for name, settings in config.members.items()})
