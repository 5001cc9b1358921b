"""A teacher from a user's options to its file, and back."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from hinctl.artifacts.card import FORMAT_VERSION, Card, read_arrays, read_card, save_model
from hinctl.artifacts.refined import DEFAULT_PATH, RecommendedConfig, choose_selection, default_selections
from hinctl.errors import InputError
from hinctl.files import PathLike
from hinctl.graph.selection import DEFAULT_DEPTH, Selection
from hinctl.models.choice import Contest, best_teacher, default_models, possible_models, suits_trees
from hinctl.models.config import ModelConfig
from hinctl.models.cross_validation import cross_validated
from hinctl.models.format1 import migrated
from hinctl.models.model import Model
from hinctl.models.telling_inputs import telling_inputs
from hinctl.options import options_given
from hinctl.progress import log
from hinctl.tasks import Task


@dataclass(frozen=True)
class TeacherOptions:
    """What `train` was told."""

    seed: int = 0
    model: str | None = None
    selection: PathLike | None = None
    settings: Mapping[str, Any] | None = None
    refit: bool = False

    def selections(self, task: Task, hin: Path) -> tuple[dict[str, Selection], RecommendedConfig]:
        """Those to choose among, by name, and what a selection's file recommends."""
        manifest = task.graph.manifest
        is_open = self.selection == "auto" or (self.selection is None and not DEFAULT_PATH.exists())
        if is_open and self.model is None:
            return default_selections(manifest), RecommendedConfig()
        depth = DEFAULT_DEPTH if self.model is None else ModelConfig.named(self.model, task.KIND).depth
        selection, advice = choose_selection("vanilla" if is_open else self.selection, manifest, hin, depth)
        return {"": selection}, advice


def train_teacher(
    task: Task, hin: Path, output: Path, options: TeacherOptions, device: torch.device, automatic: bool = False
) -> Card:
    selections, advice = options.selections(task, hin)
    config = _config(task, options, advice)
    examples = task.train, task.valid
    if options.model is None:
        contest = Contest(task, examples, options.seed, device, "teacher")
        teacher = best_teacher(contest, config, selections, chooses=advice.model is None)
    else:
        config = config.sized(task, [selections[""]], device)
        for name, settings in config.members.items():
            if (mode := getattr(settings, "mode", "full")) != "full":
                log.info("%s trains in batches (mode=%s).", name, mode)
        teacher = config.fit(task, selections[""], examples, options.seed, device, "teacher")
    calibration, metrics = task.calibrate(teacher)
    given = {"model": options.model, "selection": options.selection, "set": options.settings}
    card = Card(
        format_version=FORMAT_VERSION,
        role="teacher",
        model=teacher.name,
        settings=ModelConfig.of(teacher).settings(),
        seed=options.seed,
        graph=task.graph.manifest.fingerprint,
        task=task.KIND,
        classes=task.graph.manifest.target.classes,
        calibration=calibration,
        metrics={"valid": metrics},
        metric=task.headline_metric,
        cross_validated=cross_validated(teacher, options.seed),
        telling_inputs=telling_inputs(teacher, metrics, options.seed),
        baseline=task.baseline_summary(),
        epochs=teacher.epochs,
        curve=teacher.curve,
        refit=options.refit,
        selection=teacher.selection,
        selection_source=None if options.selection is None else os.fspath(options.selection),
        advice=advice,
        automatic=automatic,
        options=options_given(**given, refit=options.refit, seed=options.seed),
    )
    card.warn_if_constant()
    if options.refit:
        torch.manual_seed(options.seed)
        teacher = teacher.refitted("refit")
    card.features = [feature.name(task.graph.manifest) for feature in teacher.importances()]
    save_model(output, teacher.save(), card)
    return card


def current_teacher(task: Task, hin: Path, path: Path, is_default: bool, seed: int, device: torch.device) -> Card:
    """A user's teacher is never replaced. The one that distill made itself is, when it no longer fits."""
    manifest = task.graph.manifest
    card = read_card(path) if path.exists() or not is_default else None
    if card and not (is_default and card.automatic):
        if card.role != "teacher":
            raise InputError(f"{path} is a student. Give --teacher a file that 'hinctl train' wrote.")
        card.check_graph(path, manifest, hin)
        source = card.selection_source or str(DEFAULT_PATH)
        if Path(source).is_file() and choose_selection(source, manifest, hin)[0] != card.selection:
            raise InputError(
                f"{path} was trained on an earlier selection than {source}. Run: {card.command(path, hin)}"
            )
        return card
    options = TeacherOptions(seed)
    selections, advice = options.selections(task, hin)
    is_same = card and (card.graph, card.advice, card.seed) == (manifest.fingerprint, advice, seed)
    if card and is_same and card.selection in selections.values():
        return card
    log.info("Training %s %s.", path, "again, for the current graph, selection and seed" if card else "first")
    return train_teacher(task, hin, path, options, device, automatic=True)


def load_teacher(path: Path, card: Card, task: Task, device: torch.device) -> Model:
    built = ModelConfig.named(card.model, card.task).changed(card.settings, f"{path}: ").build(task, card.selection)
    teacher, arrays = migrated(card, built, read_arrays(path, card))
    try:
        teacher.load(arrays)
    except (KeyError, ValueError) as error:
        raise InputError(f"The weights in {path} do not fit its own description. Train it again.") from error
    return teacher.on(device)


def _config(task: Task, options: TeacherOptions, advice: RecommendedConfig) -> ModelConfig:
    """The models that were named, else the recommended ones, else the default ones; with their settings."""
    where = f"{options.selection or DEFAULT_PATH}, teacher: "
    try:
        recommended = ModelConfig.named(advice.model or default_models(task), task.KIND)
        tuned = [ModelConfig.named(name, task.KIND).changed(given, "") for name, given in advice.settings.items()]
    except InputError as error:
        raise InputError(f"{where}{error}") from error
    if options.model is not None:
        wanted = offered = ModelConfig.named(options.model, task.KIND).members
    else:
        tries_trees = advice.trees or advice.model is None
        trees = ModelConfig.named("trees", task.KIND).members if tries_trees and suits_trees(task) else {}
        wanted = recommended.members | trees
        # What a search chose must not decide whether a setting is valid.
        offered = ModelConfig.named(possible_models(task.KIND), task.KIND).members | wanted
    known = {name: settings for config in tuned for name, settings in config.members.items() if name in offered}
    return ModelConfig(offered | known).changed(options.settings).only(*wanted)
