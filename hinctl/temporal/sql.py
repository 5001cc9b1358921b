"""A DuckDB query that makes a model's inputs at any cut-off. It says in plain SQL what compute.py does quickly."""

from collections import defaultdict
from dataclasses import dataclass, field

from hinctl.data.expressions import Expression
from hinctl.data.keys import joined
from hinctl.data.sql import identifier, literal
from hinctl.data.timing import Timing
from hinctl.graph.metapaths import MetaPath, Step
from hinctl.temporal.clock import MONTHS, SECOND, Clock, covered_span
from hinctl.temporal.features import LATEST_KEYS, PastFeature, Term, Window
from hinctl.temporal.forecast import DEFAULT_LABEL, label_columns, path_to_entity
from hinctl.temporal.new_examples import inputs_of
from hinctl.temporal.table import CALENDAR, Calendar, Cell
from hinctl.temporal.visibility import EVERY_ROW, is_date, is_number, split_path

ALWAYS, NEVER = "TIMESTAMP '-infinity'", "TIMESTAMP 'infinity'"
HEADING = """\
-- The inputs of a hinctl model, for DuckDB. Each table of the schema has to be there as a table or a view, with
-- numbers and dates in their own types.{cutoff}
SET TimeZone = 'UTC';
"""
CUTOFF = " First: SET VARIABLE cutoff = {example};"


@dataclass
class _Rows:
    """A FROM clause that starts at one table, and joins its parents as they are asked for."""

    query: "_Query"
    table: str
    joins: dict[MetaPath, str] = field(default_factory=dict)

    @property
    def start(self) -> MetaPath:
        return MetaPath(self.table)

    @property
    def sql(self) -> str:
        return "\n    ".join([f"FROM {self.query.rows_of(self.table)} t0", *self.joins.values()])

    def alias(self, path: MetaPath) -> str:
        if not path.steps:
            return "t0"
        if path not in self.joins:
            reference = self.reference(path.head(path.length - 1), path.steps[-1])
            name = f"t{len(self.joins) + 1}"
            self.joins[path] = f'LEFT JOIN {self.query.rows_of(path.end)} {name} ON {name}."#key" = {reference}'
        return f"t{list(self.joins).index(path) + 1}"

    def cell(self, path: MetaPath, column: str) -> str:
        return f"{self.alias(path)}.{identifier(column)}"

    def reference(self, path: MetaPath, step: Step) -> str:
        """The key or the value that a row names."""
        _, column, reading = self.query.visibility.links[step.name]
        if column == EVERY_ROW:
            return "''"
        return joined([_text(self.cell(path, name)) for name in (column, *reading.further)])

    def owner(self, path: MetaPath, step: Step) -> str:
        """The same, but NULL for a missing parent that is dropped."""
        is_dropped = self.query.visibility.links[step.name][2].dangling == "drop"
        return f'{self.alias(path.then(step))}."#key"' if is_dropped else self.reference(path, step)

    def time(self, path: MetaPath, column: str, held_back: bool = False) -> str:
        query = self.query
        grain = query.timing.grains[f"{path.end}.{column.casefold()}"]
        time = _as_time(self.cell(path, column), grain)
        span = covered_span(grain, query.clock.grain) if held_back else None
        return f"coalesce({query.shifted(time, span) if span else time}, {NEVER})"

    def exists(self, path: MetaPath, held_back: bool = False) -> str:
        visibility = self.query.visibility
        column = visibility.schema.time_of(path.end) if path.end in visibility.schema.tables else None
        if column is None:
            return ALWAYS
        if step := visibility.time_step(path.end):
            return self.exists(path.then(step), held_back)
        return self.time(path, column, held_back)

    def cutoff(self, path: MetaPath) -> str:
        at = self.query.schema.task.at
        return self.time(path, at) if at else self.exists(path)

    def waits(self, path: MetaPath, column: str) -> list[str]:
        times = []
        for wait in self.query.visibility.waits(path.end, column):
            if wait.kind == "column":
                times.append(self.time(path, wait.text, held_back=True))
            elif wait.kind == "delay":
                times.append(self.query.shifted(self.exists(path, held_back=True), wait.text))
            else:
                times.append(NEVER if wait.kind == "never" else self.cutoff(path))
        return times

    def events(self, down: MetaPath) -> tuple[str, list[str]]:
        """The owner of each row at the end of steps down, and the times on the way."""
        up = down.backwards()
        times = []
        for level, step in enumerate(up.steps):
            path = up.head(level)
            times += [self.exists(path, held_back=True), *self.waits(path, self.query.visibility.column_of(step))]
            if self.query.scores_all_rows(path.end):
                times.append(f'CASE WHEN {self.alias(path)}."#kept" THEN {ALWAYS} ELSE {NEVER} END')
        return self.owner(up.head(up.length - 1), up.steps[-1]), times


class _Query:
    def __init__(self, timing: Timing, wanted: list[str]) -> None:
        self.timing = timing
        self.clock = Clock(timing.grain)
        self.visibility, columns = inputs_of(timing)
        self.columns = {name: source for name, source in columns.items() if name in wanted}
        self.schema = self.visibility.schema
        shares_cutoffs = self.schema.task.shares_cutoffs
        self.sees = "<=" if shares_cutoffs else "<"
        # By name: the tables, and then the steps of the query.
        self.tables: dict[str, str] = {}
        self.parts: dict[str, str] = {}
        self.own = _Rows(self, self.schema.subject)
        self.cutoff = (
            _as_time("getvariable('cutoff')", timing.grain) if shares_cutoffs else self.own.cutoff(self.own.start)
        )

    def text(self) -> str:
        selected = {
            name: self._plain(source) for name, source in self.columns.items() if not isinstance(source, PastFeature)
        }
        features = {name: source for name, source in self.columns.items() if isinstance(source, PastFeature)}
        anchors = {feature.path: self._anchor(split_path(feature.path)[0]) for feature in features.values()}
        anchor_names = {sql: f"#anchor {place}" for place, sql in enumerate(dict.fromkeys(anchors.values()))}
        born = {"#born": self._born()} if self.schema.task.forecast else {}
        own = {
            "#key": 't0."#key"',
            "#cutoff": self.cutoff,
            **born,
            **selected,
            **{name: sql for sql, name in anchor_names.items()},
        }
        where = self._is_example() if self.schema.task.forecast else "true"
        self.parts["#examples"] = f'SELECT t0."#row", {_listed(own)}\n    {self.own.sql}\n    WHERE {where}'
        groups = defaultdict[tuple[str, str], dict[str, PastFeature]](dict)
        rows = {feature.path.end: _Rows(self, feature.path.end) for feature in features.values()}
        for name, feature in features.items():
            if feature.term.kind != "label":
                groups[self._events(rows[feature.path.end], feature), anchor_names[anchors[feature.path]]][name] = (
                    feature
                )
        steps = [
            self._aggregates(rows[next(iter(group.values())).path.end], *key, group) for key, group in groups.items()
        ]
        if labels := {name: feature for name, feature in features.items() if feature.term.kind == "label"}:
            steps.append(self._earlier_labels(labels))
        named = []
        for place, step in enumerate(steps):
            named.append(f"#past {place}")
            self.parts[named[-1]] = step
        parts = ",\n".join(
            f"{identifier(name)} AS (\n    {query}\n)" for name, query in (self.tables | self.parts).items()
        )
        columns = ",\n    ".join(['"#key"', '"#cutoff"', *map(identifier, self.columns)])
        joins = "".join(f' JOIN {identifier(name)} USING ("#row")' for name in named)
        example = {"year": "2024", "month": "202401", "step": "100"}.get(self.timing.grain, "TIMESTAMP '2024-01-31'")
        heading = HEADING.format(cutoff=CUTOFF.format(example=example) if self.schema.task.shares_cutoffs else "")
        return f'{heading}WITH {parts}\nSELECT {columns}\nFROM "#examples"{joins}\nORDER BY "#row";\n'

    def scores_all_rows(self, name: str) -> bool:
        """Whether the table's `where` chooses only its history."""
        return name == self.schema.subject and not self.schema.task.forecast and bool(self.schema.tables[name].where)

    def rows_of(self, name: str) -> str:
        """A table with its `#key` and `#row`."""
        table = self.schema.tables[name]
        source = f"(\n{table.sql.strip().rstrip(';')}\n)" if table.sql else identifier(name)
        key = (
            joined([_text(identifier(column)) for column in table.key])
            if table.key
            else "(row_number() OVER ())::VARCHAR"
        )
        added = f'{key} AS "#key", row_number() OVER () AS "#row"'
        if name == self.schema.subject and self.timing.label_sources and self.schema.task.known:
            expression = Expression(self.schema.task.predict or "")
            label = expression.over({reference: reference[-1] for reference in expression.references})
            added += f", {label} AS {identifier(self.schema.target[1])}"
        if self.scores_all_rows(name):
            self.tables[f"#{name}"] = f'SELECT *, {added}, ({table.where}\n) AS "#kept" FROM {source}'
        else:
            self.tables[f"#{name}"] = f"SELECT *, {added} FROM {source}" + (
                f" WHERE {table.where}\n" if table.where else ""
            )
        return identifier(f"#{name}")

    def shifted(self, time: str, text: str, factor: object = 1) -> str:
        """As `Span.after` does it."""
        span = self.clock.span(text)
        if span.unit not in MONTHS:
            return f"({time} + to_seconds({span.length // SECOND} * ({factor})))"
        later = f"({time} + to_months({span.count * MONTHS[span.unit]} * ({factor})))"
        return f"(CASE WHEN {time}::DATE = last_day({time}) THEN last_day({later}) + {time}::TIME ELSE {later} END)"

    def _anchor(self, up: MetaPath) -> str:
        if not up.steps:
            return 't0."#key"'
        return f"CASE WHEN {self._reaches(up)} THEN {self.own.owner(up.head(up.length - 1), up.steps[-1])} END"

    def _reaches(self, up: MetaPath, column: str | None = None) -> str:
        """Whether the steps up, and a cell at their end, are known at the cut-off."""
        own = self.own
        known = own.waits(up, column) if column else []
        there = []
        for level, step in enumerate(up.steps):
            known += own.waits(up.head(level), self.visibility.column_of(step))
            there.append(own.exists(up.head(level + 1), held_back=True))
        tests = [
            *(f"{time} {self.sees} {self.cutoff}" for time in known),
            *(f"{time} <= {self.cutoff}" for time in there if time != ALWAYS),
        ]
        return " AND ".join(tests) or "true"

    def _plain(self, source: Cell | Calendar) -> str:
        if isinstance(source, Calendar):
            return f"strftime({self.cutoff}, '{CALENDAR[source.term][0]}')"
        path, column, reading = source.path, source.column, source.given
        if column is None:
            return 't0."#key"'
        value = self.own.cell(path, column)
        if is_date(reading):
            value = self._since(self.own.time(path, column), self.cutoff)
        elif is_number(reading):
            value = _number(value)
        elif reading.type in ("ref", "category"):
            value = joined([_text(self.own.cell(path, name)) for name in (column, *reading.further)])
        return f"CASE WHEN {self._reaches(path, column)} THEN {value} END"

    def _since(self, earlier: str, later: str) -> str:
        return f"(epoch_us({later}) - epoch_us({earlier})) / {self.clock.unit}"

    def _stream(self, down: MetaPath) -> str:
        rows = _Rows(self, down.end)
        owner, times = rows.events(down)
        return f"(SELECT {owner} AS owner, {_latest(times)} AS time {rows.sql})"

    def _born(self) -> str:
        entity = self.own.start
        if self.schema.tables[entity.start].time:
            return self.own.exists(entity, held_back=True)
        paths = [path_to_entity(self.visibility).backwards(), *self.visibility.dated_references(entity.start)]
        streams = " UNION ALL ".join(f"FROM {self._stream(path)}" for path in dict.fromkeys(paths))
        return f'(SELECT min(time) FROM ({streams}) WHERE owner = t0."#key")'

    def _is_example(self) -> str:
        exists = f"{self._born()} <= {self.cutoff}"
        if not (active := self.schema.task.active):
            return exists
        since = ALWAYS if active == "all" else self.shifted(self.cutoff, active, -1)
        rows = self._stream(path_to_entity(self.visibility).backwards())
        return f'{exists} AND t0."#key" IN (SELECT owner FROM {rows} WHERE time > {since} AND time <= {self.cutoff})'

    def _events(self, rows: _Rows, feature: PastFeature) -> str:
        """SQL for a row's `owner`, and for the `time` from which it counts."""
        term = feature.term
        owner, times = rows.events(split_path(feature.path)[1])
        early = (
            " - INTERVAL 1 MICROSECOND" if self.visibility.is_part_of_example(feature.path) and self.sees == "<" else ""
        )
        path = rows.start
        times = [f"{_latest(times)}{early}"]
        if term.via:
            times += rows.waits(path, self.visibility.column_of(term.via))
            path = path.then(term.via)
            times.append(f"{rows.exists(path, held_back=True)}{early}")
            times.append(f"CASE WHEN {rows.owner(rows.start, term.via)} IS NULL THEN {NEVER} ELSE {ALWAYS} END")
        times += [time for column in term.columns for time in rows.waits(path, column)]
        return f"{owner} AS owner, {_latest(times)} AS time"

    def _value(self, rows: _Rows, term: Term) -> str:
        path = rows.start.then(*filter(None, [term.via]))
        if term.kind == "rows":
            return "1"
        if term.kind == "date":
            return self._since(rows.exists(path), rows.time(path, term.column))
        if term.kind in ("number", "product"):
            return " * ".join(_number(rows.cell(path, column)) for column in term.columns)
        further = self.visibility.reading(path.end, term.column).further
        text = joined([_text(rows.cell(path, name)) for name in (term.column, *further)])
        return text if term.kind == "key" else f"({text} = {literal(term.other)})::INT"

    def _aggregates(self, rows: _Rows, events: str, anchor: str, features: dict[str, PastFeature]) -> str:
        slots = {term: f"v{place}" for place, term in enumerate(dict.fromkeys(one.term for one in features.values()))}
        values = _listed({slot: self._value(rows, term) for term, slot in slots.items()})
        aggregates = {
            name: f"CASE WHEN count(anchor) > 0 THEN {self._aggregate(feature, slots[feature.term])} END"
            for name, feature in features.items()
        }
        return f"""SELECT "#row", {_listed(aggregates)}
    FROM (
    SELECT *, dense_rank() OVER (PARTITION BY "#row" ORDER BY time DESC) AS place,
        max(time) OVER (PARTITION BY "#row") AS newest
    FROM (SELECT "#row", "#cutoff" AS cutoff, {identifier(anchor)} AS anchor FROM "#examples")
    LEFT JOIN (SELECT {events}, {values}
    {rows.sql}) ON owner = anchor AND time {self.sees} cutoff)
    GROUP BY "#row", cutoff"""

    def _aggregate(self, feature: PastFeature, value: str) -> str:
        name, window = feature.aggregate, feature.window
        within = f" FILTER ({self._within(window)})" if window.kind in ("span", "last") else ""
        gap = f"{self._since('min(time)', 'max(time)')} / nullif(count(DISTINCT time) - 1, 0)"
        since_last = self._since("max(time)", "cutoff")
        if window.kind == "decay":
            half_life = self.clock.span(window.size).length
            weight = f"pow(0.5, (epoch_us({'newest' if name == 'mean' else 'cutoff'}) - epoch_us(time)) / {half_life})"
            total = f"sum({value} * {weight})"
            return (
                f"{total} / nullif(sum({weight}) FILTER ({value} IS NOT NULL), 0)"
                if name == "mean"
                else f"coalesce({total}, 0)"
            )
        if name == "trend" and feature.term.kind == "rows":
            return f"2 * count(time){within} - count(time) FILTER ({self._within(window, 2)})"
        latest = f"list({value} ORDER BY time DESC, {value} DESC NULLS LAST) FILTER (time IS NOT NULL)"
        return {
            "count": f"count(time){within}",
            "sum": f"coalesce(sum({value}){within}, 0)",
            "mean": f"avg({value}){within}",
            "min": f"min({value})",
            "max": f"max({value})",
            "distinct": f"count(DISTINCT {value})",
            "trend": f"avg({value}){within} - avg({value})",
            "since_last": since_last,
            "since_first": self._since("min(time)", "cutoff"),
            "mean_gap": gap,
            "last_gap": self._since("max(time) FILTER (place = 2)", "max(time)"),
            "overdue": f"({since_last}) / ({gap})",
            "latest": f"list_filter(coalesce({latest}, [])[:{LATEST_KEYS}], lambda key: key IS NOT NULL)",
        }[name]

    def _within(self, window: Window, spans: int = 1) -> str:
        if window.kind == "last":
            return f"place <= {window.size}"
        return f"time > {self.shifted('cutoff', window.size, -spans)}"

    def _earlier_labels(self, features: dict[str, PastFeature]) -> str:
        task = self.schema.task
        expression = Expression(task.label or DEFAULT_LABEL)
        rows = _Rows(self, task.over or "")
        owner, times = rows.events(path_to_entity(self.visibility).backwards())
        paths = label_columns(self.visibility, expression)
        slots = {reference: f"v{place}" for place, reference in enumerate(paths)}
        values = {"owner": owner, "time": _latest(times)} | {
            slots[one]: rows.cell(path, one[-1]) for one, path in paths.items()
        }
        start, end = (self.shifted('"#cutoff"', task.horizon or "", factor) for factor in ("-lag - 1", "-lag"))
        means = {}
        for name, feature in features.items():
            value = f"({_text('label')} = {literal(feature.term.other)})::INT" if feature.term.other else "label"
            means[name] = f'avg({value}) FILTER (lag < {feature.window.size} AND "#born" <= start)'
        count = max(int(feature.window.size) for feature in features.values())
        return f"""SELECT "#row", {_listed(means)}
    FROM (SELECT *, {start} AS start FROM "#examples", range({count}) lags(lag)),
    LATERAL (SELECT {expression.over(slots)} AS label FROM (SELECT {_listed(values)}
    {rows.sql}) WHERE owner = "#key" AND time > start AND time <= {end})
    GROUP BY "#row\""""


def query_of(timing: Timing, wanted: list[str]) -> str:
    """With a row for each example: its `#key`, its `#cutoff` and the `wanted` inputs."""
    return _Query(timing, wanted).text()


def _text(value: str) -> str:
    """As keys compare: 1.0 is 1."""
    is_float = f"typeof({value}) IN ('DOUBLE', 'FLOAT')"
    return f"(CASE WHEN {is_float} THEN regexp_replace({value}::VARCHAR, '\\.0$', '') ELSE {value}::VARCHAR END)"


def _number(value: str) -> str:
    return f"nullif(try_cast({value} AS DOUBLE), 'NaN')"


def _as_time(value: str, grain: str) -> str:
    if grain == "month":
        return f"make_date({value}::BIGINT // 100, {value}::BIGINT % 100, 1)::TIMESTAMP"
    if grain == "year":
        return f"make_date({value}::BIGINT, 1, 1)::TIMESTAMP"
    return f"make_timestamp({value}::BIGINT * {SECOND})" if grain == "step" else f"{value}::TIMESTAMP"


def _latest(times: list[str]) -> str:
    real = [time for time in dict.fromkeys(times) if time != ALWAYS] or [ALWAYS]
    return real[0] if len(real) == 1 else f"greatest({', '.join(real)})"


def _listed(columns: dict[str, str]) -> str:
    return ",\n        ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
