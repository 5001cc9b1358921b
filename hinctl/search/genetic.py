"""Optuna's NSGA-II over one switch for each node type, one for each relation, and the depth."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from hinctl.graph.manifest import Manifest
from hinctl.graph.selection import Selection, atomic, vanilla
from hinctl.progress import progress

DEEPEST = 6
POPULATION = 50
SMALLEST_POPULATION = 4
GENERATIONS_AT_LEAST = 8

Genome = dict[str, int]


def evolve(manifest: Manifest, score: Callable[[Selection], float], budget: int, seed: int) -> dict[Selection, float]:
    """Try `budget` genomes, vanilla first, and return the score of each distinct selection. Lower is better."""
    everything = atomic(manifest)
    genes: dict[str, BaseDistribution] = {
        name: CategoricalDistribution((0, 1)) for name in _genome(everything, everything)
    }
    genes["depth"] = IntDistribution(1, DEEPEST)
    population = min(POPULATION, max(SMALLEST_POPULATION, budget // GENERATIONS_AT_LEAST))
    scores: dict[Selection, float] = {}
    with _quiet_optuna(), progress("search", budget) as advance:
        study = optuna.create_study(sampler=optuna.samplers.NSGAIISampler(population_size=population, seed=seed))
        for start in (vanilla(manifest), everything):
            study.enqueue_trial(_genome(start, everything))
        for _ in range(budget):
            trial = study.ask(genes)
            # Genomes that differ only in dead switches are one candidate.
            selection = _selection(trial.params, everything).live(manifest)
            if selection.nodes and selection not in scores:
                scores[selection] = score(selection)
            study.tell(trial, scores.get(selection, math.inf))
            advance(f"best score {min(scores.values(), default=math.inf):.4f}")
    return scores


def _genome(selection: Selection, everything: Selection) -> Genome:
    nodes = {f"node {name}": int(name in selection.nodes) for name in everything.nodes}
    edges = {f"edge {name}": int(name in selection.edges) for name in everything.edges}
    return nodes | edges | {"depth": selection.depth}


def _selection(genome: Genome, everything: Selection) -> Selection:
    nodes = tuple(name for name in everything.nodes if genome[f"node {name}"])
    return Selection(nodes, tuple(name for name in everything.edges if genome[f"edge {name}"]), genome["depth"])


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
