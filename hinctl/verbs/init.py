"""init: tables to a commented schema."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hinctl.compiler.sql import open_database
from hinctl.errors import InputError
from hinctl.files import PathLike, check_folder, check_output, replacing
from hinctl.inference.infer import infer_schema
from hinctl.schema.reader import ReaderSettings
from hinctl.schema.strict import parse_settings


def init(
    tables: PathLike,
    *,
    target: str,
    output: PathLike | None = None,
    encoding: str | None = None,
    force: bool = False,
    threads: int | None = None,
    memory_limit: str | None = None,
) -> dict[str, Any]:
    """Infer a schema for the folder `tables` that predicts `target`, which is "TABLE.COLUMN"."""
    started = time.perf_counter()
    folder = check_folder(tables)
    output = Path(output) if output else folder / "schema.yaml"
    if output.exists() and not force:
        raise InputError(f"{output} exists, and may hold your edits. Give -o another name, or replace it with --force.")
    check_output(output)
    encoding = parse_settings(ReaderSettings, {"encoding": encoding}, "--").encoding
    with TemporaryDirectory() as scratch, open_database(Path(scratch, "work"), threads, memory_limit) as database:
        inferred = infer_schema(database, folder, target, encoding)
    check_output(output, *(file for table in inferred.tables.values() for file in table.source.files))
    with replacing(output) as draft:
        draft.write_text(inferred.yaml(), encoding="utf-8")
    return {
        "output": str(output),
        "schema": inferred.schema().model_dump(mode="json", exclude_defaults=True),
        "seconds": time.perf_counter() - started,
    }
