"""Successive halving: which candidates go on to the next rung, and which one wins."""

from collections.abc import Iterable
from statistics import fmean

from hinctl.graph.selection import Selection
from hinctl.models.config import ModelConfig
from hinctl.progress import progress
from hinctl.search.runner import TrialRunner
from hinctl.search.trial import Trial

# The sieve's best differ in a switch or two that hardly matter. Training near copies would only compare noise.
MIN_DIFFERENCE = 3
# Losses this close to each other, as a share, are a tie.
TIE = 0.002

# A candidate's mean held-out loss under the whole ensemble and under each of its members.
Losses = dict[str, float]


def diverse_best(scores: dict[Selection, float], count: int) -> list[Selection]:
    """The best candidates that are not near copies of a better one; near copies only where those are too few."""
    ranked = sorted(scores, key=scores.__getitem__)
    chosen = list[Selection]()
    for min_difference in range(MIN_DIFFERENCE, 0, -1):
        for candidate in ranked:
            if len(chosen) < count and all(_difference(candidate, other) >= min_difference for other in chosen):
                chosen.append(candidate)
    return chosen


def cross_validate(
    runner: TrialRunner,
    candidates: Iterable[Selection],
    config: ModelConfig,
    folds: int,
    seed: int,
    stage: str,
    title: str | None,
) -> dict[Selection, Losses]:
    """The losses of each candidate that finished every fold. All meet the same folds and random numbers."""
    trials = {candidate: [Trial(candidate, config, fold, seed) for fold in range(folds)] for candidate in candidates}
    results: dict[Selection, Losses] = {}

    def done() -> None:
        for candidate in trials:
            if candidate not in results and (losses := mean_losses(candidate)):
                results[candidate] = losses
        best = min((losses[config.name] for losses in results.values()), default=None)
        advance("" if best is None else f"best loss {best:.4f}")

    def mean_losses(candidate: Selection) -> Losses:
        by_fold = [outcome["losses"] for trial in trials[candidate] if (outcome := runner.outcome(trial))]
        if len(by_fold) < folds or not all(by_fold):
            return {}
        return {name: fmean(losses[name] for losses in by_fold) for name in by_fold[0]}

    with progress(title, len(trials) * folds) as advance:
        runner.run([trial for of_candidate in trials.values() for trial in of_candidate], stage, done)
    return {candidate: results[candidate] for candidate in trials if candidate in results}


def best_of(losses: dict[Selection, float], baseline: Selection | None) -> Selection:
    """The smallest of the candidates that tie for the least loss and do not lose to the baseline."""
    lowest = min(losses.values())
    bound = min(lowest + TIE * abs(lowest), losses[baseline] if baseline in losses else float("inf"))
    tied = [candidate for candidate in losses if losses[candidate] <= bound]
    return min(tied, key=lambda candidate: (candidate.size, losses[candidate]))


def in_order(losses: dict[Selection, float]) -> list[Selection]:
    """Best first, and the smaller first in a tie."""
    left = dict(losses)
    order = []
    while left:
        order.append(best_of(left, None))
        del left[order[-1]]
    return order


def _difference(first: Selection, second: Selection) -> int:
    switches = len(set(first.nodes) ^ set(second.nodes)) + len(set(first.edges) ^ set(second.edges))
    return switches + abs(first.depth - second.depth)
