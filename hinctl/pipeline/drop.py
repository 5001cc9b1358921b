"""What a `drop` gate holds a model against: an earlier run's model on the same rows, or else its stored score."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from hinctl.artifacts.card import read_arrays, read_card
from hinctl.artifacts.record import RECORD, Record, Scores, read_record
from hinctl.artifacts.trained_rows import TRAINED_ROWS, row_digests
from hinctl.errors import Incomparable, InputError, quoted
from hinctl.pipeline.folder import PUBLISHED
from hinctl.pipeline.gates import Earlier, Gate
from hinctl.pipeline.stages import Stages
from hinctl.tasks import RowTask, load_for_evaluation, load_task
from hinctl.tasks.rows import Predictions

# A run's record, and the folder that its files are named from.
Run = tuple[Record, Path]


def earlier_run(gate: Gate, stages: Stages, folder: Path) -> Run | None:
    """Refuses one that no drop can be measured from."""
    path = stages.beside(gate.since) if gate.since else folder
    # The run folder's own record is about to become this run's.
    path = folder if path.resolve() == (folder / RECORD).resolve() else path
    if path.is_dir():
        path = path / RECORD if path.name == PUBLISHED else path / PUBLISHED / RECORD
    if gate.drop is None or (not gate.since and not path.exists()):
        return None
    record = read_record(path)
    model = gate.judged(bool(stages.recipe.distill))
    task = stages.manifest.target.title
    remedy = "Name another run in 'since'." if gate.since else "To start afresh, delete it or give -o another folder."
    if record.status != "passed":
        raise InputError(f"{path} is of a run that did not pass, so no drop is measured from it. {remedy}")
    if record.task != task:
        raise InputError(
            f"{path} is about {quoted(record.task)}, not {quoted(task)}, so 'drop' has no meaning. {remedy}"
        )
    if gate.metric not in record.scores.get(model, {}).get(gate.split or "", {}):
        raise InputError(f"{path} has no {gate.split} {gate.metric} of a {model} to measure a drop from. {remedy}")
    return record, path.parent


def compared(gate: Gate, before: Run, now: Run, device: str, threads: int | None) -> Earlier:
    record = before[0]
    if record.graph == now[0].graph:
        return Earlier(record.scores, now[0].scores, "on the same rows")
    try:
        return _on_same_rows(gate, before, now, device, threads)
    except Incomparable as error:
        reason = str(error)
    except InputError:
        reason = "the earlier model cannot be run on these tables"
    return Earlier(record.scores, now[0].scores, f"by the stored score, on other rows: {reason}")


def _on_same_rows(gate: Gate, before: Run, now: Run, device: str, threads: int | None) -> Earlier:
    """Of each run's first seed. Raises with the reason if that cannot be done."""
    role = gate.judged("student" in now[0].scores)
    task, whole, test = load_for_evaluation(_file(now, "graph"))
    if not isinstance(task, RowTask):
        raise Incomparable("links are not scored again")
    parts = task.parts(test)
    trained = _trained_rows(before, role, whole.manifest.settings["tables"][whole.target].get("key"))
    parts = {name: part.take(~np.isin(row_digests(whole, part.rows), trained)) for name, part in parts.items()}
    count = len(parts[gate.split or ""])
    if 2 * count < now[0].rows[gate.split or ""]:
        raise Incomparable("the earlier model was trained on most of these")
    scores: list[Scores] = []
    for run in (before, now):
        predict = _predictions(run, role, task, _file(now, "graph"), device, threads)
        predicted = {name: predict(part.rows) for name, part in parts.items() if len(part)}
        found = {name: task.estimates(of_part, parts[name]) for name, of_part in predicted.items() if of_part}
        if gate.split not in found:
            raise Incomparable("a large database keeps the cells of its unseen rows alone")
        scores.append({role: {part: {name: [of[name].value] for name in of} for part, of in found.items()}})
    stored = before[0].scores[role][gate.split or ""][gate.metric][0]
    return Earlier(scores[0], scores[1], f"on the same {count:,} rows; the earlier model had {stored:.4g} on its own")


def _trained_rows(run: Run, role: str, key: list[str] | None) -> np.ndarray:
    if role == "teacher":
        task = load_task(_file(run, "graph"))
        manifest, digests = task.graph.manifest, row_digests(task.graph, task.known.rows)
    else:
        card = read_card(path := _file(run, role))
        arrays = read_arrays(path, card)
        if card.manifest is None or TRAINED_ROWS not in arrays:
            raise Incomparable("the earlier model does not say which rows it was trained on")
        manifest, digests = card.manifest, arrays[TRAINED_ROWS]
    if not key or manifest.settings["tables"][manifest.target.table].get("key") != key:
        raise Incomparable("the rows have no key that both runs share")
    return digests


def _predictions(
    run: Run, role: str, task: RowTask, hin: Path, device: str, threads: int | None
) -> Callable[[np.ndarray], Predictions | None]:
    from hinctl.evaluation.deployed import from_raw_rows  # A run that is all cached imports none of these.
    from hinctl.runtime.student import load

    if role == "student":
        return from_raw_rows(load(_file(run, role)), task, hin, device, threads)
    from hinctl.device import computing
    from hinctl.runtime.on_graph import open_on_graph

    with computing(device, threads) as chosen:
        teacher = open_on_graph(_file(run, role), _file(run, "graph"), chosen)
        return from_raw_rows(teacher, task, hin, device, threads)


def _file(run: Run, role: str) -> Path:
    record, folder = run
    if role not in record.files or not (folder / record.files[role]).is_file():
        raise Incomparable(f"the earlier run's {role} is not at hand")
    return folder / record.files[role]
