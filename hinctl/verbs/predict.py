"""predict: score rows, or pairs, that are read from tables."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from hinctl.artifacts.card import Card, read_card
from hinctl.compiler.new_rows import RowReader
from hinctl.compiler.new_tables import InMemory
from hinctl.data.sql import Workspace, open_workspace
from hinctl.errors import InputError, listed, quoted
from hinctl.files import PathLike, check_output, replacing
from hinctl.options import check_count, check_seed
from hinctl.progress import log
from hinctl.runtime.drift import drift
from hinctl.runtime.links import LinkPredictor
from hinctl.runtime.predictor import Predictor, Scored, as_table, beside
from hinctl.runtime.student import is_onnx, load
from hinctl.tasks import TASKS, LinkTask
from hinctl.tasks.task import Calibration
from hinctl.temporal.new_examples import NewExamples, new_examples

WRITERS = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
ANSWERS = ({"prediction"}, {"embedding"}, {"relation", "source", "target", "score"})
MIN_MEGABYTES = 2000
MEGABYTES_FOR_A_THREAD = 500

# Rows to write, and each relation's count of unknown keys among them.
Chunk = tuple[pa.Table, Mapping[str, int]]


def predict(
    model: PathLike,
    rows: PathLike,
    *,
    output: PathLike = "predictions.csv",
    hin: PathLike | None = None,
    at: str | date | int | None = None,
    top: int | None = None,
    threshold: float | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    memory_limit: str | None = None,
) -> dict[str, Any]:
    """Score `rows`, a table's file or a folder of tables. Only a teacher needs its graph, `hin`.

    A forecast scores each entity that is active `at` a cut-off, by default the end of the data.
    With a `threshold`, a class is predicted where its probability is above that.
    For a link task the rows are pairs. With `top` they are sources, and each gets that many targets: a file lists known
    sources, and a folder may bring new sources, their links and new targets.
    """
    started = time.perf_counter()
    path, rows, output = Path(model), Path(rows), Path(output)
    check_seed(seed)
    student = load(path) if is_onnx(path) else None
    card = student.card if student else read_card(path)
    ranks_pairs = not student and card.task == LinkTask.KIND
    if card.role == "student" and not ranks_pairs:
        student = student or load(path)
    if top is not None:
        check_count("--top", top, minimum=1)
        if not ranks_pairs:
            raise InputError(f"--top is for the .model of a link task, and {path} is not one. Remove it.")
    if hin is not None and card.role == "student":
        raise InputError(f"--hin is for a teacher, and {path} is a student, which needs no graph. Remove it.")
    calibration = None if threshold is None else _with_threshold(card, threshold)
    if not rows.exists():
        raise InputError(f"There is no file or folder {rows}. Give the rows to score.")
    if output.suffix.lower() not in WRITERS:
        raise InputError(f"Cannot write predictions as {quoted(output.name)}. End the name in .csv or .parquet.")
    if student and student.card.task == LinkTask.KIND and output.suffix.lower() == ".csv":
        raise InputError(f"{path} gives each row an embedding. Write those with -o embeddings.parquet.")
    check_output(output, rows, path)
    if output.exists() and output.stat().st_size and not _holds_answers(output):
        raise InputError(f"{output} exists, and holds no predictions. Give -o another name, or delete it.")
    cores = threads or os.cpu_count() or 1
    memory_limit = memory_limit or f"{max(MIN_MEGABYTES, MEGABYTES_FOR_A_THREAD * cores)}MB"
    with ExitStack() as stack:
        predictor: Predictor
        if card.role == "student":
            predictor = student or LinkPredictor.of_student(path)
        else:
            from hinctl.device import computing  # A student is scored without torch.
            from hinctl.runtime.on_graph import open_on_graph

            predictor = open_on_graph(path, Path(hin or "atomic.hin"), stack.enter_context(computing(device, threads)))
        if isinstance(predictor, LinkPredictor):
            predictor, at = replace(predictor, top=top, at=None if at is None else str(at)), None
        draft = stack.enter_context(replacing(output))
        workspace = stack.enter_context(open_workspace(draft.with_name("rows"), threads, memory_limit))
        examples = _at_cutoffs(predictor, workspace, rows, at)
        target = predictor.manifest.target.table
        reader = predictor.reader(workspace, InMemory({target: examples.inputs}) if examples else rows, device)
        scored = predictor.score(reader, cores)
        scored = _with_keys(scored, examples.keys) if examples else scored
        count, unknown = _write((_as_output(chunk, card, calibration, reader) for chunk in scored), draft, output)
        tables = examples.tables if examples else reader.tables
        check_output(output, *tables.files)
        unused = [source for source in tables.unused() if (rows / source).resolve() != output.resolve()]
        warnings = [*(examples.warnings if examples else []), *drift(reader, unknown)]
    for relation, times in unknown.items():
        log.info("%s: keys or values that the model does not know: %s.", relation, f"{times:,}")
    if unused:
        log.warning("Given, but not read by this model: %s.", listed(unused))
    for child, parent in reader.not_given():
        log.warning("%s was not given, so any %s that is new is taken to have no rows in it.", child, parent)
    for warning in warnings:
        log.warning("%s", warning["message"])
    return {
        "output": str(output),
        "rows": count,
        "unknown": unknown,
        "unused": unused,
        "warnings": warnings,
        "seconds": time.perf_counter() - started,
    }


def _at_cutoffs(predictor: Predictor, workspace: Workspace, rows: Path, at: object) -> NewExamples | None:
    """None for a model of a snapshot, which reads the tables as they are."""
    if predictor.manifest.timing:
        return new_examples(workspace, predictor.manifest, predictor.columns, rows, None if at is None else str(at))
    if at is not None:
        raise InputError("--at is for a model with time, and this one is of a snapshot. Remove it.")
    return None


def _with_keys(chunks: Iterable[Scored], keys: pa.Table) -> Iterator[Scored]:
    for chunk in chunks:
        yield replace(chunk, keys=keys[: len(chunk.keys)])
        keys = keys[len(chunk.keys) :]


def _with_threshold(card: Card, threshold: float) -> Calibration:
    if not isinstance(threshold, int | float) or not 0 < threshold < 1:
        raise InputError(f"--threshold is a probability above 0 and below 1, not {quoted(threshold)}.")
    return TASKS[card.task].with_threshold(card.calibration, threshold, card.classes)


def _as_output(chunk: Scored, card: Card, calibration: Calibration | None, reader: RowReader) -> Chunk:
    task = TASKS[card.task]
    answers = task.decided(chunk.answers, calibration, card.classes) if calibration else chunk.answers
    columns = task.output_columns(answers, card.classes, reader.schema.task.sep or "|")
    return beside(chunk.keys, as_table(columns)), chunk.unknown


def _holds_answers(path: Path) -> bool:
    with suppress(pa.ArrowException, UnicodeError):
        is_csv = path.suffix.lower() == ".csv"
        names = set((pyarrow.csv.open_csv(path).schema if is_csv else pyarrow.parquet.read_schema(path)).names)
        return any(columns <= names for columns in ANSWERS)
    return False


def _write(chunks: Iterable[Chunk], draft: Path, output: Path) -> tuple[int, dict[str, int]]:
    """Gives the number of rows, and of each relation's unknown keys."""
    count = 0
    unknown = Counter[str]()
    writer = None
    with ExitStack() as stack:
        for table, of_chunk in chunks:
            writer = writer or stack.enter_context(WRITERS[output.suffix.lower()](str(draft), table.schema))
            writer.write_table(table)
            count += len(table)
            unknown.update(of_chunk)
    return count, dict(unknown)
