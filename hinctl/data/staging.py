"""A source copied once into DuckDB, with its cells cleaned and its columns under safe names."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from hinctl.data.cells import Cells
from hinctl.data.sources.failures import reading
from hinctl.data.sources.source import Source
from hinctl.data.sql import Workspace, literals, trimmed
from hinctl.errors import InputError, quoted, suggestion
from hinctl.schema.models import Table

Fact = TypeVar("Fact")


class Staged:
    """A table's rows in file order. A row's `rowid` is its node id."""

    def __init__(
        self,
        workspace: Workspace,
        name: str,
        table: Table,
        source: Source,
        only: Iterable[str] | None,
        keeps_empty: bool = False,
    ) -> None:
        """Copy the columns named in `only`, or all. Rows in which those are all empty are left out, by default."""
        self.workspace = workspace
        self.name = name
        self.table = table
        self.source = source
        self.sql = workspace.new_name("staged")
        # SQL for whether a row is one that training may not see.
        self.unseen = "false"
        # The same for rows that training sees, but that come too late to shape a scale or a vocabulary.
        self.late: str | None = None
        # If its label is derived: the columns that it is made from.
        self.label_sources: list[Cells] = []
        # By column: the date order or decimal mark that it was found to have; and for new rows, the one in training.
        self.spellings: dict[str, str] = {}
        self.trained_spellings: dict[str, str] = {}
        self._facts: dict[Any, Any] = {}
        kept = range(len(source.names)) if only is None else sorted({self._position(column) for column in only})
        with reading(source.label, table):
            dtypes = [row[1] for row in workspace.rows(f"DESCRIBE {source.query}")]
            self._columns = {
                index: Cells(self, source.names[index], f"c{index}", _plain_type(dtypes[index])) for index in kept
            }
            cleaned = ", ".join(f"{self._cleaned(index)} AS c{index}" for index in kept)
            query = f"SELECT {cleaned} FROM ({source.query})"
            self.count: int = workspace.value(f"CREATE TEMP TABLE {self.sql} AS {query}")
        # As a filter of that query, this would clean every cell twice.
        is_empty = " AND ".join(f"c{index} IS NULL" for index in kept)
        self.empty_count: int = workspace.value(f"SELECT count(*) FROM {self.sql} WHERE {is_empty}")
        if self.empty_count and not keeps_empty:
            self.keep_rows(f"FROM {self.sql} WHERE NOT ({is_empty})")

    @property
    def unfitted(self) -> str:
        """SQL for whether a row has no part in scales and vocabularies."""
        return self.late or self.unseen

    @property
    def columns(self) -> list[Cells]:
        return list(self._columns.values())

    def __getitem__(self, name: str) -> Cells:
        return self._columns[self._position(name)]

    def has(self, name: str) -> bool:
        return name.casefold() in (column.strip().casefold() for column in self.source.names)

    def add_column(self, name: str, query: str) -> None:
        """`query` gives a `value` for each `id` of a row."""
        index = len(self.source.names)
        self.keep_rows(
            f"SELECT old.*, value AS c{index} FROM {self.sql} old JOIN ({query}) ON id = old.rowid ORDER BY id"
        )
        self.source = replace(self.source, names=[*self.source.names, name])
        dtype = self.workspace.rows(f"DESCRIBE SELECT c{index} FROM {self.sql}")[0][1]
        self._columns[index] = Cells(self, name, f"c{index}", _plain_type(dtype))

    def remember(self, question: Any, answer: Callable[[], Fact]) -> Fact:
        """A fact about these rows that takes a scan to find, and that inference and the compiler both need."""
        if question not in self._facts:
            self._facts[question] = answer()
        return self._facts[question]

    def keep_rows(self, query: str) -> None:
        """Replace the rows by those of a query over them."""
        previous = self.sql
        self.sql = self.workspace.new_name("staged")
        self.count = self.workspace.value(f"CREATE TEMP TABLE {self.sql} AS {query}")
        self.workspace.run(f"DROP TABLE {previous}")
        self._facts.clear()

    def derive(self, cells: Cells, query: str) -> Cells:
        """Some of one column's cells, which `query` selects, as a table of their own."""
        source = replace(self.source, query=query, names=[cells.name])
        return Staged(self.workspace, self.name, self.table, source, None).columns[0]

    def _cleaned(self, index: int) -> str:
        cell = f"#{index + 1}"
        if not self._columns[index].is_text:
            is_null = f"{self._columns[index].text.replace(f'c{index}', cell)} IN ({literals(self.table.nulls)})"
            return f"CASE WHEN {is_null} THEN NULL ELSE {cell} END" if self.table.nulls else cell
        return trimmed(f"{cell}::VARCHAR", ("\\N", *self.table.nulls))

    def _position(self, name: str) -> int:
        names = self.source.names
        label = self.source.label
        matches = [index for index, column in enumerate(names) if column == name] or [
            index for index, column in enumerate(names) if column.strip().casefold() == name.casefold()
        ]
        if not matches:
            raise InputError(f"{label} has no column {quoted(name)}. {suggestion(name, names)}")
        if len(matches) > 1:
            raise InputError(f"{label} has {len(matches)} columns named {quoted(name)}. Rename all but one.")
        return matches[0]


def _plain_type(dtype: str) -> str:
    return "VARCHAR" if dtype.startswith("ENUM") and not dtype.endswith("]") else dtype
