"""refine: search for the best selection of a graph."""

import time
from numbers import Integral
from pathlib import Path
from typing import Any

from hinctl.artifacts.refined import SearchRecord, write_selection
from hinctl.engine.device import computing
from hinctl.errors import InputError
from hinctl.files import PathLike, check_output
from hinctl.graph.load import load_graph
from hinctl.graph.selection import vanilla
from hinctl.search.finals import FOLDS, cross_validate, pick_finalists
from hinctl.search.genetic import evolve
from hinctl.search.sieve import Sieve
from hinctl.verbs.options import check_seed


def refine(
    hin: PathLike = "atomic.hin",
    *,
    output: PathLike = "refined.yaml",
    budget: int = 256,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Score `budget` genomes in closed form, train the best few beside vanilla, and write the winner."""
    started = time.perf_counter()
    hin, output = Path(hin), Path(output)
    if not isinstance(budget, Integral) or budget < 1:
        raise InputError(f"--budget must be a whole number of at least 1, not {budget!r}.")
    check_seed(seed)
    check_output(output, hin, kind="selection")
    with computing(device, threads) as chosen:
        graph = load_graph(hin)
        manifest = graph.manifest
        scores = evolve(manifest, Sieve(graph, seed, chosen).score, budget, seed)
        baseline = vanilla(manifest).live(manifest)
        losses = cross_validate(graph, list(dict.fromkeys([baseline, *pick_finalists(scores)])), seed, chosen)
    winner = min(losses, key=losses.__getitem__)
    record = SearchRecord(
        budget=budget,
        seed=seed,
        sieved=len(scores),
        trained=len(losses),
        folds=min(FOLDS, len(graph.known)),
        loss=round(losses[winner], 4),
        vanilla_loss=round(losses[baseline], 4),
    )
    write_selection(output, winner, manifest, record)
    return {
        "output": str(output),
        "selection": winner.as_json(),
        "search": record.model_dump(),
        "seconds": time.perf_counter() - started,
    }
