"""run: a recipe, from tables to a checked model."""

import shutil
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hinctl.artifacts.record import Record, Scores, Step
from hinctl.errors import GateFailure, InputError, suggestion
from hinctl.files import PathLike, replacing
from hinctl.pipeline.cache import Cache, Entry
from hinctl.pipeline.drop import Run, compared, earlier_run
from hinctl.pipeline.folder import CACHE, PUBLISHED, REPORT, claimed, publish, write_record
from hinctl.pipeline.gates import verdicts
from hinctl.pipeline.recipe import read_recipe
from hinctl.pipeline.stages import Stages, Trained


def run(
    recipe: PathLike,
    *,
    data: PathLike | None = None,
    output: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Run the stages of `recipe` that the run folder has not cached, and publish the model if it meets the gates.

    `data` replaces the recipe's tables, `seed` its seeds, and `settings` any entry, as in {"refine.budget": 64}.
    A failed gate raises `GateFailure`, whose `result` is what would have been returned.
    """
    started = time.perf_counter()
    path = Path(recipe)
    file, parsed = read_recipe(path, {**(settings or {}), **({} if seed is None else {"seeds": seed})})
    if not data and not parsed.tables:
        raise InputError(f"{path} does not say where its tables are. Give --data DIR. {parsed.source or ''}".strip())
    tables = Path(data) if data else path.parent / (parsed.tables or "")
    if not tables.exists():
        raise InputError(
            f"There are no tables at {tables}. Give their place with --data. {parsed.source or ''}".strip()
        )
    name = path.resolve().parent.name if path.stem == "recipe" else path.stem
    folder = Path(output or Path("runs", name))
    with claimed(folder):
        cache = Cache(folder / CACHE)
        stages = Stages(file, parsed, tables, cache, {"device": device, "threads": threads})
        record = Record(
            name=name,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=cache.versions,
            recipe=parsed.model_dump(mode="json", exclude_defaults=True),
            seeds=parsed.seeds,
        )
        # Overwrite the last run's record now, so that a crash cannot leave its verdict standing.
        write_record(folder, record)
        (folder / REPORT).unlink(missing_ok=True)
        try:
            earlier = _checked(stages, folder)
            files = _run_stages(stages, record, folder)
        except InputError as error:
            write_record(folder, record.model_copy(update={"error": str(error)}))
            raise
        for gate, before in zip(parsed.gates, earlier, strict=True):
            record.gates += verdicts(gate, record, before and compared(gate, before, (record, folder), device, threads))
        failed = [verdict for verdict in record.gates if verdict.outcome == "failed"]
        record.status = "failed" if failed else "passed"
        record.seconds = time.perf_counter() - started
        if not failed:
            record.published = [path.name for path in files]
            publish(folder, record, files)
        write_record(folder, record)
        cache.tidy()
    result = {"output": str(folder), **record.model_dump(mode="json")}
    if failed:
        lines = [f"Gate failed: {verdict.gate}: {verdict.message}." for verdict in failed]
        stays = f"; {folder / PUBLISHED} is an earlier run's" if (folder / PUBLISHED).exists() else ""
        raise GateFailure("\n".join([*lines, f"Nothing was published{stays}."]), result)
    return result


def _run_stages(stages: Stages, record: Record, folder: Path) -> list[Path]:
    """Fills in the record, and gives the files to publish."""
    recipe = stages.recipe
    target = stages.manifest.target
    by_seed = [stages.trained(seed) for seed in recipe.seeds]
    first = by_seed[0]
    files = {"graph": stages.graph.output, **{role: entry.output for role, entry in first.models.items()}}
    if first.selection and recipe.search:
        files["selection"] = first.selection
    if student := first.models.get("student"):
        network = stages.network(student)
        files["network"] = network.output
        if stages.manifest.timing:
            files["query"] = stages.query(student).output
        is_gated = any(gate.metric == "latency_us" for gate in recipe.gates)
        record.costs = _costs(student, network, bool(stages.manifest.target.links), is_gated)
    if recipe.report:
        with replacing(folder / REPORT) as draft:
            shutil.copyfile(stages.report(first).output, draft)
    evaluation = first.evaluations["student" if student else "teacher"].result
    record.graph = stages.manifest.fingerprint
    record.task = target.title
    record.rows = evaluation["rows"]
    record.metrics = evaluation["metrics"]
    record.scores = _scores(by_seed)
    record.intervals = {role: entry.result["intervals"] for role, entry in first.evaluations.items()}
    record.headline = evaluation["headline"]
    record.differences = evaluation["differences"]
    record.cross_validated = evaluation["cross_validated"]
    record.notes = evaluation["notes"]
    record.settings = {
        role: {name: entry.result[name] for name in ("model", "selection", "settings")}
        for role, entry in first.models.items()
    }
    record.files = {role: path.relative_to(folder).as_posix() for role, path in files.items()}
    record.stages = [Step.model_validate(entry, from_attributes=True) for entry in stages.cache.used.values()]
    published = ("student", "network", "query", "selection") if student else ("teacher", "graph", "selection")
    return [files[role] for role in published if role in files]


def _checked(stages: Stages, folder: Path) -> list[Run | None]:
    """Before any training, refuse what this graph cannot serve. Gives the run that each gate's drop is from."""
    recipe = stages.recipe
    manifest = stages.manifest
    if recipe.export.tower not in (None, *manifest.targets):
        hint = suggestion(recipe.export.tower or "", manifest.targets)
        raise stages.file.error(("export", "tower"), f"the student does not embed this type. {hint}")
    for index, gate in enumerate(recipe.gates):
        if reason := gate.misfit(manifest.target):
            raise stages.file.error(("gates", index), reason)
    return [earlier_run(gate, stages, folder) for gate in recipe.gates]


def _scores(by_seed: list[Trained]) -> Scores:
    scores: Scores = {}
    for trained in by_seed:
        final = list(trained.evaluations.values())[-1].result
        results = {role: entry.result for role, entry in reversed(trained.evaluations.items())}
        results |= final["baselines"] | {final["baseline"]["name"]: final["baseline"]}
        for model, result in results.items():
            for part, metrics in result["metrics"].items():
                for metric, value in metrics.items():
                    scores.setdefault(model, {}).setdefault(part, {}).setdefault(metric, []).append(value)
    return scores


def _costs(student: Entry, network: Entry, has_links: bool, is_gated: bool) -> dict[str, float]:
    """A gate gets a new timing: a cached one may be from another machine, or from a busy moment.

    Those of links are the `.model`'s, since that makes the lists.
    """
    measured = student.result["comparison"]["student"]
    latency = measured["latency_us"]
    if is_gated:
        from hinctl.artifacts.student_file import StudentFile  # These are slow to import.
        from hinctl.runtime.links import LinkPredictor
        from hinctl.runtime.probes import costs

        if has_links:
            latency = LinkPredictor.of_student(student.output).latency_us()
        else:
            latency = costs(StudentFile.read(student.output), network.output.read_bytes())["latency_us"]
    return {"latency_us": latency, "size": measured["bytes"] if has_links else network.result["bytes"]}
