"""Tuning one model's settings on the winner, with Optuna's TPE. A trial that falls behind is pruned."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, IntDistribution

from hinctl.graph.selection import Selection
from hinctl.models.config import ModelConfig
from hinctl.models.registry import TEACHERS
from hinctl.progress import log, progress
from hinctl.search.rungs import TIE
from hinctl.search.runner import TrialRunner
from hinctl.search.trial import Trial

# Trials run in rounds of a fixed size, so that the result does not depend on the number of workers.
MIN_ROUND_SIZE, MAX_ROUNDS = 4, 16
# A trial is pruned when it is this far behind the best on the folds so far, as a share, divided by their number.
PRUNING_MARGIN = 0.01


@dataclass(frozen=True)
class Tuned:
    # Empty unless they beat the defaults by more than a tie.
    settings: dict[str, Any]
    trials: int = 0
    pruned: int = 0


def tune(
    runner: TrialRunner,
    selection: Selection,
    config: ModelConfig,
    fixed: Collection[str],
    firsts: list[dict[str, Any]],
    known: list[float],
    count: int,
    seed: int,
) -> Tuned:
    """`config` has one member, whose loss on each fold is `known`. Its `fixed` settings stay as they are.

    `firsts` are the changes to try before any that TPE proposes.
    """
    kind = TEACHERS[config.name]
    defaults = config.settings()
    choices = {key: sorted({*values, defaults[key]}) for key, values in kind.CHOICES.items() if key not in fixed}
    if not choices or not count:
        if count:
            log.info("%s has no settings left to tune.", config.name)
        return Tuned({})
    places: dict[str, BaseDistribution] = {key: IntDistribution(0, len(values) - 1) for key, values in choices.items()}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    for first in [{}, *(changes for changes in firsts if changes.keys() & choices.keys())]:
        study.enqueue_trial({key: values.index((defaults | first)[key]) for key, values in choices.items()})
    study.tell(study.ask(places), fmean(known))
    best = dict[str, Any]()
    best_losses = known
    tried = 0
    pruned = 0
    size = max(MIN_ROUND_SIZE, count // MAX_ROUNDS)
    with progress("tuning", count) as advance:
        for start in range(0, count, size):
            asked = [study.ask(places) for _ in range(min(size, count - start))]
            settings = [{key: choices[key][place] for key, place in trial.params.items()} for trial in asked]
            raced = _race(runner, selection, [config.changed(changes) for changes in settings], best_losses, seed)
            for trial, changes, losses in zip(asked, settings, raced, strict=True):
                # A pruned trial is judged by how far it was behind on the folds that it had.
                behind = fmean(losses) - fmean(best_losses[: len(losses)]) if losses else float("inf")
                study.tell(trial, fmean(best_losses) + behind)
                if losses:
                    tried += 1
                if 0 < len(losses) < len(known):
                    pruned += 1
                if len(losses) == len(known) and behind < 0:
                    best, best_losses = changes, losses
                advance(f"best loss {fmean(best_losses):.4f}")
            if not runner.clock.seconds_left() and runner.clock.cut_short:
                break
    is_better = fmean(best_losses) < fmean(known) - TIE * abs(fmean(known))
    return Tuned({key: value for key, value in best.items() if is_better and value != defaults[key]}, tried, pruned)


def _race(
    runner: TrialRunner, selection: Selection, configs: list[ModelConfig], best: list[float], seed: int
) -> list[list[float]]:
    """Each configuration's loss on each fold, until it is pruned or fails."""
    losses: list[list[float]] = [[] for _ in configs]
    for fold in range(len(best)):
        bound = sum(best[:fold]) + PRUNING_MARGIN * abs(fmean(best))
        trials = {
            index: Trial(selection, config, fold, seed)
            for index, config in enumerate(configs)
            if len(losses[index]) == fold and sum(losses[index]) <= bound
        }
        runner.run(list(trials.values()), "tuning", lambda: None)
        for index, trial in trials.items():
            if (outcome := runner.outcome(trial)) and not outcome["failure"]:
                losses[index].append(outcome["losses"][trial.config.name])
    return losses
