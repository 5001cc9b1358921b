"""refine: search for the best selection of a graph, and the teacher that suits it."""

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from hinctl.artifacts.refined import write_refined
from hinctl.device import computing
from hinctl.errors import InputError, quoted, suggestion
from hinctl.files import PathLike, check_output
from hinctl.graph.prepropagation import prepropagate
from hinctl.options import check_count, check_seed, parse_seconds
from hinctl.progress import log
from hinctl.search.clock import Clock
from hinctl.search.cluster import RayWorkers
from hinctl.search.journal import Journal
from hinctl.search.runner import TrialRunner
from hinctl.search.search import Search, SearchConfig
from hinctl.search.strategies import STRATEGIES
from hinctl.search.workers import LocalWorkers, Workers
from hinctl.tasks import load_task


def refine(
    hin: PathLike = "atomic.hin",
    *,
    output: PathLike = "refined.yaml",
    budget: int = 256,
    tune: int = 4,
    time_limit: float | str | None = None,
    strategy: str = "genetic",
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    exact: bool = False,
    ray: str | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Score `budget` genomes in closed form, train the best beside vanilla, tune the winner's teacher, and write both.

    `time_limit` is in seconds, or a text such as "10m". A search that was stopped goes on where it was.
    """
    started = time.perf_counter()
    clock = Clock(parse_seconds("--time-limit", time_limit))
    hin, output = Path(hin), Path(output)
    check_count("--budget", budget, minimum=1)
    check_count("--tune", tune, minimum=0)
    check_seed(seed)
    if strategy not in STRATEGIES:
        raise InputError(f"--strategy {quoted(strategy)} is not known. {suggestion(str(strategy), STRATEGIES)}")
    options = SearchConfig(int(budget), int(seed), strategy, exact, int(tune), model, dict(settings or {}))
    check_output(output, hin, kind="selection")
    with computing(device, threads) as chosen:
        task = load_task(hin)
        graph = task.graph
        options.config(task)
        journal = Journal(output, graph.manifest.fingerprint)
        if journal.path.exists():
            log.info("Going on from %s. Delete it to start afresh.", journal.path)
        # Once here, and not in every worker. It also counts towards the memory that a worker is taken to need.
        for node_type in graph.sizes:
            prepropagate(graph, node_type)
        workers: Workers = LocalWorkers(task, chosen) if ray is None else RayWorkers(task, ray, device)
        with closing(workers):
            try:
                found = Search(task, options, TrialRunner(workers, journal, clock), chosen).run()
            except KeyboardInterrupt:
                log.warning("Stopped. The same command goes on from here.")
                raise
    write_refined(output, graph.manifest, found.selection, found.recommended, found.record)
    if not clock.cut_short:
        journal.discard()
    return {
        "output": str(output),
        "selection": found.selection.as_json(),
        "teacher": found.recommended.model_dump(),
        "search": found.record.model_dump(mode="json"),
        "worth": found.importance,
        "baseline": task.baseline_summary(),
        "resumed": journal.reused,
        "seconds": time.perf_counter() - started,
    }
