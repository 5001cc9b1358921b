"""The schema: which tables there are, how each column is read, and what to predict."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hinctl.errors import quoted, suggestion
from hinctl.schema.strict import Strict, invalid
from hinctl.schema.yaml_file import YamlFile

# The column types, and the settings that each one takes.
COLUMN_SETTINGS = {
    "category": {"as", "entity", "missing"},
    "set": {"as", "entity", "missing", "sep"},
    "text": {"as", "entity"},
    "number": {"bins"},
    "date": {"bins"},
    "vector": set(),
    "ref": {"ref", "dangling"},
    "ignore": set(),
}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _long_form(value: Any) -> Any:
    """`number` stands for `{type: number}`, and `{ref: t}` for `{type: ref, ref: t}`."""
    if isinstance(value, str):
        return {"type": value}
    if value is None:
        raise invalid(f"this column has no type. {suggestion('', COLUMN_SETTINGS)}")
    return {"type": "ref", **value} if isinstance(value, dict) and "ref" in value else value


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(_as_list)]
Share = Annotated[float, Field(ge=0, le=1)]


class Reading(Strict):
    """One way of reading a column."""

    type: str
    node_type: Name | None = Field(None, alias="as")
    entity: bool = False
    missing: Literal["skip", "node"] = "skip"
    sep: Name | None = None
    bins: int = Field(10, ge=2, le=100)
    ref: Name | None = None
    dangling: Literal["error", "keep", "drop"] = "error"

    @model_validator(mode="after")
    def _settings_fit_type(self) -> Self:
        if self.type not in COLUMN_SETTINGS:
            raise invalid(f"unknown column type {quoted(self.type)}. {suggestion(self.type, COLUMN_SETTINGS)}")
        given = set(self.model_dump(exclude_defaults=True)) - {"type"}
        if misplaced := sorted(given - COLUMN_SETTINGS[self.type]):
            raise invalid(f"a {self.type} column takes no {quoted(misplaced[0])}. Remove it.", misplaced[0])
        if self.type == "ref" and self.ref is None:
            raise invalid("a foreign key names its parent table. Write {ref: TABLE}.")
        return self


Readings = Annotated[list[Annotated[Reading, BeforeValidator(_long_form)]], BeforeValidator(_as_list)]


class Table(Strict):
    source: Name | None = None
    key: Names = Field([])
    columns: dict[Name, Readings] | None = None
    edge: Annotated[list[Name], Field(min_length=2, max_length=2)] | None = None
    weight: Name | None = None

    @property
    def readings(self) -> list[tuple[str, Reading]]:
        """Each column that is used, once for each way in which it is read."""
        columns = self.columns or {}
        return [(name, reading) for name in columns for reading in columns[name] if reading.type != "ignore"]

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
    group: Names = Field([])
    unseen: Share = 0.2
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.column and "random" in self.model_fields_set:
            raise invalid("give 'column' or 'random', not both.")
        if abs(sum(self.random) - 1) > 1e-6 or 0 in self.random[:2]:
            raise invalid("give train, valid and test shares that add up to 1, the first two above 0.", "random")
        return self


class Task(Strict):
    predict: Name
    kind: Literal["classify", "multilabel"] | None = None
    sep: Name | None = None
    split: Split = Split()
    metapaths: list[Annotated[list[Name], Field(min_length=2)]] | None = None

    @model_validator(mode="after")
    def _sep_means_multilabel(self) -> Self:
        if self.sep and self.kind not in (None, "multilabel"):
            raise invalid("only a multilabel task has a 'sep'. Remove it, or change 'kind'.", "sep")
        return self


class Schema(Strict):
    tables: dict[Name, Annotated[Table, BeforeValidator(lambda table: table or {})]] = Field(min_length=1)
    task: Task

    @property
    def target(self) -> tuple[str, str]:
        """The table and column to predict. Either name may hold dots, so the longest matching table wins."""
        predict = self.task.predict
        tables = [name for name in self.tables if predict.startswith(name + ".")]
        if not tables:
            hint = suggestion(predict.partition(".")[0], self.tables)
            raise invalid(f"{quoted(predict)} is not TABLE.COLUMN for a listed table. {hint}", "task", "predict")
        table = max(tables, key=len)
        return table, predict[len(table) + 1 :]

    def with_split_seed(self, seed: int) -> Self:
        split = self.task.split.model_copy(update={"seed": seed})
        return self.model_copy(update={"task": self.task.model_copy(update={"split": split})})

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        node_tables = [name for name, table in self.tables.items() if table.edge is None]
        if self.target[0] not in node_tables:
            raise invalid("the rows to predict must be nodes. Remove 'edge' from their table.", "task", "predict")
        for name, table in self.tables.items():
            for column, reading in table.readings:
                place = ("tables", name, "columns", column)
                if reading.ref and reading.ref not in node_tables:
                    hint = suggestion(reading.ref, node_tables)
                    raise invalid(f"there is no table of nodes named {quoted(reading.ref)}. {hint}", *place)
                if reading.node_type in node_tables:
                    raise invalid(f"{quoted(reading.node_type)} is a table. Link to it with 'ref', not 'as'.", *place)
        return self


def read_schema(path: Path) -> Schema:
    return YamlFile(path).parse(Schema)
