"""The whole search, stage by stage."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import optuna
import torch

from hinctl.artifacts.refined import RecommendedConfig, Rung, SearchRecord
from hinctl.errors import InputError
from hinctl.features.choice import aggregates_over_tables
from hinctl.graph.selection import Selection, atomic, vanilla
from hinctl.models.choice import default_models, possible_models, suits_trees
from hinctl.models.config import ModelConfig
from hinctl.models.gnn.network import Network
from hinctl.models.recommender import Recommender
from hinctl.models.registry import TEACHERS
from hinctl.progress import log
from hinctl.recommend.offered import as_read_by_signals
from hinctl.search.clock import STAGE_ENDS
from hinctl.search.importance import removal_costs
from hinctl.search.link_sieve import LinkSieve
from hinctl.search.rungs import Losses, best_of, cross_validate, diverse_best, in_order
from hinctl.search.runner import TrialRunner
from hinctl.search.sieve import Sieve, size_cost
from hinctl.search.signal_sieve import SignalSieve
from hinctl.search.strategies import MAX_SEARCH_DEPTH, explore
from hinctl.search.trial import Trial
from hinctl.search.tuning import Tuned, tune
from hinctl.tasks import LinkTask, Task
from hinctl.tasks.folds import fold_count

# How many candidates each rung takes from the one before. Vanilla joins them in every rung.
FIRST_RUNG, SECOND_RUNG, FINALISTS = 32, 8, 2
# Where a kind of task needs its own for a network: settings that make a training cheap, and what tuning tries first.
NARROW: dict[str, dict[str, Any]] = {
    "link": {
        "dropout": 0.1,
        "identity_dropout": 0,
        "output_layers": 1,
        "epochs": 80,
        "validate_every": 10,
        "patience": 10,
        "link_width": 32,
        "lr": 0.01,
        "averaging": 0.5,
    }
}
FIRST_TRIES: dict[str, list[dict[str, Any]]] = {
    "link": [
        {"output_layers": 1, "identity_dropout": 0.0, "width": 256, "lr": 0.001},
        {"dropout": 0.3, "identity_dropout": 0.0, "width": 256, "lr": 0.005},
        {"output_layers": 1, "identity_dropout": 0.5, "width": 128},
        {"dropout": 0.5, "identity_dropout": 0.5},
    ]
}


@dataclass(frozen=True)
class SearchConfig:
    """What the user asked for."""

    budget: int
    seed: int
    strategy: str = "genetic"
    exact: bool = False
    tune: int = 0
    # None lets cross-validation choose among the default models and their average.
    model: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def config(self, task: Task) -> ModelConfig:
        models = default_models(task) if self.model is None else self.model
        wanted = ModelConfig.named(models, task.KIND).members
        # Which models are the default must not decide whether a setting is valid.
        offered = ModelConfig.named(self.model or possible_models(task.KIND), task.KIND).members | wanted
        return ModelConfig(offered).changed(self.settings).only(*wanted)


@dataclass(frozen=True)
class Found:
    selection: Selection
    recommended: RecommendedConfig
    record: SearchRecord
    importance: list[dict[str, Any]]


class Search:
    def __init__(self, task: Task, options: SearchConfig, runner: TrialRunner, device: torch.device) -> None:
        self.task = task
        self.graph = graph = task.graph
        self.options = options
        self.runner = runner
        self.clock = runner.clock
        self.device = device
        self.config = options.config(task)
        self.folds = fold_count(task.valid)
        self.baseline = vanilla(graph.manifest, self.config.depth).live(graph.manifest)
        # One model stands for the whole on the lower rungs, and is the one that is tuned.
        self.lead = self.config.only(min(self.config.members, key=lambda name: not TEACHERS[name].CHOICES))
        self.fixed = self._given(self.lead.name)
        for_task = {key: value for key, value in NARROW.get(task.KIND, {}).items() if key in self.lead.settings()}
        narrowing = TEACHERS[self.lead.name].NARROW | for_task
        self.narrow = self.lead if options.exact else self.lead.changed(narrowing | self.fixed)
        self.tries_trees = options.model is None and suits_trees(task)
        # Only trees read a relation's aggregates, so they join the finals where there are any.
        self.final = self.config
        if self.tries_trees and (graph.isolates_rows or aggregates_over_tables(graph, self.baseline)):
            self.final = ModelConfig(self.config.members | ModelConfig.named("trees", task.KIND).members)
        self.rungs: list[Rung] = []
        # Each rung's, with the mode in which its entrants ran.
        self.sized: dict[str, ModelConfig] = {}

    @cached_property
    def sieve(self) -> Sieve | LinkSieve | SignalSieve:
        # Under the same time limit a rerun makes the same kernels, or none of its earlier scores would hold.
        key = f"kernels within {self.clock.limit}"
        journal = self.runner.journal
        deadline = math.inf if journal.get(key) else self.clock.deadline("tuning" if self.options.exact else "kernels")
        for_links = SignalSieve if issubclass(TEACHERS[self.lead.name], Recommender) else LinkSieve
        kind: Any = for_links if isinstance(self.task, LinkTask) else Sieve
        sieve = kind(self.task, self.options.seed, self.device, deadline, journal.get(key))
        journal.put(key, sieve.size)
        self.clock.cut_short |= not sieve.is_whole
        return sieve

    def run(self) -> Found:
        options = self.options
        with _quiet_optuna():
            scorer, title = (self._exact_scores, "exact search") if options.exact else (self.sieve_scores, "sieve")
            scores, genomes = explore(
                self.graph.manifest, options.strategy, scorer, options.budget, options.seed, title
            )
            losses = self._halve(scores)
            judged = {selection: min(self._eligible(by_name).values()) for selection, by_name in losses.items()}
            winner = best_of(judged, self.baseline) if judged else self.baseline
            by_model = losses[winner] if self.rungs and self.rungs[-1].name == "finals" else {}
            without_trees = {
                name: loss for name, loss in by_model.items() if self.final is self.config or name != self.final.name
            }
            model = min(self._eligible(without_trees), key=by_model.__getitem__) if by_model else options.model
            is_tuned = bool(by_model) and self.lead.name in str(model).split(",")
            tuned = self._tune(winner) if is_tuned else Tuned({})
        if issubclass(TEACHERS[self.lead.name], Recommender):
            winner = as_read_by_signals(winner, self.graph.manifest)
        importance = removal_costs(self.graph.manifest, winner, self._sieved if self.sieve.is_whole else None)
        costs: dict[str, dict[str, float]] = {"node": {}, "edge": {}}
        for part in importance:
            if part["cost"] is not None:
                costs[part["switch"]][part["name"]] = part["cost"]
        record = SearchRecord(
            budget=options.budget,
            seed=options.seed,
            strategy=options.strategy,
            genomes=genomes,
            sieved=0 if options.exact else len(scores),
            trained=self.rungs[0].candidates if self.rungs else 0,
            rungs=self.rungs,
            failed=len(self.runner.failures),
            tuning_trials=tuned.trials,
            pruned=tuned.pruned,
            cut_short=self.clock.cut_short,
            loss=_rounded(judged.get(winner)),
            vanilla_loss=_rounded(judged.get(self.baseline)),
            models={name: round(loss, 4) for name, loss in by_model.items()},
            progress=_records(scores.values()),
            costs=costs,
        )
        settings = {name: self._given(name) for name in self.config.members}
        settings[self.lead.name] |= tuned.settings
        recommended = RecommendedConfig(
            model=model,
            trees=self.tries_trees,
            settings={name: of_model for name, of_model in settings.items() if of_model},
        )
        return Found(winner, recommended, record, importance)

    def sieve_scores(self, selections: list[Selection]) -> dict[Selection, float]:
        return {
            selection: self._sieved(selection) + size_cost(self.graph, selection)
            for selection in selections
            if self.runner.journal.get(self._sieve_key(selection)) is not None or self.clock.allows("explore")
        }

    def _exact_scores(self, selections: list[Selection]) -> dict[Selection, float]:
        config = self._in_one_mode(self.lead, [atomic(self.graph.manifest, MAX_SEARCH_DEPTH)])
        trials = [Trial(selection, config, 0, self.options.seed) for selection in selections]
        self.runner.run(trials, "first", lambda: None)
        outcomes = {trial.selection: self.runner.outcome(trial) for trial in trials}
        return {
            selection: got["losses"].get(self.lead.name, float("inf")) for selection, got in outcomes.items() if got
        }

    def _halve(self, scores: dict[Selection, float]) -> dict[Selection, Losses]:
        """The losses on the highest rung that compared vanilla with a challenger. Empty if there was no time."""
        first = len(scores) if self.options.exact else FIRST_RUNG
        challengers = [selection for selection in diverse_best(scores, 2 * first) if selection != self.baseline]
        challengers = list(dict.fromkeys([*self._simplest(), *challengers]))
        standing: dict[Selection, Losses] = {}
        for name, config, folds, places in (
            ("first", self.narrow, 1, first),
            ("second", self.narrow, self.folds, SECOND_RUNG),
            ("finals", self.final, self.folds, FINALISTS),
        ):
            losses = self._climb(name, challengers, places, config, folds)
            if not losses or (self.baseline in standing and self.baseline not in losses):
                break
            standing = losses
            narrow = config is self.narrow and not self.options.exact
            of_challengers = {selection: losses[selection][config.name] for selection in losses}
            of_vanilla = _rounded(of_challengers.pop(self.baseline, None))
            shape = {"candidates": len(losses), "folds": folds, "model": config.name, "narrow": narrow}
            ranked = sorted(round(loss, 4) for loss in of_challengers.values())
            self.rungs.append(Rung(name=name, **shape, vanilla_loss=of_vanilla, losses=ranked))
            challengers = in_order(of_challengers)
        if not standing and not self.clock.cut_short:
            self.runner.journal.discard()
            remedy = "Try a smaller model, as with --set width=16, or fewer --threads."
            raise InputError(f"Every training failed: {next(iter(self.runner.failures.values()))}. {remedy}")
        if not standing:
            log.warning("There was no time to compare any candidate with vanilla, so vanilla stands.")
        return standing

    def _simplest(self) -> list[Selection]:
        """One type's identities with no messages, where the sieve would pass them over."""
        if self.options.exact or not self.sieve.PASSES_SIMPLEST:
            return []
        lone = (Selection((name,), (), 0).live(self.graph.manifest) for name in self.graph.sizes)
        scores = self.sieve_scores([selection for selection in lone if selection.nodes])
        return sorted(scores, key=scores.__getitem__)[:SECOND_RUNG]

    def _climb(
        self, rung: str, challengers: list[Selection], places: int, config: ModelConfig, folds: int
    ) -> dict[Selection, Losses]:
        """Train vanilla and the first challengers. Empty unless time allowed for vanilla and at least one of those."""
        seed = self.options.seed
        title = rung if rung == "finals" else f"{rung} rung"

        config = self.sized[rung] = self._in_one_mode(config, [self.baseline, *challengers[:places]])

        def has_failed(candidate: Selection) -> bool:
            return any(Trial(candidate, config, fold, seed).key in self.runner.failures for fold in range(folds))

        # Without a comparison it takes the time of the stages after it. A challenger that fails makes way for the next.
        for stage in list(STAGE_ENDS)[list(STAGE_ENDS).index(rung) :]:
            for _ in range(2):
                able = [candidate for candidate in challengers if not has_failed(candidate)]
                entrants = [self.baseline, *able[:places]]
                losses = cross_validate(self.runner, entrants, config, folds, seed, stage, title)
                if not losses:
                    break
            unfinished = [candidate for candidate in entrants if candidate not in losses and not has_failed(candidate)]
            if not unfinished or (self.baseline not in unfinished and losses.keys() - {self.baseline}):
                return losses
        return {}

    def _in_one_mode(self, config: ModelConfig, entrants: list[Selection]) -> ModelConfig:
        """So that a rung compares selections and not modes. Where not all fit, each trial finds its own or fails."""
        with suppress(InputError):
            return config.sized(self.task, entrants, self.device)
        return config

    def _tune(self, winner: Selection) -> Tuned:
        finals = self.sized["finals"]
        seed = self.options.seed
        outcomes = [self.runner.outcome(Trial(winner, finals, fold, seed)) for fold in range(self.folds)]
        known = [outcome["losses"][self.lead.name] for outcome in outcomes if outcome]
        firsts = TEACHERS[self.lead.name].FIRST_TRIES
        if issubclass(TEACHERS[self.lead.name], Network):
            firsts = FIRST_TRIES.get(self.task.KIND, firsts)
        config = finals.only(self.lead.name)
        return tune(self.runner, winner, config, self.fixed, firsts, known, self.options.tune, seed)

    def _eligible(self, losses: Losses) -> Losses:
        """A user who names an average gets that average."""
        return {self.config.name: losses[self.config.name]} if self.options.model and len(losses) > 1 else losses

    def _given(self, model: str) -> dict[str, Any]:
        """The settings of one model that the user fixed."""
        given = self.options.settings
        settings = self.config.members[model].model_dump()
        return {key: value for key, value in settings.items() if key in given or f"{model}.{key}" in given}

    def _sieve_key(self, selection: Selection) -> str:
        return json.dumps(["sieve", selection.as_json(), self.sieve.size, self.options.seed])

    def _sieved(self, selection: Selection) -> float:
        key = self._sieve_key(selection)
        journal = self.runner.journal
        if journal.get(key) is None:
            journal.put(key, self.sieve.score(selection))
        return journal.get(key)


def _records(scores: Iterable[float]) -> list[tuple[int, float]]:
    records = []
    best = math.inf
    for number, score in enumerate(scores, 1):
        if round(score, 4) < best:
            best = round(score, 4)
            records.append((number, best))
    return records


def _rounded(loss: float | None) -> float | None:
    return None if loss is None else round(loss, 4)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
