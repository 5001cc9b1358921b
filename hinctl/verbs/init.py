"""init: tables to a commented schema."""

import time
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hinctl.data.sql import open_workspace
from hinctl.errors import InputError
from hinctl.example import churn, shop
from hinctl.files import PathLike, check_folder, check_new_folder, check_output, replacing
from hinctl.schema.models import read_schema
from hinctl.schema.reader import ReaderSettings
from hinctl.schema.strict import parse_settings
from hinctl.schema_inference.infer import infer_forecast, infer_schema
from hinctl.verbs.question import forecast_settings


def init(
    tables: PathLike,
    *,
    target: str | None = None,
    forecast: str | None = None,
    over: str | None = None,
    horizon: str | None = None,
    label: str | None = None,
    active: str | None = None,
    example: bool = False,
    output: PathLike | None = None,
    encoding: str | None = None,
    force: bool = False,
    threads: int | None = None,
    memory_limit: str | None = None,
) -> dict[str, Any]:
    """Infer a schema for the folder `tables` that predicts `target`: "TABLE.COLUMN", or "TABLE" for its links.

    Or one to `forecast` a table: the `label` of its rows in `over`, within each `horizon`.
    With `example`, write a new folder of that name instead: a synthetic shop, with its schema and a recipe.
    """
    started = time.perf_counter()
    if example:
        if any((target, output, over, horizon, label, active)) or forecast not in (None, "customer"):
            remedy = "Remove --target and -o; for a forecast, add '--forecast customer' alone."
            raise InputError(f"--example writes a whole folder, with a task of its own. {remedy}")
        return {**_write_example(Path(tables), bool(forecast)), "seconds": time.perf_counter() - started}
    asked = forecast_settings(target, forecast=forecast, over=over, horizon=horizon, label=label, active=active)
    if not target and not asked:
        raise InputError(
            "Say what to predict with --target TABLE.COLUMN or --forecast TABLE, or write an example with --example."
        )
    folder = check_folder(tables)
    output = Path(output) if output else folder / "schema.yaml"
    if output.exists() and not force:
        raise InputError(f"{output} exists, and may hold your edits. Give -o another name, or replace it with --force.")
    check_output(output)
    encoding = parse_settings(ReaderSettings, {"encoding": encoding}, "--").encoding
    with TemporaryDirectory() as scratch, open_workspace(Path(scratch, "work"), threads, memory_limit) as workspace:
        inferred = (
            infer_schema(workspace, folder, target, encoding)
            if target
            else infer_forecast(workspace, folder, asked, encoding)
        )
    check_output(output, *(file for table in inferred.tables.values() for file in table.source.files))
    with replacing(output) as draft:
        draft.write_text(inferred.yaml(), encoding="utf-8")
    return {
        "output": str(output),
        "schema": inferred.schema().model_dump(mode="json", exclude_defaults=True),
        "notes": inferred.notes,
        "seconds": time.perf_counter() - started,
    }


def _write_example(folder: Path, is_forecast: bool) -> dict[str, Any]:
    check_new_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (churn if is_forecast else shop).generate(folder)
    for name in ("schema.yaml", "recipe.yaml"):
        (folder / name).write_bytes(
            files("hinctl.example").joinpath(f"churn-{name}" if is_forecast else name).read_bytes()
        )
    schema = read_schema(folder / "schema.yaml").model_dump(mode="json", exclude_defaults=True)
    return {"output": str(folder), "schema": schema, "recipe": str(folder / "recipe.yaml")}
