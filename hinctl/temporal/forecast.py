"""A forecast's examples and labels: each entity at each cut-off, with an aggregate over its rows in the horizon."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hinctl.data.expressions import Expression, Reference, check_label_type
from hinctl.data.loading import typed_for_label, users_sql
from hinctl.errors import InputError, listed, quoted, suggestion
from hinctl.graph.metapaths import MetaPath
from hinctl.progress import log
from hinctl.temporal.clock import ALWAYS, NEVER
from hinctl.temporal.compute import RowsAt
from hinctl.temporal.features import PastFeature, Term, Window
from hinctl.temporal.periods import data_span, usual_delay
from hinctl.temporal.stream import Stream
from hinctl.temporal.timeline import Timeline, taken, taken_cells
from hinctl.temporal.visibility import Visibility

DEFAULT_LABEL = "count(*) > 0"
MAX_EXAMPLES = 20_000_000
ROWS_AT_ONCE = 4_000_000
# Earlier labels are averaged over so many horizons, and of classes only the first few are read.
EARLIER = (1, 3, 12)
EARLIER_CLASSES = 4


def path_to_entity(visibility: Visibility) -> MetaPath:
    """Up from the rows that the forecast is over."""
    task = visibility.schema.task
    over = task.over or ""
    paths = [path for path in visibility.parents(over)[1:] if path.end == task.forecast]
    if not paths:
        remedy = "Add the foreign key to its columns, or name another table."
        raise InputError(f"task.over: {quoted(over)} does not refer to {quoted(task.forecast)}. {remedy}")
    columns = {path: [visibility.column_of(step) for step in path.steps] for path in paths}
    offered = list(dict.fromkeys(column for of_path in columns.values() for column in of_path))
    if task.via:
        paths = [path for path in paths if task.via.casefold() in map(str.casefold, columns[path])]
        if not paths:
            raise InputError(
                f"task.via: {quoted(task.via)} is on no way to the entity. {suggestion(task.via, offered)}"
            )
        paths = [path for path in paths if path.length == paths[0].length]
    # An entity's own parent in its table is no second way to it.
    paths = [path for path in paths if task.forecast not in path.node_types[1:-1]] or paths
    if len(paths) > 1:
        ways = f"{quoted(over)} leads to {quoted(task.forecast)} in several ways"
        raise InputError(f"{ways}. Name a foreign key in 'task.via': {listed(offered)}.")
    return paths[0]


def label_columns(visibility: Visibility, expression: Expression) -> dict[Reference, MetaPath]:
    """For each name that a label may read, the way up to its table: `over` itself, or the parent that it names."""
    parents = visibility.parents(visibility.schema.task.over or "")
    found: dict[Reference, MetaPath] = {}
    for reference in expression.references:
        tables = [name.casefold() for name in reference[:-1]]
        for path in parents:
            names = [visibility.step_name(step).casefold() for step in path.steps]
            if tables in ([], [path.end.casefold()], names, [path.start.casefold(), *names]):
                found.setdefault(reference, path)
    return found


class Forecast:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.task = task = timeline.schema.task
        self.over = task.over or ""
        self.entity = timeline.schema.subject
        self.horizon = timeline.clock.span(task.horizon or "")
        self.expression = Expression(task.label or DEFAULT_LABEL)
        self.owners, self.times = timeline.events(path_to_entity(timeline.visibility).backwards())
        self.stream = Stream(self.owners, self.times)

    @property
    def title(self) -> str:
        return f"{self.expression.text} over {self.over}, next {self.horizon}"

    @cached_property
    def span(self) -> tuple[int, int]:
        """The first and last real time in `over`."""
        if not len(self.stream.rows):
            raise InputError(f"No row of {quoted(self.over)} has both a time and a {self.entity}. Give its history.")
        return data_span(self.timeline.row_times(self.over))

    @cached_property
    def born(self) -> np.ndarray:
        """From when each entity exists: by its own time, or else by its first dated reference."""
        timeline = self.timeline
        schema = timeline.schema
        rows = np.arange(len(timeline.keys(self.entity)))
        if schema.tables[self.entity].time:
            return timeline.exists(self.entity, rows)
        born = np.full(len(rows), NEVER)
        references = timeline.visibility.dated_references(self.entity)
        for stream in (self.stream, *(Stream(*timeline.events(path)) for path in references)):
            np.minimum.at(born, stream.owners, stream.times)
        return born

    def report_strays(self) -> None:
        times = self.timeline.row_times(self.over)
        if count := np.sum((times > self.span[1]) & (times < NEVER)):
            note = "%s is taken to end at %s. Later rows, which a long silence sets apart as plans or sentinels: %s."
            log.warning(note, self.over, self.timeline.clock.text(self.span[1]), f"{count:,}")

    def examples(self, cutoffs: np.ndarray) -> RowsAt:
        """The entities that exist, and are active, at each cut-off."""
        parts = []
        count = 0
        for cutoff in cutoffs:
            rows = np.flatnonzero(self.born <= cutoff)
            if active := self.task.active:
                now = np.full(len(rows), cutoff)
                since = np.full(len(rows), ALWAYS) if active == "all" else self.timeline.clock.span(active).before(now)
                rows = rows[self.stream.end(rows, now) > self.stream.end(rows, since)]
            parts.append(rows)
            if (count := count + len(rows)) > MAX_EXAMPLES:
                remedy = "Lengthen 'task.every', or set 'task.active'."
                raise InputError(f"This forecast has over {MAX_EXAMPLES:,} examples. {remedy}")
        return RowsAt(np.concatenate([np.zeros(0, np.int64), *parts]), np.repeat(cutoffs, list(map(len, parts))))

    def labels(self, examples: RowsAt) -> pa.Array:
        """Text or numbers. NULL makes no example."""
        return self._over(examples.rows, examples.cutoffs, self.horizon.after(examples.cutoffs))

    def listed_column(self) -> tuple[str, str]:
        """The table and column of a label such as list(product_id)."""
        visibility = self.timeline.visibility
        paths = label_columns(visibility, self.expression)
        for reference in self.expression.references:
            if reference not in paths:
                raise InputError(
                    f"The label reads {quoted('.'.join(reference))}, and {quoted(self.over)} has no such parent."
                )
            table = paths[reference].end
            name = self.timeline.tables[table][reference[-1]].name
            if (column := visibility.listed_as(table, name)) and visibility.waits(table, column):
                raise InputError(
                    f"A list cannot read {quoted(column)}, which is filled in later. Take it out of the label."
                )
        reference = self.expression.listed or ()
        table = paths[reference].end
        column = visibility.listed_as(table, reference[-1])
        if not column or visibility.reading(table, column).type not in ("ref", "category"):
            remedy = f"List it in the columns of {quoted(table)} as a ref or a category."
            raise InputError(f"The label lists {quoted(reference[-1])}, which names nothing to recommend. {remedy}")
        return table, column

    def listed(self) -> pa.Array:
        """For each row of `over`: the key that it adds to its list, or NULL."""
        timeline = self.timeline
        table, column = self.listed_column()
        rows = self._rows_along(label_columns(timeline.visibility, self.expression)[self.expression.listed or ()])
        workspace = timeline.tables[self.over].workspace
        names = {reference: f"v{place}" for place, reference in enumerate(self._columns)}
        workspace.connection.register("listed", pa.table({names[one]: values for one, values in self._columns.items()}))
        with users_sql(self.over, "label"):
            query = f"SELECT coalesce(({self.expression.filter_over(names)})::BOOLEAN, false) FROM listed"
            passes = workspace.connection.sql(query).to_arrow_table()[0].to_numpy()
        keys = timeline.texts(table, column, timeline.visibility.reading(table, column))
        return taken_cells(keys, np.where(passes, rows, -1))

    def label_lag(self, until: int) -> int:
        """How long after its row a late cell that the label reads is usually known, by those known until then."""
        timeline = self.timeline
        lags = [0]
        for reference, path in label_columns(timeline.visibility, self.expression).items():
            if column := timeline.visibility.listed_as(path.end, reference[-1]):
                known = taken(timeline.visible(path.end, column), self._rows_along(path), NEVER)
                is_known = (known > ALWAYS) & (known <= until) & (self.times <= until)
                lags.append(usual_delay(known[is_known] - self.times[is_known]))
        return max(lags)

    def earlier_label_features(self, classes: list[str]) -> list[PastFeature]:
        """None if the label may read a cell that is filled in after its window has closed."""
        visibility = self.timeline.visibility
        for reference, path in label_columns(visibility, self.expression).items():
            staged = self.timeline.tables[path.end]
            name = reference[-1].casefold()
            column = visibility.listed_as(path.end, name)
            is_fixed = name in map(str.casefold, staged.table.key) or visibility.is_time(path.end, name)
            is_of_later_row = (
                path.steps
                and visibility.schema.time_of(path.end)
                and not visibility.is_part_of_example(path.backwards())
            )
            if is_of_later_row or (
                staged.has(name) and not is_fixed and (not column or visibility.waits(path.end, column))
            ):
                return []
        values = classes[1:] if len(classes) == 2 else classes[:EARLIER_CLASSES] or [""]
        windows = [Window("last", str(count)) for count in EARLIER]
        return [
            PastFeature(MetaPath(self.entity), "mean", Term("label", other=value), window)
            for value in values
            for window in windows
        ]

    def earlier_labels(self, features: list[PastFeature], examples: RowsAt) -> Iterator[tuple[PastFeature, np.ndarray]]:
        """Over the windows that end at the cut-off, and at whole horizons before it, since the entity exists."""
        if not features:
            return
        count = max(int(feature.window.size) for feature in features)
        lags = np.repeat(np.arange(count), len(examples))
        rows, cutoffs = np.tile(examples.rows, count), np.tile(examples.cutoffs, count)
        starts = self.horizon.before(cutoffs, lags + 1)
        labels = self._over(rows, starts, self.horizon.before(cutoffs, lags))
        for feature in features:
            numbers = pc.equal(labels, feature.term.other) if feature.term.other else labels
            values = np.where(self.born[rows] <= starts, numbers.cast(pa.float64()).to_numpy(False), np.nan)
            values = values.reshape(count, -1)[: int(feature.window.size)]
            counts = np.isfinite(values).sum(axis=0)
            yield feature, np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)

    def _over(self, owners: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
        """The label of each owner's rows after a start and up to an end."""
        stream = self.stream
        places = np.append(stream.starts, len(stream.rows))
        first, end = places[stream.end(owners, starts)], places[stream.end(owners, ends)]
        # Many windows hold the same rows, or none.
        width = len(stream.rows) + 1
        stretches, inverse = np.unique(np.where(end > first, first * width + end, 0), return_inverse=True)
        first, end = np.divmod(stretches, width)
        chunks = np.flatnonzero(np.diff(np.cumsum(end - first) // ROWS_AT_ONCE)) + 1
        parts = zip(np.split(first, chunks), np.split(end, chunks), strict=True)
        return pa.concat_arrays([self._aggregated(*part) for part in parts]).take(inverse)

    def _aggregated(self, first: np.ndarray, end: np.ndarray) -> pa.Array:
        """Over stretches of the stream's events."""
        sizes = end - first
        rows = self.stream.rows[np.arange(sizes.sum()) + np.repeat(end - np.cumsum(sizes), sizes)]
        columns = {f"v{place}": values.take(rows) for place, values in enumerate(self._columns.values())}
        workspace = self.timeline.tables[self.over].workspace
        workspace.connection.register(
            "windows", pa.table({"#window": np.repeat(np.arange(len(sizes)), sizes), **columns})
        )
        label = self.expression.over({reference: f"v{place}" for place, reference in enumerate(self._columns)})
        with users_sql(self.over, "label"):
            if workspace.value(f"SELECT count(*) FROM (SELECT {label} FROM windows WHERE false)") != 1:
                remedy = "Use count, sum, max, avg or the like, as in max(total) > 5."
                raise InputError(f"The label {quoted(self.expression.text)} is not an aggregate. {remedy}")
            found = f'SELECT "#window" AS place, {label} AS label FROM windows GROUP BY "#window"'
            dtype = workspace.rows(f"DESCRIBE {found}")[1][1]
            of_none = f"(SELECT first(label) FROM (SELECT {label} AS label FROM windows WHERE false))"
            value = f"(CASE WHEN place IS NULL THEN {of_none} ELSE label END)::{label_type(dtype, self.expression)}"
            query = f"SELECT {value} FROM range({len(sizes)}) LEFT JOIN ({found}) ON range = place ORDER BY range"
            labels = workspace.connection.sql(query).to_arrow_table()[0].combine_chunks()
        return pc.if_else(pc.is_finite(labels), labels, None) if pa.types.is_floating(labels.type) else labels

    @cached_property
    def _columns(self) -> dict[Reference, pa.Array]:
        """Those that the label reads, for each row of `over`."""
        timeline = self.timeline
        columns = {}
        for reference, path in label_columns(timeline.visibility, self.expression).items():
            cells = timeline.tables[path.end][reference[-1]]
            columns[reference] = taken_cells(timeline.select(path.end, typed_for_label(cells)), self._rows_along(path))
        return columns

    def _rows_along(self, up: MetaPath) -> np.ndarray:
        """Where each row of `over` leads."""
        rows = np.arange(self.timeline.tables[self.over].count)
        for step in up.steps:
            rows = taken(self.timeline.parents(step), rows, -1)
        return rows


def label_type(dtype: str, expression: Expression) -> str:
    check_label_type(dtype, expression)
    if dtype.endswith(("]", ")")) and not dtype.startswith(("DECIMAL", "ENUM")):
        remedy = "Give one value for each window, or to recommend write list(COLUMN), with a FILTER if you like."
        raise InputError(f"The label {quoted(expression.text)} is a list or a record. {remedy}")
    return "DOUBLE" if re.search(r"INT$|DOUBLE|FLOAT|DECIMAL|INTEGER", dtype) else "VARCHAR"
