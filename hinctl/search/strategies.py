"""Ways to propose genomes: a switch for each node type, one for each relation, and the depth.

A strategy is a generator. It yields a batch of genomes, and is sent their scores; lower is better.
"""

import math
from collections.abc import Callable, Generator

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from hinctl.data.manifest import Manifest
from hinctl.graph.selection import Selection, atomic, vanilla
from hinctl.progress import progress

MAX_SEARCH_DEPTH = 6
POPULATION = 50
MIN_POPULATION = 4
MIN_GENERATIONS = 8

Genome = dict[str, int]
Proposals = Generator[list[Genome], list[float], None]


class Space:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.everything = atomic(manifest)
        self.starts = [self.genome(vanilla(manifest)), self.genome(self.everything)]
        # Two towers with no messages between them are often best for links.
        self.min_depth = 0 if manifest.predicted else 1
        self.switches = [gene for gene in self.starts[0] if gene != "depth"]

    def genome(self, selection: Selection) -> Genome:
        nodes = {f"node {name}": int(name in selection.nodes) for name in self.everything.nodes}
        edges = {f"edge {name}": int(name in selection.edges) for name in self.everything.edges}
        return nodes | edges | {"depth": selection.depth}

    def selection(self, genome: Genome) -> Selection:
        """Genomes that differ only in dead switches give one selection."""
        nodes = tuple(name for name in self.everything.nodes if genome[f"node {name}"])
        edges = tuple(name for name in self.everything.edges if genome[f"edge {name}"])
        return Selection(nodes, edges, genome["depth"]).live(self.manifest)

    def drawn(self, draw: np.random.Generator) -> Genome:
        switches = {gene: int(draw.integers(2)) for gene in self.switches}
        return switches | {"depth": int(draw.integers(self.min_depth, MAX_SEARCH_DEPTH + 1))}


def genetic(space: Space, budget: int, seed: int) -> Proposals:
    """Optuna's NSGA-II, a generation at a time."""
    genes: dict[str, BaseDistribution] = {gene: CategoricalDistribution((0, 1)) for gene in space.switches}
    genes["depth"] = IntDistribution(space.min_depth, MAX_SEARCH_DEPTH)
    population = min(POPULATION, max(MIN_POPULATION, budget // MIN_GENERATIONS))
    study = optuna.create_study(sampler=optuna.samplers.NSGAIISampler(population_size=population, seed=seed))
    for start in space.starts:
        study.enqueue_trial(start)
    while True:
        trials = [study.ask(genes) for _ in range(population)]
        scores = yield [trial.params for trial in trials]
        for trial, score in zip(trials, scores, strict=True):
            study.tell(trial, score)


def greedy(space: Space, budget: int, seed: int) -> Proposals:
    """Take the best change of one gene until none helps; from vanilla, from atomic, and then from random genomes."""
    draw = np.random.default_rng(seed)
    starts = list(space.starts)
    while True:
        genome = starts.pop(0) if starts else space.drawn(draw)
        (score,) = yield [genome]
        while True:
            changed = [genome | {gene: 1 - genome[gene]} for gene in space.switches]
            depths = range(space.min_depth, MAX_SEARCH_DEPTH + 1)
            changed += [genome | {"depth": depth} for depth in depths if depth != genome["depth"]]
            changed = [changed[index] for index in draw.permutation(len(changed))]
            scores = yield changed
            if min(scores) >= score:
                break
            genome, score = changed[int(np.argmin(scores))], min(scores)


def random(space: Space, budget: int, seed: int) -> Proposals:
    draw = np.random.default_rng(seed)
    yield space.starts
    while True:
        yield [space.drawn(draw) for _ in range(POPULATION)]


STRATEGIES: dict[str, Callable[[Space, int, int], Proposals]] = {"genetic": genetic, "greedy": greedy, "random": random}

# Gives the scores of as many of the selections as there is time for.
Scorer = Callable[[list[Selection]], dict[Selection, float]]


def explore(
    manifest: Manifest, strategy: str, scorer: Scorer, budget: int, seed: int, title: str | None = None
) -> tuple[dict[Selection, float], int]:
    """The score of each distinct selection among `budget` genomes, vanilla first, and how many genomes were tried."""
    space = Space(manifest)
    scores = dict[Selection, float]()
    tried = 0
    proposals = STRATEGIES[strategy](space, budget, seed)
    genomes = next(proposals)
    with progress(title, budget) as advance:
        while True:
            selections = [space.selection(genome) for genome in genomes[: budget - tried]]
            new = [selection for selection in dict.fromkeys(selections) if selection.nodes and selection not in scores]
            scores |= scorer(new)
            done = sum(selection in scores or not selection.nodes for selection in selections)
            tried += done
            advance(f"best score {min(scores.values(), default=math.inf):.4f}", done)
            if tried == budget or done < len(selections):
                return scores, tried
            genomes = proposals.send([scores.get(selection, math.inf) for selection in selections])
