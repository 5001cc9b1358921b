"""Links with time: a timed edge table, or a forecast of a list. Each becomes events among tables with no time."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hinctl.compiler.plan import Plan
from hinctl.compiler.timed_pairs import IS_EVENT, PART, TIME
from hinctl.data.database import places_of
from hinctl.data.expressions import Expression
from hinctl.data.kinship import ancestors
from hinctl.data.loading import staged_from_arrow
from hinctl.data.staging import Staged
from hinctl.data.store import PARTS
from hinctl.data.timing import LinkTiming
from hinctl.errors import InputError, listed, quoted
from hinctl.progress import log
from hinctl.schema.models import Reading, Schema, Table, TaskSettings
from hinctl.temporal.clock import NEVER
from hinctl.temporal.examples import periods_of
from hinctl.temporal.forecast import Forecast
from hinctl.temporal.periods import data_span, given_starts, starts_for_rows
from hinctl.temporal.timeline import Timeline, taken_cells
from hinctl.temporal.visibility import Visibility, is_date

# Of validation's cut-offs, and of test's. Each is a ranking of its own.
MAX_CUTOFFS = 12


@dataclass(frozen=True)
class Events:
    """One relation's links, by their ends' keys."""

    sources: pa.Array
    targets: pa.Array
    times: np.ndarray

    def take(self, chosen: np.ndarray) -> "Events":
        return Events(self.sources.take(chosen), self.targets.take(chosen), self.times[chosen])

    def table(self) -> pa.Table:
        return pa.table({"source": self.sources, "target": self.targets, "time": self.times})

    def whole(self) -> "Events":
        """Those with both ends and a time, each once."""
        distinct = self.table().drop_null().group_by(["source", "target", "time"], use_threads=False).aggregate([])
        events = Events(
            distinct["source"].combine_chunks(), distinct["target"].combine_chunks(), distinct["time"].to_numpy()
        )
        return events.take(np.flatnonzero(events.times < NEVER))


def table_events(timeline: Timeline, name: str) -> Events:
    """Of a timed edge table, row by row."""
    columns = timeline.schema.tables[name].edge or []
    sources, targets = (timeline.texts(name, column, timeline.visibility.reading(name, column)) for column in columns)
    return Events(sources, targets, timeline.row_times(name))


def forecast_events(forecast: Forecast) -> Events:
    return Events(
        taken_cells(forecast.timeline.keys(forecast.entity), forecast.owners), forecast.listed(), forecast.times
    ).whole()


def has_timed_links(schema: Schema) -> bool:
    task = schema.task
    return bool(Expression(task.label).listed if task.forecast and task.label else task.link and schema.is_timed)


class TimedLinks:
    def __init__(self, schema: Schema, tables: dict[str, Staged]) -> None:
        self.schema = schema
        self.tables = tables
        self.timeline = Timeline.checked(Visibility(schema, []), tables)
        # For each predicted relation: its edge table, and that table's rows.
        self.edges: dict[str, tuple[Table, pa.Table]] = {}
        self.starts, self.horizon = self._from_forecast() if schema.task.forecast else self._from_edge_tables()

    def compiled(self) -> tuple[Plan, LinkTiming]:
        task = self.schema.task
        described = self._static_tables() | {name: table for name, (table, _) in self.edges.items()}
        staged = {name: self.tables[name] for name in described}
        digest = 0
        for name, (table, rows) in self.edges.items():
            given = self.tables[name]
            staged[name] = staged_from_arrow(given.workspace, name, table, rows)
            staged[name].source = replace(staged[name].source, label=given.source.label)
            cells = ", ".join(cells.sql for cells in staged[name].columns)
            digest += given.workspace.value(f"SELECT sum(hash(hash({cells}))) FROM {staged[name].sql}") or 0
        settings = TaskSettings(
            link=list(self.edges), exclude=task.exclude, metric=task.metric, negatives=task.negatives
        )
        timing = LinkTiming(
            settings=self.schema.model_dump(mode="json", exclude_defaults=True),
            grain=self.timeline.clock.grain,
            grains=self.timeline.grains,
            spellings={name: table.spellings for name, table in self.tables.items()},
            starts=[self.timeline.clock.text(start) for start in self.starts],
            horizon=self.horizon,
            digest=digest % 2**53,
        )
        return Plan(Schema(tables=described, task=settings), staged), timing

    def _from_forecast(self) -> tuple[tuple[int, int], int]:
        forecast = Forecast(self.timeline)
        forecast.report_strays()
        table, column = forecast.listed_column()
        ends = {
            "source": Reading(type="ref", ref=forecast.entity),
            "target": self.timeline.visibility.reading(table, column),
        }
        if not ends["target"].ref:
            ends["target"] = ends["target"].model_copy(
                update={"node_type": ends["target"].node_type or f"{table}.{column}"}
            )
        events = forecast_events(forecast)
        events = events.take(np.flatnonzero(events.times <= forecast.span[1]))
        starts, cutoffs = periods_of(forecast)[:2]
        for name in ("kind", "positive"):
            if getattr(forecast.task, name):
                raise InputError(f"A forecast of a list takes no '{name}'. Remove it from the task.")
        owners = places_of(events.sources, self.timeline.keys(forecast.entity))
        rows = [_rows(events, np.searchsorted(starts, events.times, "left"), is_event=True)]
        for part in PARTS[1:]:
            spread = np.linspace(0, len(cutoffs[part]) - 1, min(MAX_CUTOFFS, len(cutoffs[part])))
            for cutoff in cutoffs[part][spread.round().astype(int)]:
                is_asked = np.isin(owners, forecast.examples(np.array([cutoff])).rows)
                is_next = (events.times > cutoff) & (events.times <= forecast.horizon.after(cutoff))
                rows.append(_to_predict(events.take(np.flatnonzero(is_asked & is_next)), part, cutoff))
        self._add(forecast.over, ends, rows)
        return starts, forecast.horizon.length

    def _from_edge_tables(self) -> tuple[tuple[int, int], int]:
        """A link is predicted once, when the part in which it first stands begins."""
        task = self.schema.task
        found = {name: self._dated_events(name) for name in task.link}
        firsts = {
            name: _first_events(events, len(set(self.schema.end_types(name))) == 1) for name, events in found.items()
        }
        times = np.concatenate([events.times for events in firsts.values()])
        starts = given_starts(task, self.timeline.clock) or starts_for_rows(times)
        for name, events in found.items():
            parts = np.searchsorted(starts, firsts[name].times, "right")
            rows = [_rows(events, np.searchsorted(starts, events.times, "right"), is_event=True)]
            for place, part in enumerate(PARTS[1:]):
                rows.append(_to_predict(firsts[name].take(np.flatnonzero(parts == place + 1)), part, starts[place] - 1))
            columns = self.schema.tables[name].edge or []
            self._add(name, {column: self.timeline.visibility.reading(name, column) for column in columns}, rows)
        return starts, starts[1] - starts[0]

    def _dated_events(self, name: str) -> Events:
        events = table_events(self.timeline, name)
        if undated := np.sum(events.times == NEVER):
            log.warning("%s: rows with no time, which are left out: %s.", name, f"{undated:,}")
        events = events.whole()
        if not len(events.times):
            raise InputError(f"No row of {quoted(name)} has both ends and a time. Fill them in, or write 'time: none'.")
        # A sentinel far in the future would make all other links seem old.
        return replace(events, times=events.times.clip(max=data_span(events.times)[1]))

    def _add(self, name: str, ends: dict[str, Reading], rows: list[pa.Table]) -> None:
        for reading in ends.values():
            if reading.ref and len(self.schema.tables[reading.ref].key) > 1:
                remedy = "Join its columns into one in the table's 'sql'."
                raise InputError(f"{quoted(reading.ref)} has a key of several columns, and links need one. {remedy}")
        # Its ends are keys already, and a parent that is missing has been allowed.
        changes = {"known": None, "dangling": "keep"}
        columns = {
            column: [
                reading.model_copy(update=changes if reading.ref and reading.dangling != "drop" else {"known": None})
            ]
            for column, reading in ends.items()
        }
        table = Table(edge=list(ends), columns=columns)
        self.edges[name] = table, pa.concat_tables(rows).rename_columns([*ends, TIME, PART, IS_EVENT])

    def _static_tables(self) -> dict[str, Table]:
        """The ends' tables, their parents, and all that have no time; without the columns that are filled in later."""
        schema = self.schema
        ends = [reading.ref for table, _ in self.edges.values() for _, reading in table.readings if reading.ref]
        kept = {name for end in ends for name in (end, *ancestors(end, schema.joins))} - set(self.edges)
        undated = [name for name in schema.tables if not schema.time_of(name) or name in schema.task.exclude]
        for _ in undated:
            kept |= {
                name
                for name in undated
                if all(parent in {*kept, name} for child, parent in schema.joins if child == name)
            }
        passed = ancestors(schema.task.over, schema.joins) if schema.task.over else []
        if unread := [name for name in schema.tables if name not in {*kept, *self.edges, *passed}]:
            log.warning("Of tables with time, a recommender reads only its own links. Not read: %s.", listed(unread))
        return {name: self._static_columns(name, kept) for name in schema.tables if name in kept}

    def _static_columns(self, name: str, kept: set[str]) -> Table:
        table = self.schema.tables[name]
        columns: dict[str, list[Reading]] = {}
        for column, reading in table.readings:
            is_late = is_date(reading) or self.timeline.visibility.waits(name, column)
            if table.edge or (not is_late and (not reading.ref or reading.ref in kept)):
                columns.setdefault(column, []).append(reading)
        return table.model_copy(update={"columns": columns, "time": None})


def _first_events(events: Events, is_within_one_type: bool) -> Events:
    """Of each pair, which within one type is also its reverse."""
    codes = pa.concat_arrays([events.sources, events.targets]).dictionary_encode().indices.to_numpy().astype(np.int64)
    ends = np.sort(codes.reshape(2, -1), axis=0) if is_within_one_type else codes.reshape(2, -1)
    order = np.argsort(events.times, kind="stable")
    return events.take(order[np.unique((ends[0] * len(codes) + ends[1])[order], return_index=True)[1]])


def _to_predict(events: Events, part: str, cutoff: int) -> pa.Table:
    links = replace(events, times=np.full(len(events.times), cutoff)).whole()
    return _rows(links, np.full(len(links.times), PARTS.index(part)), is_event=False)


def _rows(events: Events, parts: np.ndarray, is_event: bool) -> pa.Table:
    table = events.table().append_column(PART, pa.array(PARTS).take(parts))
    return table.append_column(IS_EVENT, pa.repeat(is_event, len(table)))
