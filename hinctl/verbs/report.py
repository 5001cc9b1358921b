"""report: one offline HTML page about the artifacts in a folder."""

import time
from pathlib import Path
from typing import Any

from hinctl.artifacts.card import read_card
from hinctl.artifacts.record import record_in
from hinctl.artifacts.refined import choose_selection
from hinctl.data.store import read_manifest
from hinctl.errors import InputError
from hinctl.files import PathLike, check_output, file_fingerprint
from hinctl.progress import log
from hinctl.reporting.page import write_report
from hinctl.verbs.evaluate import evaluate

FILES = {"graph": "atomic.hin", "selection": "refined.yaml", "teacher": "teacher.model", "student": "student.model"}


def report(
    folder: PathLike = ".",
    *,
    output: PathLike = "report.html",
    baselines: bool = True,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Describe the graph, search, teacher and student that `folder` has, under their default names or from a run."""
    started = time.perf_counter()
    folder = Path(folder)
    output = Path(output)
    if folder.is_file():
        raise InputError(
            f"{folder} is a file. Give the folder that holds the graph and the models, or none for this one."
        )
    record = record_in(folder)
    names = record.files if record else FILES
    files = {role: folder / name for role, name in names.items() if role in FILES and (folder / name).is_file()}
    if "graph" not in files:
        remedy = "Give the run folder, after 'hinctl run' has filled its cache." if record else "Run 'hinctl atomize'."
        raise InputError(f"{folder} has no graph to report on. {remedy}")
    check_output(output, *files.values(), kind="report")
    models: dict[str, Path] = {role: files[role] for role in ("teacher", "student") if role in files}
    hin = files["graph"]
    manifest = read_manifest(files["graph"])
    for path in models.values():
        read_card(path).check_graph(path, manifest, hin)
    if len(models) == 2 and (card := read_card(models["student"])).teacher != file_fingerprint(models["teacher"]):
        log.warning(
            "%s did not learn from %s. To distil it again: %s",
            *reversed(models.values()),
            card.command(models["student"], hin),
        )
    choose_selection(files.get("selection", "vanilla"), manifest, hin)
    deployed = "student" if "student" in models else "teacher"
    evaluations = {
        role: evaluate(
            path, hin=hin, baselines=baselines and role == deployed, seed=seed, device=device, threads=threads
        )
        for role, path in models.items()
    }
    found = write_report(output, hin, files.get("selection"), models, evaluations, device, threads)
    return {
        "output": str(output),
        "models": found.standings,
        "worth": found.importance,
        "seconds": time.perf_counter() - started,
    }
