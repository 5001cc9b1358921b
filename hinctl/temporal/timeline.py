"""The staged tables as arrays, with the time from which each row and cell can be seen. A row of -1 is none."""

from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hinctl.columns import type_of
from hinctl.compiler.links import check_dangling
from hinctl.data.database import places_of
from hinctl.data.keys import ForeignKey, check_key, key_of
from hinctl.data.staging import Staged
from hinctl.data.timing import Grain
from hinctl.graph.metapaths import MetaPath, Step
from hinctl.schema.models import Reading
from hinctl.temporal.clock import ALWAYS, DAY, NEVER, Clock, covered_span, grain_of, time_sql
from hinctl.temporal.periods import data_span
from hinctl.temporal.visibility import EVERY_ROW, Visibility, Wait

# A larger number could make a running sum infinite.
MAX_NUMBER = 1e100


class Timeline:
    def __init__(
        self, visibility: Visibility, tables: dict[str, Staged], grains: dict[str, Grain], grain: Grain | None = None
    ) -> None:
        """`grains` and `grain` are those of training, or are found here."""
        self.visibility = visibility
        self.schema = visibility.schema
        self.tables = tables
        self.grains = dict(grains)
        self.clock = Clock(grain or self._grain_of_cutoffs())
        # For a table: which of its rows are history. The others fail its `where`, and are only scored.
        self.in_history: dict[str, np.ndarray] = {}
        for name in ("keys", "parents", "row_times", "times", "numbers", "codes", "visible"):
            setattr(self, name, cache(getattr(self, name)))

    @classmethod
    def checked(cls, visibility: Visibility, tables: dict[str, Staged]) -> Self:
        """Of the tables to train on, whose keys and foreign keys have to hold."""
        described = visibility.schema.tables
        for name, table in described.items():
            tables[name].table = table
            check_key(tables[name])
        for name, table in described.items():
            for column, reading in table.readings:
                if reading.ref:
                    check_dangling(ForeignKey(tables[name], column, reading, tables[reading.ref]))
        return cls(visibility, tables, {})

    def select(self, table: str, value: str) -> pa.Array:
        staged = self.tables[table]
        return staged.workspace.connection.sql(f"SELECT {value} FROM {staged.sql}").to_arrow_table()[0].combine_chunks()

    def keys(self, table: str) -> pa.Array:
        """Its rows' keys, and then those of parents that are named but missing."""
        own = self.select(table, key_of(self.tables[table]))
        named = [
            self.select(step.receiver, self._foreign_key(step).value)
            for step in self.visibility.steps
            if step.leads_to_parent and step.sender == table and step.receiver in self.tables
            if self._foreign_key(step).reading.dangling != "drop"
        ]
        distinct = pa.chunked_array(named, pa.string()).unique().drop_null()
        return pa.concat_arrays([own, distinct.filter(pa.array(places_of(distinct, own) < 0)).sort()])

    def parents(self, step: Step) -> np.ndarray:
        """For each row at the start of a step up: its parent, or its value's code."""
        table = step.receiver
        column = self.visibility.column_of(step)
        if not step.leads_to_parent:
            return np.zeros(self.tables[table].count, np.int64) if column == EVERY_ROW else self.codes(table, column)[0]
        foreign_key = self._foreign_key(step)
        values = self.select(table, foreign_key.value)
        keys = self.keys(step.sender)[: foreign_key.parent.count if foreign_key.reading.dangling == "drop" else None]
        return np.where(values.is_valid().to_numpy(zero_copy_only=False), places_of(values, keys), -1)

    def times(self, table: str, column: str) -> np.ndarray:
        """A column of times, NEVER where it is empty."""
        sql = time_sql(self.tables[table][column], self.grain(table, column))
        return self.select(table, f"coalesce({sql}, {NEVER})").to_numpy()

    def grain(self, table: str, column: str) -> Grain:
        name = f"{table}.{column.casefold()}"
        if name not in self.grains:
            self.grains[name] = grain_of(self.tables[table][column])
        if hasattr(self, "clock") and (self.grains[name] == "step") != (self.clock.grain == "step"):
            remedy = "Make all of them dates or all whole numbers, or ignore this column."
            raise self.tables[table][column].error(f"cannot be compared with the task's other times. {remedy}")
        return self.grains[name]

    def row_times(self, table: str, held_back: bool = False) -> np.ndarray:
        """From when each row exists. If `held_back`, from when it surely does."""
        column = self.schema.time_of(table)
        if column is None:
            return np.full(self.tables[table].count, ALWAYS)
        if step := self.visibility.time_step(table):
            return taken(self.row_times(step.sender, held_back), self.parents(step), NEVER)
        return self._held_back(table, column) if held_back else self.times(table, column)

    def spans(self, tables: Iterable[str]) -> dict[str, tuple[int, int]]:
        """The first and last real time of each of these that has any."""
        times = {name: self.row_times(name) for name in tables if self.schema.time_of(name)}
        return {name: data_span(of_rows) for name, of_rows in times.items() if (of_rows < NEVER).any()}

    def exists(self, table: str, rows: np.ndarray) -> np.ndarray:
        """From when these rows surely do. A missing parent has no time, so it exists only if its table has none."""
        if table not in self.schema.tables or not self.schema.time_of(table):
            return np.where(rows >= 0, ALWAYS, NEVER)
        return taken(self.row_times(table, held_back=True), rows, NEVER)

    def visible(self, table: str, column: str) -> np.ndarray:
        """From when each cell can be seen, if its row can."""
        waits = [self._wait(table, wait) for wait in self.visibility.waits(table, column)]
        return latest(np.full(self.tables[table].count, ALWAYS), *waits)

    def cutoffs(self) -> np.ndarray:
        """Of each row of a `predict` task."""
        task, table = self.schema.task, self.schema.subject
        if task.at and task.has_one_cutoff:
            return np.full(self.tables[table].count, self.clock.moment(task.at, "task.at"))
        return self.times(table, task.at) if task.at else self.row_times(table)

    def climbed(self, path: MetaPath, rows: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Where steps up lead from these rows, by what is known at their cut-offs."""
        for step in path.steps:
            known = taken(self.visible(step.receiver, self.visibility.column_of(step)), rows, NEVER)
            rows = taken(self.parents(step), rows, -1)
            is_there = (known <= self.limits(cutoffs)) & (self.exists(step.sender, rows) <= cutoffs)
            rows = np.where(is_there, rows, -1)
        return rows

    def limits(self, cutoffs: np.ndarray) -> np.ndarray:
        """The latest times that are seen."""
        return cutoffs if self.schema.task.shares_cutoffs else cutoffs - 1

    def events(self, down: MetaPath) -> tuple[np.ndarray, np.ndarray]:
        """For each row at the end of steps down: the row at their start, and the latest time on the way."""
        rows = np.arange(self.tables[down.end].count)
        times = np.full(len(rows), ALWAYS)
        for step in down.backwards().steps:
            table = step.receiver
            known = taken(self.visible(table, self.visibility.column_of(step)), rows, NEVER)
            times = latest(times, known, self.exists(table, rows))
            if table in self.in_history:
                times[~taken(self.in_history[table], rows, False)] = NEVER
            rows = taken(self.parents(step), rows, -1)
        return rows, times

    def numbers(self, table: str, column: str) -> np.ndarray:
        reading = self.visibility.reading(table, column)
        number = type_of(reading).atomize(self.tables[table][column], reading).number
        return self.select(table, f"coalesce({number}, 'NaN')").to_numpy().clip(-MAX_NUMBER, MAX_NUMBER)

    def codes(self, table: str, column: str) -> tuple[np.ndarray, pa.Array]:
        """Each row's place among the column's distinct texts, which are in order; and those."""
        texts = self.texts(table, column, self.visibility.reading(table, column))
        distinct = texts.unique().drop_null().sort()
        return pc.index_in(texts, distinct).fill_null(-1).to_numpy().astype(np.int64), distinct

    def texts(self, table: str, column: str, reading: Reading) -> pa.Array:
        staged = self.tables[table]
        if not reading.ref:
            return self.select(table, staged[column].text)
        return self.select(table, ForeignKey(staged, column, reading, self.tables[reading.ref]).value)

    def time_column(self, table: str) -> tuple[str, str]:
        """The table and column from which a table has its time in the end."""
        while parent := self.schema.time_parent(table):
            table = parent
        return table, self.schema.time_of(table) or ""

    def _grain_of_cutoffs(self) -> Grain:
        task = self.schema.task
        if task.at and not task.has_one_cutoff:
            return self.grain(self.schema.subject, task.at)
        if not task.at:
            return self.grain(*self.time_column(task.over or self.schema.subject))
        grains = {self.grain(*self.time_column(name)) for name in self.tables if self.schema.time_of(name)}
        if task.at.lstrip("-").isdecimal():
            return "step" if "step" in grains else "year" if len(task.at) == 4 else "month"
        return "instant" if Clock("day").moment(task.at, "task.at") % DAY else "day"

    def _held_back(self, table: str, column: str) -> np.ndarray:
        span = covered_span(self.grain(table, column), self.clock.grain)
        return self.clock.span(span).after(self.times(table, column)) if span else self.times(table, column)

    def _wait(self, table: str, wait: Wait) -> np.ndarray:
        if wait.kind == "column":
            return self._held_back(table, wait.text)
        if wait.kind == "delay":
            return self.clock.span(wait.text).after(self.row_times(table, held_back=True))
        return self.cutoffs() if wait.kind == "cutoff" else np.full(self.tables[table].count, NEVER)

    def _foreign_key(self, step: Step) -> ForeignKey:
        relation, column, reading = self.visibility.links[step.name]
        return ForeignKey(self.tables[relation.source], column, reading, self.tables[relation.target])


def latest(*times: np.ndarray) -> np.ndarray:
    return reduce(np.maximum, times)


def taken(values: np.ndarray, rows: np.ndarray, otherwise: Any) -> np.ndarray:
    """`otherwise` stands for a row of -1, and for a missing parent."""
    return np.append(values, np.array(otherwise, values.dtype))[np.minimum(rows, len(values))]


def taken_cells(values: pa.Array, rows: np.ndarray) -> pa.Array:
    return values.take(pa.array(rows, mask=(rows < 0) | (rows >= len(values))))
