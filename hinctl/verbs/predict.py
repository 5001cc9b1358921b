"""predict: score rows, or pairs, that are read from tables."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from hinctl.artifacts.card import read_card
from hinctl.data.sql import open_workspace
from hinctl.errors import InputError, quoted
from hinctl.files import PathLike, check_output, replacing
from hinctl.options import check_count, check_seed
from hinctl.progress import log
from hinctl.runtime.predictor import Predictor, Scored
from hinctl.runtime.student import is_onnx, load
from hinctl.tasks import LinkTask

WRITERS = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
ANSWERS = ({"prediction"}, {"embedding"}, {"relation", "source", "target", "score"})
MIN_MEGABYTES = 2000
MEGABYTES_FOR_A_THREAD = 500


def predict(
    model: PathLike,
    rows: PathLike,
    *,
    output: PathLike = "predictions.csv",
    hin: PathLike = "atomic.hin",
    top: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    memory_limit: str | None = None,
) -> dict[str, Any]:
    """Score `rows`, a table's file or a folder of tables. Only a teacher needs its graph, `hin`.

    For a link task they are pairs, or with `top` sources, for each of which that many new targets are found.
    """
    started = time.perf_counter()
    path, rows, output = Path(model), Path(rows), Path(output)
    check_seed(seed)
    card = None if is_onnx(path) else read_card(path)
    ranks_pairs = card is not None and card.task == LinkTask.KIND
    student = None if ranks_pairs or (card and card.role == "teacher") else load(path)
    if top is not None:
        check_count("--top", top, minimum=1)
        if not ranks_pairs:
            raise InputError(f"--top is for the .model of a link task, and {path} is not one. Remove it.")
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
        predictor: Predictor | None = student
        if predictor is None:
            from hinctl.device import computing  # A student's rows are scored without torch.
            from hinctl.runtime.on_graph import open_on_graph

            predictor = open_on_graph(path, Path(hin), top, stack.enter_context(computing(device, threads)))
        draft = stack.enter_context(replacing(output))
        workspace = stack.enter_context(open_workspace(draft.with_name("rows"), threads, memory_limit))
        reader = predictor.reader(workspace, rows, device)
        count, unknown = _write(predictor.score(reader, cores), draft, output)
        check_output(output, *reader.files)
    for relation, times in unknown.items():
        log.info("%s: keys or values that the model does not know: %s.", relation, f"{times:,}")
    return {"output": str(output), "rows": count, "unknown": unknown, "seconds": time.perf_counter() - started}


def _holds_answers(path: Path) -> bool:
    with suppress(pa.ArrowException, UnicodeError):
        is_csv = path.suffix.lower() == ".csv"
        names = set((pyarrow.csv.open_csv(path).schema if is_csv else pyarrow.parquet.read_schema(path)).names)
        return any(columns <= names for columns in ANSWERS)
    return False


def _write(chunks: Iterable[Scored], draft: Path, output: Path) -> tuple[int, dict[str, int]]:
    """Gives the number of rows, and of each relation's unknown keys."""
    count = 0
    unknown = Counter[str]()
    writer = None
    with ExitStack() as stack:
        for chunk in chunks:
            writer = writer or stack.enter_context(WRITERS[output.suffix.lower()](str(draft), chunk.table.schema))
            writer.write_table(chunk.table)
            count += len(chunk.table)
            unknown.update(chunk.unknown)
    return count, dict(unknown)
