"""atomize: tables to a graph."""

import time
from pathlib import Path
from typing import Any

from hinctl.compiler.build import write_graph
from hinctl.compiler.labels import read_label
from hinctl.compiler.plan import Plan
from hinctl.data.loading import load_tables
from hinctl.data.sql import open_workspace
from hinctl.data.store import is_graph
from hinctl.errors import InputError, quoted, suggestion
from hinctl.files import PathLike, check_folder, check_output, replacing
from hinctl.leaks.check import refuse_leaks
from hinctl.options import check_seed
from hinctl.progress import log
from hinctl.schema.models import Schema, Split, TaskSettings, read_schema, split_target, table_named
from hinctl.schema.strict import as_list, parse_settings
from hinctl.schema_inference.infer import complete_schema, infer_schema
from hinctl.schema_inference.label_owner import group_by_label_owner


def atomize(
    tables: PathLike,
    *,
    output: PathLike = "atomic.hin",
    schema: PathLike | None = None,
    target: str | None = None,
    seed: int | None = None,
    unseen: float | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory_limit: str | None = None,
) -> dict[str, Any]:
    """Compile the folder `tables` into one `.hin` file.

    The schema is `schema`, else the folder's `schema.yaml`, else one inferred to predict `target`.
    `seed` and `unseen` replace those of its `task.split`. `device` is for sentence encoders.
    """
    started = time.perf_counter()
    folder, output = check_folder(tables), Path(output)
    schema_path = Path(schema) if schema else folder / "schema.yaml"
    if not schema and not schema_path.exists() and not target:
        raise InputError(f"{folder} has no schema.yaml. Give --target TABLE.COLUMN to infer one, or --schema FILE.")
    written = _retargeted(read_schema(schema_path), target) if schema or schema_path.exists() else None
    check_seed(seed or 0)
    changes = {name: value for name, value in (("seed", seed), ("unseen", unseen)) if value is not None}
    parse_settings(Split, changes, "--")
    check_output(output, schema_path, kind=None if is_graph(output) else "graph")
    with replacing(output) as draft, open_workspace(draft, threads, memory_limit) as workspace:
        if written:
            staged = load_tables(workspace, folder, written)
            description = complete_schema(written.with_split(changes), staged)
        else:
            inferred = infer_schema(workspace, folder, target or "", changes=changes)
            staged = inferred.tables
            description = inferred.schema()
            log.info("The schema was inferred. To read or edit it: hinctl init %s --target %s", folder, target)
        check_output(output, *(file for table in staged.values() for file in table.source.files))
        plan = Plan(description, staged)
        label = None
        if description.task.predict:
            label = read_label(plan)
            is_open = written and not {"group", "column"} & written.task.split.model_fields_set
            if is_open and (owner := group_by_label_owner(plan, label)):
                log.warning("The split is grouped: %s. To split row by row, set 'task.split.group: []'.", owner.why)
                plan = Plan(description.with_split({"group": as_list(owner.reading["group"])}), staged)
            refuse_leaks(plan, label)
        manifest = write_graph(workspace, plan, label, device)
    return {
        "output": str(output),
        "nodes": manifest.node_counts(),
        "edges": manifest.edge_counts(),
        "split": manifest.target.split,
        "fingerprint": manifest.fingerprint,
        "seconds": time.perf_counter() - started,
    }


def _retargeted(schema: Schema, target: str | None) -> Schema:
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
    split = schema.task.split if schema.task.predict and schema.target[0] == parts[0] else Split()
    return schema.model_copy(update={"task": TaskSettings(predict=target, split=split)})
