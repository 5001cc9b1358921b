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
from hinctl.models.choice import default_models, suits_trees
from hinctl.models.config import ModelConfig
from hinctl.models.registry import TEACHERS
from hinctl.progress import log
from hinctl.search.clock import STAGE_ENDS
from hinctl.search.importance import removal_costs
from hinctl.search.link_sieve import LinkSieve
from hinctl.search.rungs import Losses, best_of, cross_validate, in_order, spread_out
from hinctl.search.runner import TrialRunner
from hinctl.search.sieve import Sieve, size_cost
from hinctl.search.strategies import DEEPEST, explore
from hinctl.search.trial import Trial
from hinctl.search.tuning import Tuned, tune
from hinctl.tasks import Task
from hinctl.tasks.folds import fold_count

# How many candidates each rung takes from the one before. Vanilla joins them in every rung.
FIRST_RUNG, SECOND_RUNG, FINALISTS = 32, 8, 2
# Where a kind of task needs its own: the sieve, settings that make a training cheap, and what tuning tries first.
SIEVES: dict[str, Any] = {"link": LinkSieve}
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
        {"output_layers": 1},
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
        return ModelConfig.named(models, task.KIND).changed(self.settings)


@dataclass(frozen=True)
class Found:
    selection: Selection
    advice: RecommendedConfig
    record: SearchRecord
    worth: list[dict[str, Any]]


class Search:
    def __init__(self, task: Task, plan: SearchConfig, runner: TrialRunner, device: torch.device) -> None:
        self.task = task
        self.graph = graph = task.graph
        self.plan = plan
        self.runner = runner
        self.clock = runner.clock
        self.device = device
        self.config = plan.config(task)
        self.folds = fold_count(task.valid)
        self.baseline = vanilla(graph.manifest, self.config.depth).live(graph.manifest)
        # One model stands for the whole on the lower rungs, and is the one that is tuned.
        self.lead = self.config.only(min(self.config.members, key=lambda name: not TEACHERS[name].CHOICES))
        self.fixed = self._given(self.lead.name)
        for_task = {key: value for key, value in NARROW.get(task.KIND, {}).items() if key in self.lead.settings()}
        narrowing = TEACHERS[self.lead.name].NARROW | for_task
        self.narrow = self.lead if plan.exact else self.lead.changed(narrowing | self.fixed)
        self.tries_trees = plan.model is None and suits_trees(task)
        # Only trees can tell what a relation's aggregates are worth, so they are in the finals where there are any.
        self.final = self.config
        if self.tries_trees and aggregates_over_tables(graph, self.baseline):
            self.final = ModelConfig(self.config.members | ModelConfig.named("trees", task.KIND).members)
        self.rungs: list[Rung] = []
        # Each rung's, with the mode in which its entrants ran.
        self.sized: dict[str, ModelConfig] = {}

    @cached_property
    def sieve(self) -> Sieve | LinkSieve:
        # Under the same time limit a rerun makes the same kernels, or none of its earlier scores would hold.
        key, journal = f"kernels within {self.clock.limit}", self.runner.journal
        deadline = math.inf if journal.get(key) else self.clock.deadline("tuning" if self.plan.exact else "kernels")
        sieve = SIEVES.get(self.task.KIND, Sieve)(self.task, self.plan.seed, self.device, deadline, journal.get(key))
        journal.put(key, sieve.size)
        self.clock.cut_short |= not sieve.is_whole
        return sieve

    def run(self) -> Found:
        plan = self.plan
        with _quiet_optuna():
            scorer, title = (self._exact_scores, "exact search") if plan.exact else (self.sieve_scores, "sieve")
            scores, genomes = explore(self.graph.manifest, plan.strategy, scorer, plan.budget, plan.seed, title)
            losses = self._halve(scores)
            judged = {each: min(self._eligible(of_each).values()) for each, of_each in losses.items()}
            winner = best_of(judged, self.baseline) if judged else self.baseline
            by_model = losses[winner] if self.rungs and self.rungs[-1].name == "finals" else {}
            without_trees = {
                name: loss for name, loss in by_model.items() if self.final is self.config or name != self.final.name
            }
            model = min(self._eligible(without_trees), key=by_model.__getitem__) if by_model else plan.model
            is_tuned = bool(by_model) and self.lead.name in str(model).split(",")
            tuned = self._tune(winner) if is_tuned else Tuned({})
        worth = removal_costs(self.graph.manifest, winner, self._sieved if self.sieve.is_whole else None)
        record = SearchRecord(
            budget=plan.budget,
            seed=plan.seed,
            strategy=plan.strategy,
            genomes=genomes,
            sieved=0 if plan.exact else len(scores),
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
            costs={
                switch: {
                    each["name"]: each["cost"]
                    for each in worth
                    if each["switch"] == switch and each["cost"] is not None
                }
                for switch in ("node", "edge")
            },
        )
        settings = {name: self._given(name) for name in self.config.members}
        settings[self.lead.name] |= tuned.settings
        advice = RecommendedConfig(
            model=model,
            trees=self.tries_trees,
            settings={name: each for name, each in settings.items() if each},
        )
        return Found(winner, advice, record, worth)

    def sieve_scores(self, selections: list[Selection]) -> dict[Selection, float]:
        return {
            each: self._sieved(each) + size_cost(self.graph, each)
            for each in selections
            if self.runner.journal.get(self._sieve_key(each)) is not None or self.clock.allows("explore")
        }

    def _exact_scores(self, selections: list[Selection]) -> dict[Selection, float]:
        config = self._in_one_mode(self.lead, [atomic(self.graph.manifest, DEEPEST)])
        trials = [Trial(each, config, 0, self.plan.seed) for each in selections]
        self.runner.run(trials, "first", lambda: None)
        outcomes = {trial.selection: self.runner.outcome(trial) for trial in trials}
        return {each: got["losses"].get(self.lead.name, float("inf")) for each, got in outcomes.items() if got}

    def _halve(self, scores: dict[Selection, float]) -> dict[Selection, Losses]:
        """The losses on the highest rung that compared vanilla with a rival. Empty if there was no time for one."""
        first = len(scores) if self.plan.exact else FIRST_RUNG
        rivals = [each for each in spread_out(scores, 2 * first) if each != self.baseline]
        rivals = list(dict.fromkeys([*self._simplest(), *rivals]))
        standing: dict[Selection, Losses] = {}
        for name, config, folds, places in (
            ("first", self.narrow, 1, first),
            ("second", self.narrow, self.folds, SECOND_RUNG),
            ("finals", self.final, self.folds, FINALISTS),
        ):
            losses = self._climb(name, rivals, places, config, folds)
            if not losses or (self.baseline in standing and self.baseline not in losses):
                break
            standing, narrow = losses, config is self.narrow and not self.plan.exact
            of_rivals = {each: losses[each][config.name] for each in losses}
            of_vanilla = _rounded(of_rivals.pop(self.baseline, None))
            shape = {"candidates": len(losses), "folds": folds, "model": config.name, "narrow": narrow}
            ranked = sorted(round(loss, 4) for loss in of_rivals.values())
            self.rungs.append(Rung(name=name, **shape, vanilla_loss=of_vanilla, losses=ranked))
            rivals = in_order(of_rivals)
        if not standing and not self.clock.cut_short:
            self.runner.journal.discard()
            remedy = "Try a smaller model, as with --set width=16, or fewer --threads."
            raise InputError(f"Every training failed: {next(iter(self.runner.failures.values()))}. {remedy}")
        if not standing:
            log.warning("There was no time to compare any candidate with vanilla, so vanilla stands.")
        return standing

    def _simplest(self) -> list[Selection]:
        """One type's identities with no messages, where the sieve would pass them over."""
        if self.plan.exact or not self.sieve.PASSES_SIMPLEST:
            return []
        lone = (Selection((name,), (), 0).live(self.graph.manifest) for name in self.graph.sizes)
        scores = self.sieve_scores([each for each in lone if each.nodes])
        return sorted(scores, key=scores.__getitem__)[:SECOND_RUNG]

    def _climb(
        self, rung: str, rivals: list[Selection], places: int, config: ModelConfig, folds: int
    ) -> dict[Selection, Losses]:
        """Train vanilla and the first rivals. Empty unless time allowed for vanilla and at least one of those."""
        seed, title = self.plan.seed, rung if rung == "finals" else f"{rung} rung"

        config = self.sized[rung] = self._in_one_mode(config, [self.baseline, *rivals[:places]])

        def has_failed(candidate: Selection) -> bool:
            return any(Trial(candidate, config, fold, seed).key in self.runner.failures for fold in range(folds))

        # Without a comparison it takes the time of the stages after it. A rival that fails makes way for the next.
        for stage in list(STAGE_ENDS)[list(STAGE_ENDS).index(rung) :]:
            for _ in range(2):
                entrants = [self.baseline, *[each for each in rivals if not has_failed(each)][:places]]
                losses = cross_validate(self.runner, entrants, config, folds, seed, stage, title)
                if not losses:
                    break
            unfinished = [each for each in entrants if each not in losses and not has_failed(each)]
            if not unfinished or (self.baseline not in unfinished and losses.keys() - {self.baseline}):
                return losses
        return {}

    def _in_one_mode(self, config: ModelConfig, entrants: list[Selection]) -> ModelConfig:
        """So that a rung compares selections and not modes. Where not all fit, each trial finds its own or fails."""
        with suppress(InputError):
            return config.sized(self.task, entrants, self.device)
        return config

    def _tune(self, winner: Selection) -> Tuned:
        outcomes = [
            self.runner.outcome(Trial(winner, self.sized["finals"], fold, self.plan.seed)) for fold in range(self.folds)
        ]
        known = [outcome["losses"][self.lead.name] for outcome in outcomes if outcome]
        firsts = FIRST_TRIES.get(self.task.KIND, TEACHERS[self.lead.name].FIRST_TRIES)
        return tune(
            self.runner,
            winner,
            self.sized["finals"].only(self.lead.name),
            self.fixed,
            firsts,
            known,
            self.plan.tune,
            self.plan.seed,
        )

    def _eligible(self, losses: Losses) -> Losses:
        """A user who names an average gets that average."""
        return {self.config.name: losses[self.config.name]} if self.plan.model and len(losses) > 1 else losses

    def _given(self, model: str) -> dict[str, Any]:
        """The settings of one model that the user fixed."""
        given, settings = self.plan.settings, self.config.members[model].model_dump()
        return {key: value for key, value in settings.items() if key in given or f"{model}.{key}" in given}

    def _sieve_key(self, selection: Selection) -> str:
        return json.dumps(["sieve", selection.as_json(), self.sieve.size, self.plan.seed])

    def _sieved(self, selection: Selection) -> float:
        key, journal = self._sieve_key(selection), self.runner.journal
        if journal.get(key) is None:
            journal.put(key, self.sieve.score(selection))
        return journal.get(key)


def _records(scores: Iterable[float]) -> list[tuple[int, float]]:
    records, best = [], math.inf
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
