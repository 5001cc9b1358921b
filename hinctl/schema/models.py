"""The schema: which tables there are, how each column is read, and what to predict."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from hinctl.errors import quoted, suggestion
from hinctl.schema import time_rules
from hinctl.schema.reader import ReaderSettings
from hinctl.schema.spans import Moment, Span, SpanOrAll, is_moment
from hinctl.schema.strict import Name, Names, Strict, as_list, invalid
from hinctl.schema.yaml_file import YamlFile

# The column types, and the settings that each one takes besides `trusted` and `known`.
COLUMN_SETTINGS = {
    "category": {"as", "entity", "missing"},
    "set": {"as", "entity", "missing", "sep"},
    "text": {"as", "entity", "encoder"},
    "number": {"as", "bins", "invalid"},
    "date": {"bins"},
    "duration": {"bins"},
    "vector": set(),
    "ref": {"ref", "with", "dangling"},
    "ignore": set(),
}


# What `task.kind` may say.
ROW_TASKS = ["classify", "multilabel", "regress"]
NOT_TAKEN = {
    "predict": ("label", "negatives", "exclude"),
    "forecast": ("negatives", "sep"),
    "link": ("kind", "sep", "metapaths", "positive"),
}


def _long_form(value: Any) -> Any:
    """`number` stands for `{type: number}`, and `{ref: t}` for `{type: ref, ref: t}`."""
    if isinstance(value, str):
        return {"type": value}
    if value is None:
        raise invalid(f"this column has no type. {suggestion('', COLUMN_SETTINGS)}")
    return {"type": "ref", **value} if isinstance(value, dict) and "ref" in value else value


ColumnType = Annotated[str, WithJsonSchema({"enum": list(COLUMN_SETTINGS)})]
Share = Annotated[float, Field(ge=0, le=1)]


class Reading(Strict):
    """One way of reading a column."""

    # In YAML, `ref` implies the type.
    model_config = ConfigDict(json_schema_extra={"required": []})

    type: ColumnType
    node_type: Name | None = Field(None, alias="as")
    # Left out: false, except at the end of an edge table.
    entity: bool | None = None
    missing: Literal["skip", "node"] = "skip"
    sep: Name | None = None
    bins: int = Field(10, ge=2, le=100)
    # What a cell that is not a number means.
    invalid: Literal["error", "missing"] = "error"
    encoder: Name | None = None
    ref: Name | None = None
    # The further columns of a foreign key to a composite key.
    further: Names = Field([], alias="with")
    dangling: Literal["error", "keep", "drop"] = "error"
    # Whether the column may stay even though it gives the label away.
    trusted: bool = False
    # When a cell is filled in: a date column, a delay after the row's time, or "always" for a date that is a plan.
    known: Moment | None = None

    @model_validator(mode="after")
    def _settings_fit_type(self) -> Self:
        if self.type not in COLUMN_SETTINGS:
            raise invalid(f"unknown column type {quoted(self.type)}. {suggestion(self.type, COLUMN_SETTINGS)}")
        given = set(self.model_dump(exclude_defaults=True)) - {"type", "trusted", "known"}
        if misplaced := sorted(given - COLUMN_SETTINGS[self.type]):
            raise invalid(f"a {self.type} column takes no {quoted(misplaced[0])}. Remove it.", misplaced[0])
        if self.encoder and (self.node_type or self.entity):
            raise invalid("encoded text is a vector, which takes no 'as' or 'entity'. Remove it.")
        if self.type == "ref" and self.ref is None:
            raise invalid("a foreign key names its parent table. Write {ref: TABLE}.")
        return self


Written = ColumnType | Reading
Readings = Annotated[
    list[Annotated[Reading, BeforeValidator(_long_form)]], BeforeValidator(as_list, Written | list[Written])
]


class Table(ReaderSettings):
    source: Name | None = None
    sql: Name | None = None
    where: Name | None = None
    key: Names = Field([])
    # A column from which each row exists, a foreign key for that parent's time, or "none" if they always did.
    time: Name | None = None
    columns: dict[Name, Readings] | None = None
    edge: Annotated[list[Name], Field(min_length=2, max_length=2)] | None = None
    weight: Name | None = None

    @property
    def time_column(self) -> str | None:
        return None if self.time == "none" else self.time

    @property
    def readings(self) -> list[tuple[str, Reading]]:
        """Each column that is used, once for each way in which it is read."""
        columns = self.columns or {}
        return [(name, reading) for name in columns for reading in columns[name] if reading.type != "ignore"]

    @property
    def columns_read(self) -> list[str]:
        read = [name for column, reading in self.readings for name in (column, *reading.further)]
        return [*self.key, *(self.edge or []), *filter(None, [self.weight]), *read]

    def reader_settings(self, source: str) -> "Table":
        """Another source, read in the same way."""
        return Table(source=source, **self.model_dump(include=set(ReaderSettings.model_fields)))

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.source and self.sql:
            raise invalid("give 'source' or 'sql', not both.", "sql")
        return self

    @model_validator(mode="after")
    def _edge_table_is_two_columns(self) -> Self:
        if self.edge is None:
            if self.weight:
                raise invalid("only an edge table has a weight. Add 'edge: [A, B]', or read it as a number.", "weight")
            return self
        if self.edge[0] == self.edge[1]:
            raise invalid("an edge joins two different columns.", "edge")
        if self.columns is None:
            return self
        for end in self.edge:
            if [reading.type for reading in self.columns.get(end, [])] not in (["ref"], ["category"]):
                raise invalid(f"list the edge's end {quoted(end)} in 'columns' as one ref or one category.", "edge")
        for name, _ in self.readings:
            if name not in (*self.edge, self.weight):
                remedy = "Ignore it, or remove 'edge' so that the rows become nodes."
                raise invalid(f"an edge has no attribute but its weight. {remedy}", "columns", name)
        return self


class Split(Strict):
    column: Name | None = None
    random: tuple[Share, Share, Share] = (0.6, 0.2, 0.2)
    # Where validation and test begin.
    time: Annotated[list[Moment], Field(min_length=2, max_length=2)] | None = None
    group: Names = Field([])
    # Where rows with no key go when their attributes are the same.
    copies: Literal["together", "apart"] = "together"
    unseen: Share = 0.2
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.column and "random" in self.model_fields_set:
            raise invalid("give 'column' or 'random', not both.")
        if abs(sum(self.random) - 1) > 1e-6 or 0 in self.random[:2]:
            raise invalid("give train, valid and test shares that add up to 1, the first two above 0.", "random")
        return self


class TaskSettings(Strict):
    predict: Name | None = None
    kind: Annotated[str, WithJsonSchema({"enum": list(ROW_TASKS)})] | None = None
    metric: Name | None = None
    positive: Name | None = None
    sep: Name | None = None
    metapaths: list[Annotated[list[Name], Field(min_length=2)]] | None = None
    link: Names = Field([])
    # For `link` and forecasts of a list: edge tables whose pairs are never recommended.
    exclude: Names = Field([])
    label: Name | None = None
    negatives: Literal["all", "two_hop"] = "all"
    forecast: Name | None = None
    over: Name | None = None
    via: Name | None = None
    horizon: Span | None = None
    every: Span | None = None
    active: SpanOrAll | None = None
    # For `predict`: each row's cut-off, as a column or one date; and when its label is known, as a column or a delay.
    at: Moment | None = None
    known: Moment | None = None
    split: Split = Split()

    @property
    def has_one_cutoff(self) -> bool:
        return is_moment(self.at or "")

    @property
    def shares_cutoffs(self) -> bool:
        """Whether many rows are asked about at each cut-off, and not each at its own. They see what is at it."""
        return bool(self.forecast) or self.has_one_cutoff

    @model_validator(mode="after")
    def _settings_fit_kind(self) -> Self:
        forms = [name for name in ("predict", "forecast", "link") if getattr(self, name)]
        if len(forms) != 1:
            raise invalid("give either 'predict: TABLE.COLUMN', 'forecast: TABLE' or 'link: EDGE_TABLE'.")
        time_rules.check_task(self)
        if self.kind is not None and self.kind not in ROW_TASKS:
            raise invalid(f"unknown kind of task {quoted(self.kind)}. {suggestion(self.kind, ROW_TASKS)}", "kind")
        given = self.model_dump(exclude_defaults=True)
        for name in NOT_TAKEN[forms[0]]:
            if name in given:
                raise invalid(f"a '{forms[0]}' task takes no '{name}'. Remove it.", name)
        if self.link and self.split.group:
            raise invalid("links are split by pair. Remove 'group'.", "split", "group")
        if self.sep and self.kind not in (None, "multilabel"):
            raise invalid("only a multilabel task has a 'sep'. Remove it, or change 'kind'.", "sep")
        return self


def split_target(target: str, tables: Iterable[str]) -> tuple[str, str] | None:
    """TABLE.COLUMN in its parts. Either may hold dots, so the longest table that fits wins; case matters last."""
    tables = list(tables)
    fitting = [name for name in tables if target.casefold().startswith(name.casefold() + ".")]
    table = max(fitting, key=lambda name: (len(name), target.startswith(name)), default=None)
    if table:
        return table, target[len(table) + 1 :]
    # An expression may name its table further on, as in ln(loan.amount).
    named = (name for name in tables if re.search(rf"[\s(-]{re.escape(name)}\.", target, re.IGNORECASE))
    return next(((name, target) for name in named), None)


def table_named(target: str, tables: Iterable[str]) -> tuple[str] | None:
    """A target that is a whole table stands for its links."""
    return next(((name,) for name in tables if name.casefold() == target.casefold()), None)


class Schema(Strict):
    tables: dict[Name, Annotated[Table, BeforeValidator(lambda table: table or {}, Table | None)]] = Field(min_length=1)
    task: TaskSettings

    @property
    def target(self) -> tuple[str, str]:
        """The table and column that a `predict` task is about."""
        predict = self.task.predict or ""
        if parts := split_target(predict, self.tables):
            return parts
        hint = suggestion(predict.partition(".")[0], self.tables)
        raise invalid(f"{quoted(predict)} is not TABLE.COLUMN for a listed table. {hint}", "task", "predict")

    @property
    def subject(self) -> str:
        """The table whose rows get an answer."""
        return self.task.forecast or next(iter(self.task.link), None) or self.target[0]

    @property
    def is_timed(self) -> bool:
        """Whether examples have cut-offs. Otherwise the tables are a snapshot, and their times mean nothing."""
        task = self.task
        if task.link:
            is_split_otherwise = task.label or task.split.column or "random" in task.split.model_fields_set
            return not is_split_otherwise and any(self.time_of(name) for name in task.link)
        return bool(task.forecast or task.at or (task.predict and self.time_of(self.subject)))

    def time_of(self, name: str) -> str | None:
        """The column from which a table's rows exist. A target that names none has that of its cut-offs."""
        table = self.tables[name]
        if table.time is None and self.task.at and not self.task.has_one_cutoff and name == self.subject:
            return self.task.at
        return table.time_column

    def time_parent(self, name: str) -> str | None:
        """The table that this one takes its time from."""
        time = (self.time_of(name) or "").casefold()
        readings = self.tables[name].readings
        return next((reading.ref for column, reading in readings if reading.ref and column.casefold() == time), None)

    @property
    def joins(self) -> list[tuple[str, str]]:
        """Each foreign key's table, and its parent."""
        return [(name, reading.ref) for name in self.tables for _, reading in self.tables[name].readings if reading.ref]

    def end_types(self, name: str) -> list[str]:
        """Of an edge table: the node type at each end."""
        readings = dict(self.tables[name].readings)
        ends = [(column, readings[column]) for column in self.tables[name].edge or [] if column in readings]
        return [reading.ref or reading.node_type or f"{name}.{column}" for column, reading in ends]

    def repeats_links(self, name: str) -> bool:
        """Whether it is another edge table between the two types of a predicted one, and is read in training."""
        is_other = name not in (*self.task.link, *self.task.exclude) and bool(self.end_types(name))
        return is_other and any(set(self.end_types(name)) == set(self.end_types(one)) for one in self.task.link)

    def task_columns(self, table: str) -> list[str]:
        """A table's columns that hold labels or the split, and so are never attributes."""
        if self.task.forecast:
            return []
        if self.task.link:
            named = [self.task.label, self.task.split.column] if table in self.task.link else []
        else:
            named = [self.target[1], self.task.split.column] if table == self.target[0] else []
        return [name for name in named if name]

    def columns_named(self, name: str) -> list[str]:
        grouping = [column for table, column, _ in map(self.group_column, self.task.split.group) if table == name]
        return [*self.tables[name].columns_read, *self.task_columns(name), *grouping]

    def group_column(self, name: str) -> tuple[str, str, str | None]:
        """The table and column of a split's group; and for one such as `account_id.household`, the foreign key."""
        target = self.target[0]
        parents = {column: reading.ref for column, reading in self.tables[target].readings if reading.ref}
        if name not in self.tables[target].columns_read and (parts := split_target(name, parents)):
            return parents[parts[0]], parts[1], parts[0]
        return target, name, None

    def with_split(self, changes: dict[str, Any]) -> Self:
        split = self.task.split.model_copy(update=changes)
        return self.model_copy(update={"task": self.task.model_copy(update={"split": split})})

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        node_tables = [name for name, table in self.tables.items() if table.edge is None]
        if self.task.predict and self.target[0] not in node_tables:
            raise invalid("the rows to predict must be nodes. Remove 'edge' from their table.", "task", "predict")
        if self.task.forecast and self.task.forecast not in node_tables:
            hint = suggestion(self.task.forecast, node_tables)
            raise invalid(f"there is no table of nodes named {quoted(self.task.forecast)}. {hint}", "task", "forecast")
        for setting in ("link", "exclude"):
            for name in getattr(self.task, setting):
                if name not in self.tables or name in node_tables:
                    hint = suggestion(name, set(self.tables) - set(node_tables))
                    raise invalid(f"there is no edge table named {quoted(name)}. {hint}", "task", setting)
        for name, table in self.tables.items():
            for column, reading in table.readings:
                place = ("tables", name, "columns", column)
                if reading.ref and reading.ref not in node_tables:
                    hint = suggestion(reading.ref, node_tables)
                    raise invalid(f"there is no table of nodes named {quoted(reading.ref)}. {hint}", *place)
                if reading.ref and len(key := self.tables[reading.ref].key or [""]) != 1 + len(reading.further):
                    remedy = "Put the ref on this table's first such column, and list the others in 'with'."
                    raise invalid(f"the key of {quoted(reading.ref)} has {len(key)} column(s). {remedy}", *place)
                if reading.node_type in node_tables:
                    raise invalid(f"{quoted(reading.node_type)} is a table. Link to it with 'ref', not 'as'.", *place)
        time_rules.check_tables(self)
        return self


def read_schema(path: Path) -> Schema:
    return YamlFile(path).parse(Schema)
