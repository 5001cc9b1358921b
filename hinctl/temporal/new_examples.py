"""Examples to score: from new tables, at any cut-off, made as a model's own were."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from hinctl.compiler.new_tables import NewTables
from hinctl.data.keys import check_key
from hinctl.data.loading import derive_label, rows_meeting, users_sql, with_every_column
from hinctl.data.manifest import Manifest
from hinctl.data.sql import Workspace
from hinctl.data.staging import Staged
from hinctl.data.timing import Timing
from hinctl.errors import InputError, quoted
from hinctl.progress import log
from hinctl.schema.models import Schema
from hinctl.temporal.clock import NEVER
from hinctl.temporal.compute import RowsAt
from hinctl.temporal.features import PastFeature, from_json
from hinctl.temporal.forecast import Forecast, path_to_entity
from hinctl.temporal.table import Cell, Source, columns_of, table_of
from hinctl.temporal.timeline import Timeline
from hinctl.temporal.visibility import Visibility

# Given history that starts later than training's, by this share of the time up to the cut-off, is short.
SHORT_HISTORY = 0.1


@dataclass(frozen=True)
class NewExamples:
    # The table of examples, and beside it each one's key columns and cut-off as a user reads them.
    inputs: pa.Table
    keys: pa.Table
    tables: NewTables
    warnings: list[dict[str, str]]


def inputs_of(timing: Timing) -> tuple[Visibility, dict[str, Source]]:
    visibility = Visibility(Schema.model_validate(timing.settings), timing.label_sources, timing.label_is_number)
    return visibility, columns_of(visibility, timing.calendar, from_json(timing.features))


def new_examples(
    workspace: Workspace, manifest: Manifest, wanted: list[str], rows: Path, at: str | None
) -> NewExamples:
    """With the `wanted` columns, which decide what tables have to be given."""
    timing = manifest.timing
    assert timing
    visibility, columns = inputs_of(timing)
    columns = {name: source for name, source in columns.items() if name in wanted}
    schema = visibility.schema
    if at is not None and not schema.task.shares_cutoffs:
        raise InputError(f"--at is for a forecast. Each row of {quoted(schema.subject)} has its own time. Remove it.")
    given = NewTables(workspace, manifest.model_copy(update={"encoders": []}), schema, rows)
    names = tables_read(visibility, columns)
    given.require(names[0], names[1:])
    timeline = Timeline(visibility, {name: _staged(given, timing, name) for name in names}, timing.grains, timing.grain)
    if not schema.task.forecast:
        _filter_history(timeline, columns)
    forecast = Forecast(timeline) if schema.task.forecast else None
    examples = _examples(timeline, forecast, at)
    inputs = pa.table(table_of(timeline, forecast, examples, columns))
    return NewExamples(inputs, _keys(timeline, examples), given, _short_histories(timeline, timing, columns, examples))


def tables_read(visibility: Visibility, columns: dict[str, Source]) -> list[str]:
    """The task's own first. Parents are among them: they give rows their times, and tell how keys are spelt."""
    schema = visibility.schema
    names = [schema.subject]
    if schema.task.forecast:
        names += path_to_entity(visibility).node_types
        names += [child for child, parent in schema.joins if parent == schema.subject and schema.time_of(child)]
    for source in columns.values():
        if isinstance(source, Cell | PastFeature):
            names += [name for name in source.path.node_types if name in schema.tables]
    # The list grows as it is read.
    for name in names:
        names += [parent for child, parent in schema.joins if child == name and parent not in names]
    return list(dict.fromkeys(names))


def staged_as_trained(given: NewTables, spellings: dict[str, dict[str, str]], name: str) -> Staged:
    schema = given.schema
    table = schema.tables[name]
    is_scored = name == schema.subject and not schema.task.forecast
    # Every row that is given is scored.
    read = with_every_column(table).model_copy(update={"where": None} if is_scored else {})
    staged = given.stage(name, read, is_scored=is_scored)
    staged.table = table.model_copy(update={"source": staged.table.source})
    staged.trained_spellings |= spellings.get(name, {})
    check_key(staged)
    return staged


def _staged(given: NewTables, timing: Timing, name: str) -> Staged:
    schema = given.schema
    staged = staged_as_trained(given, timing.spellings, name)
    is_scored = name == schema.subject and not schema.task.forecast
    if is_scored and any(feature.term.column == schema.target[1] for feature in from_json(timing.features)):
        if missing := [column for column in timing.label_sources if not staged.has(column)]:
            remedy = "Earlier labels are made from it: add it, and leave it empty where it is not known."
            raise InputError(f"{staged.source.label} has no column {quoted(missing[0])}. {remedy}")
        derive_label(staged, schema.target[1], schema.task.predict or "")
    return staged


def _filter_history(timeline: Timeline, columns: dict[str, Source]) -> None:
    """Rows that fail the target's `where` are scored, but are no part of any other's past."""
    staged = timeline.tables[timeline.schema.subject]
    paths = [source.path for source in columns.values() if isinstance(source, PastFeature)]
    if staged.table.where and any(staged.name in path.node_types[1:] for path in paths):
        with users_sql(staged.name, "where"):
            ids = staged.workspace.column(rows_meeting(staged, staged.table.where))
        timeline.in_history[staged.name] = np.isin(np.arange(staged.count), ids)


def _examples(timeline: Timeline, forecast: Forecast | None, at: str | None) -> RowsAt:
    schema = timeline.schema
    staged = timeline.tables[schema.subject]
    rows = np.arange(staged.count)
    if not schema.task.shares_cutoffs:
        cutoffs = timeline.cutoffs()
        if len(missing := np.flatnonzero(cutoffs == NEVER)):
            cells = staged[schema.task.at or schema.time_of(staged.name) or ""]
            raise cells.error(f"data row {missing[0] + 1} has no time to be scored at. Fill it in, or remove the row.")
        return RowsAt(rows, cutoffs)
    return examples_at_cutoff(timeline, forecast, at)[1]


def examples_at_cutoff(timeline: Timeline, forecast: Forecast | None, at: str | None) -> tuple[int, RowsAt]:
    """`at`, by default the end of the data, and the rows that are asked about then."""
    staged = timeline.tables[timeline.schema.subject]
    rows = np.arange(staged.count)
    clock = timeline.clock
    end = forecast.span[1] if forecast else _end_of_data(timeline)
    cutoff = end if at is None else clock.moment(at, "--at")
    if cutoff is None:
        raise InputError("These tables have no time to tell their end by. Give the cut-off with --at.")
    log.info("The cut-off is %s.", clock.text(cutoff))
    if not forecast:
        is_later = (timeline.row_times(staged.name) > cutoff) & (at is not None)
        examples = RowsAt(rows, np.full(len(rows), cutoff)).take(~is_later)
    else:
        forecast.report_strays()
        if cutoff > forecast.horizon.after(np.array(end)):
            note = "The data ends at %s, long before --at, so everyone seems to have been idle since."
            log.warning(note, clock.text(forecast.span[1]))
        examples = forecast.examples(np.array([cutoff]))
    if not len(examples):
        log.warning("No row of %s exists, and is active, at the cut-off.", staged.name)
    return cutoff, examples


def _end_of_data(timeline: Timeline) -> int | None:
    return max((last for _, last in timeline.spans(timeline.tables).values()), default=None)


def _keys(timeline: Timeline, examples: RowsAt) -> pa.Table:
    staged = timeline.tables[timeline.schema.subject]
    key = staged.table.key
    if (examples.rows >= staged.count).any():
        # A parent that is named but missing has no row to take its key's type from.
        columns = {"|".join(key or ["row"]): timeline.keys(staged.name)}
    else:
        columns = {name: timeline.select(staged.name, staged[name].sql) for name in key}
    columns = {name: values.take(examples.rows) for name, values in columns.items()} or {
        "row": pa.array(examples.rows + 1)
    }
    if "cutoff" in columns:
        columns["key_cutoff"] = columns.pop("cutoff")
    return pa.table(columns | {"cutoff": timeline.clock.column(examples.cutoffs)})


def _short_histories(
    timeline: Timeline, timing: Timing, columns: dict[str, Source], examples: RowsAt
) -> list[dict[str, str]]:
    warnings = []
    read = {source.path.end for source in columns.values() if isinstance(source, PastFeature) and source.path.steps}
    spans = timeline.spans(read & timeline.tables.keys())
    for name, trained in timing.first_times.items():
        if name in read and name in timeline.tables and len(examples):
            first = spans[name][0] if name in spans else int(examples.cutoffs.max())
            if first - trained > SHORT_HISTORY * abs(examples.cutoffs.min() - trained):
                starts = f"starts at {timeline.clock.text(first)}, and in training at {timeline.clock.text(trained)}"
                message = f"{name} {starts}. The model reads each row's past: give the earlier rows too."
                warnings.append(
                    {
                        "table": name,
                        "column": timeline.schema.time_of(name) or "",
                        "problem": "short_history",
                        "message": message,
                    }
                )
    return warnings
