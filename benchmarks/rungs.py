"""How well each rung ranks the next, and the strategies at equal budget: python -m benchmarks.rungs HIN"""

import argparse
from contextlib import closing
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import optuna
from scipy.stats import spearmanr

from benchmarks.common import machine, spread
from hinctl.device import computing
from hinctl.search.clock import Clock
from hinctl.search.journal import Journal
from hinctl.search.rungs import cross_validate, diverse_best
from hinctl.search.runner import TrialRunner
from hinctl.search.search import FIRST_RUNG, Search, SearchConfig
from hinctl.search.strategies import STRATEGIES, explore
from hinctl.search.workers import LocalWorkers
from hinctl.tasks import load_task

RANDOM_CANDIDATES, IN_FINALS = 16, 8


def explored(search, strategy, budget, seed):
    return explore(search.graph.manifest, strategy, search.sieve_scores, budget, seed)[0]


def losses(search, candidates, config, folds):
    by_candidate = cross_validate(search.runner, candidates, config, folds, 0, "finals", None)
    return {candidate: by_model[config.name] for candidate, by_model in by_candidate.items()}


def ranking(search, title, scores):
    first = losses(search, scores, search.narrow, 1)
    second = losses(search, scores, search.narrow, search.folds)
    # The second rung includes the first one's fold, which would agree with itself.
    other_folds = {candidate: second[candidate] * search.folds - first[candidate] for candidate in second}
    ranked = sorted(second, key=second.get)
    finals = losses(search, ranked[:: len(ranked) // IN_FINALS], search.config, search.folds)
    pairs = (scores, first), (scores, second), (first, other_folds), (second, finals)
    cells = [
        f"{spearmanr([low[candidate] for candidate in high], list(high.values())).statistic:.2f}" for low, high in pairs
    ]
    extremes = f"{min(finals.values()):.3f} to {max(finals.values()):.3f}"
    print(f"| {len(scores)} {title} | {' | '.join(cells)} | {extremes} |", flush=True)


def compare_strategies(search, budget, seeds):
    print("\n| Strategy | Distinct candidates | Best sieve score | Second-rung loss of its best 2 |\n|---|---|---|---|")
    for strategy in STRATEGIES:
        runs = [explored(search, strategy, budget, seed) for seed in range(seeds)]
        trained = [fmean(losses(search, diverse_best(run, 2), search.narrow, search.folds).values()) for run in runs]
        counts, best = spread([len(run) for run in runs], 0), spread([min(run.values()) for run in runs], 4)
        print(f"| {strategy} | {counts} | {best} | {spread(trained, 4)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hin", type=Path)
    parser.add_argument("--budget", type=int, default=256)
    parser.add_argument("--seeds", type=int, default=5, help="for the strategies; 0 leaves them out")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(machine("torch", "optuna"))
    task = load_task(arguments.hin)
    with computing("cpu", None) as cpu, TemporaryDirectory() as folder, closing(LocalWorkers(task, cpu)) as workers:
        runner = TrialRunner(workers, Journal(Path(folder, "none")), Clock(None))
        search = Search(task, SearchConfig(arguments.budget, seed=0), runner, cpu)
        print(
            "| Candidates | Sieve, first | Sieve, second | First, other folds | Second, finals | Losses in the finals |"
        )
        print("|---" * 6 + "|")
        ranking(search, "random", explored(search, "random", RANDOM_CANDIDATES, 0))
        scores = explored(search, "genetic", arguments.budget, 0)
        ranking(
            search,
            "best of the sieve",
            {candidate: scores[candidate] for candidate in diverse_best(scores, FIRST_RUNG)},
        )
        if arguments.seeds:
            compare_strategies(search, arguments.budget, arguments.seeds)


if __name__ == "__main__":
    main()
