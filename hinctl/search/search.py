"""The whole search, stage by stage."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import optuna
import torch

from hinctl.artifacts.refined import Advice, Rung, SearchRecord
from hinctl.errors import InputError
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection, vanilla
from hinctl.progress import log
from hinctl.search.folds import fold_count
from hinctl.search.rungs import Losses, best_of, cross_validate, spread_out
from hinctl.search.sieve import Sieve, size_cost
from hinctl.search.strategies import explore
from hinctl.search.trainer import Trainer
from hinctl.search.trial import Trial
from hinctl.search.tuning import Tuned, tune
from hinctl.search.worth import removal_costs
from hinctl.teachers import TEACHERS
from hinctl.teachers.design import DEFAULT_MODELS, Design

# How many candidates each rung takes from the one before. Vanilla joins them in every rung.
FIRST_RUNG, SECOND_RUNG, FINALISTS = 32, 8, 2


@dataclass(frozen=True)
class Plan:
    """What the user asked for."""

    budget: int
    seed: int
    strategy: str = "genetic"
    exact: bool = False
    tune: int = 0
    # None lets cross-validation choose among the default models and their average.
    model: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def design(self) -> Design:
        return Design.named(DEFAULT_MODELS if self.model is None else self.model).changed(self.settings)


@dataclass(frozen=True)
class Found:
    selection: Selection
    advice: Advice
    record: SearchRecord
    worth: list[dict[str, Any]]


class Search:
    def __init__(self, graph: Graph, plan: Plan, trainer: Trainer, device: torch.device) -> None:
        self.graph, self.plan, self.trainer, self.clock = graph, plan, trainer, trainer.clock
        self.baseline = vanilla(graph.manifest).live(graph.manifest)
        self.design, self.folds = plan.design(), fold_count(graph)
        # The first model stands for the whole on the lower rungs, and is the one that is tuned.
        self.lead = self.design.only(next(iter(self.design.members)))
        self.fixed = {key: value for key, value in self.lead.settings().items() if self._is_given(key)}
        self.narrow = self.lead if plan.exact else self.lead.changed(TEACHERS[self.lead.name].NARROW | self.fixed)
        self.sieve = Sieve(graph, plan.seed, device, self.clock.deadline("kernels"))
        self.rungs: list[Rung] = []

    def run(self) -> Found:
        plan = self.plan
        with _quiet_optuna():
            scorer, title = (self._exact_scores, "exact search") if plan.exact else (self.sieve_scores, "sieve")
            scores, genomes = explore(self.graph.manifest, plan.strategy, scorer, plan.budget, plan.seed, title)
            losses = self._halve(scores)
            judged = {each: min(self._eligible(of_each).values()) for each, of_each in losses.items()}
            winner = best_of(judged, self.baseline) if judged else self.baseline
            reached_finals = bool(losses) and self.design.name in losses[winner] and self.rungs[-1].name == "finals"
            tuned = self._tune(winner) if reached_finals else Tuned({})
        by_model = losses[winner] if reached_finals else {}
        model = min(eligible := self._eligible(by_model), key=eligible.__getitem__) if by_model else self.plan.model
        record = SearchRecord(
            budget=self.plan.budget,
            seed=self.plan.seed,
            strategy=self.plan.strategy,
            genomes=genomes,
            sieved=0 if self.plan.exact else len(scores),
            trained=self.rungs[0].candidates if self.rungs else 0,
            rungs=self.rungs,
            failed=len(self.trainer.failures),
            tuning_trials=tuned.trials,
            pruned=tuned.pruned,
            cut_short=self.clock.cut_short,
            loss=_rounded(judged.get(winner)),
            vanilla_loss=_rounded(judged.get(self.baseline)),
            models={name: round(loss, 4) for name, loss in by_model.items()},
        )
        worth = removal_costs(self.graph.manifest, winner, self._sieved)
        return Found(winner, self._advice(model, tuned), record, worth)

    def sieve_scores(self, selections: list[Selection]) -> dict[Selection, float]:
        return {
            each: self._sieved(each) + size_cost(self.graph, each)
            for each in selections
            if self.trainer.journal.get(self._sieve_key(each)) is not None or self.clock.allows("explore")
        }

    def _exact_scores(self, selections: list[Selection]) -> dict[Selection, float]:
        trials = [Trial(each, self.lead, 0, self.plan.seed) for each in selections]
        self.trainer.run(trials, "first", lambda: None)
        outcomes = {trial.selection: self.trainer.outcome(trial) for trial in trials}
        return {each: got["losses"].get(self.lead.name, float("inf")) for each, got in outcomes.items() if got}

    def _halve(self, scores: dict[Selection, float]) -> dict[Selection, Losses]:
        """The losses on the highest rung that could compare its candidates with vanilla."""
        candidates = list(scores) if self.plan.exact else spread_out(scores, FIRST_RUNG)
        standing: dict[Selection, Losses] = {}
        for name, design, folds, promoted in (
            ("first", self.narrow, 1, SECOND_RUNG),
            ("second", self.narrow, self.folds, FINALISTS),
            ("finals", self.design, self.folds, 0),
        ):
            entrants = dict.fromkeys([self.baseline, *candidates])
            title = name if name == "finals" else f"{name} rung"
            losses = cross_validate(self.trainer, entrants, design, folds, self.plan.seed, name, title)
            # Vanilla alone, for lack of time, would overrule a comparison with none.
            if not losses or (self.clock.cut_short and standing and len(losses) < min(2, len(entrants))):
                continue
            standing, narrow = losses, design is self.narrow and not self.plan.exact
            self.rungs.append(Rung(name=name, candidates=len(losses), folds=folds, model=design.name, narrow=narrow))
            others = {each: losses[each][design.name] for each in losses if each != self.baseline}
            candidates = sorted(others, key=others.__getitem__)[:promoted]
        if self.baseline in standing or not self.clock.cut_short:
            if not standing:
                self.trainer.journal.discard()
                raise InputError(f"Every training failed: {next(iter(self.trainer.failures.values()))}")
            return standing
        log.warning("There was no time to compare any candidate with vanilla, so vanilla stands.")
        return {}

    def _tune(self, winner: Selection) -> Tuned:
        outcomes = [
            self.trainer.outcome(Trial(winner, self.design, fold, self.plan.seed)) for fold in range(self.folds)
        ]
        known = [outcome["losses"][self.lead.name] for outcome in outcomes if outcome]
        return tune(self.trainer, winner, self.lead, self.fixed, known, self.plan.tune, self.plan.seed)

    def _advice(self, model: str | None, tuned: Tuned) -> Advice:
        settings = {
            name: {key: value for key, value in each.model_dump().items() if self._is_given(key, name)}
            for name, each in self.design.members.items()
        }
        settings[self.lead.name] |= tuned.settings
        return Advice(model=model, settings={name: each for name, each in settings.items() if each})

    def _eligible(self, losses: Losses) -> Losses:
        """A user who names an average gets that average."""
        return {self.design.name: losses[self.design.name]} if self.plan.model and len(losses) > 1 else losses

    def _is_given(self, key: str, model: str | None = None) -> bool:
        return key in self.plan.settings or f"{model or self.lead.name}.{key}" in self.plan.settings

    def _sieve_key(self, selection: Selection) -> str:
        return json.dumps(["sieve", selection.as_json(), len(self.sieve.terms), self.plan.seed])

    def _sieved(self, selection: Selection) -> float:
        key, journal = self._sieve_key(selection), self.trainer.journal
        if journal.get(key) is None:
            journal.put(key, self.sieve.score(selection))
        return journal.get(key)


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
