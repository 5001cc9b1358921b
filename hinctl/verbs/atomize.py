"""atomize: tables to a graph."""

import shlex
import time
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hinctl.compiler.build import write_graph
from hinctl.compiler.labels import Label, read_label
from hinctl.compiler.plan import Plan
from hinctl.data.loading import load_tables
from hinctl.data.sql import open_workspace
from hinctl.data.staging import Staged
from hinctl.data.store import is_graph
from hinctl.data.timing import LinkTiming, Timing
from hinctl.errors import InputError, quoted, suggestion
from hinctl.files import PathLike, check_folder, check_output, replacing
from hinctl.leaks.check import refuse_leaks
from hinctl.options import check_seed
from hinctl.progress import log
from hinctl.schema.models import Schema, Split, TaskSettings, read_schema, split_target, table_named
from hinctl.schema.strict import as_list, first_problem, parse_settings
from hinctl.schema.yaml_file import YamlFile
from hinctl.schema_inference.infer import complete_schema, infer_forecast, infer_schema
from hinctl.schema_inference.label_owner import group_by_label_owner
from hinctl.temporal.build import TimedTask
from hinctl.temporal.features import PastFeature
from hinctl.temporal.links import TimedLinks, has_timed_links
from hinctl.temporal.new_examples import inputs_of
from hinctl.verbs.question import forecast_settings


def atomize(
    tables: PathLike,
    *,
    output: PathLike = "atomic.hin",
    schema: PathLike | None = None,
    target: str | None = None,
    forecast: str | None = None,
    over: str | None = None,
    horizon: str | None = None,
    label: str | None = None,
    active: str | None = None,
    seed: int | None = None,
    unseen: float | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory_limit: str | None = None,
) -> dict[str, Any]:
    """Compile the folder `tables` into one `.hin` file.

    The schema is `schema`, else the folder's `schema.yaml`, else one inferred to predict `target` or to
    `forecast` a table: the `label` of its rows in `over`, within each `horizon`.
    `seed` and `unseen` replace those of its `task.split`. `device` is for sentence encoders.
    """
    started = time.perf_counter()
    folder, output = check_folder(tables), Path(output)
    schema_path = Path(schema) if schema else folder / "schema.yaml"
    asked = forecast_settings(target, forecast=forecast, over=over, horizon=horizon, label=label, active=active)
    if not schema and not schema_path.exists() and not target and not asked:
        raise InputError(f"{folder} has no schema.yaml. Give --target TABLE.COLUMN to infer one, or --schema FILE.")
    written = _retargeted(read_schema(schema_path), target, schema_path) if schema or schema_path.exists() else None
    if written and asked:
        written = _with_task(written, asked, schema_path)
    check_seed(seed or 0)
    changes = {name: value for name, value in (("seed", seed), ("unseen", unseen)) if value is not None}
    parse_settings(Split, changes, "--")
    check_output(output, schema_path, kind=None if is_graph(output) else "graph")
    with replacing(output) as draft, open_workspace(draft, threads, memory_limit) as workspace:
        if written:
            staged = load_tables(workspace, folder, written)
            description = complete_schema(written.with_split(changes), staged)
        else:
            inferred = (
                infer_forecast(workspace, folder, asked)
                if asked
                else infer_schema(workspace, folder, target or "", changes=changes)
            )
            staged = inferred.tables
            description = inferred.schema()
            options = [
                text for name, value in (asked or {"target": target or ""}).items() for text in (f"--{name}", value)
            ]
            log.info(
                "The schema was inferred. To read or edit it: %s", shlex.join(["hinctl", "init", str(folder), *options])
            )
        check_output(output, *(file for table in staged.values() for file in table.source.files))
        may_group = written is not None and not {"group", "column"} & written.task.split.model_fields_set
        plan, labels, timing = _planned(description, staged, may_group)
        manifest = write_graph(workspace, plan, labels, device, timing)
    return {
        "output": str(output),
        "nodes": manifest.node_counts(),
        "edges": manifest.edge_counts(),
        "split": manifest.target.split,
        "starts": timing.starts if timing else [],
        "features": [name for name, source in inputs_of(timing)[1].items() if isinstance(source, PastFeature)]
        if isinstance(timing, Timing)
        else [],
        "fingerprint": manifest.fingerprint,
        "seconds": time.perf_counter() - started,
    }


def _planned(
    schema: Schema, staged: dict[str, Staged], may_group: bool
) -> tuple[Plan, Label | None, Timing | LinkTiming | None]:
    if has_timed_links(schema):
        plan, timing = TimedLinks(schema, staged).compiled()
        return plan, None, timing
    if schema.is_timed and not schema.task.has_one_cutoff:
        return TimedTask(schema, staged).compiled()
    plan = Plan(schema, staged)
    if schema.task.link:
        return plan, None, None
    label = read_label(plan)
    if may_group and (owner := group_by_label_owner(plan, label)):
        log.warning("The split is grouped: %s. To split row by row, set 'task.split.group: []'.", owner.why)
        plan = Plan(schema.with_split({"group": as_list(owner.reading["group"])}), staged)
    if schema.is_timed:
        return TimedTask(plan.schema, staged).compiled()
    refuse_leaks(plan, label)
    return plan, label, None


def _with_task(schema: Schema, task: dict[str, Any], path: Path) -> Schema:
    """The same tables with another task. A split by time stays."""
    split = {"time": schema.task.split.time} if schema.task.split.time and "split" not in task else None
    try:
        return Schema.model_validate({"tables": schema.tables, "task": task | ({"split": split} if split else {})})
    except ValidationError as error:
        raise YamlFile(path).error(*first_problem(error)) from error


def _retargeted(schema: Schema, target: str | None, path: Path) -> Schema:
    """The same tables with another column, or an edge table's links, to predict. The split stays if the table does."""
    if target is None or target.casefold() == (schema.task.predict or "").casefold():
        return schema
    if links := table_named(target, (name for name, table in schema.tables.items() if table.edge)):
        is_same = schema.task.link == list(links)
        return schema if is_same else schema.model_copy(update={"task": TaskSettings(link=list(links))})
    node_tables = [name for name, table in schema.tables.items() if not table.edge]
    if not (parts := split_target(target, node_tables)):
        hint = suggestion(target.partition(".")[0], node_tables)
        raise InputError(f"--target {quoted(target)} is not TABLE.COLUMN for a table of the schema. {hint}")
    is_same_table = schema.task.predict and schema.target[0] == parts[0]
    kept = {"split": schema.task.split, "at": schema.task.at} if is_same_table else {"split": Split()}
    return _with_task(schema, {"predict": target, **kept}, path)
