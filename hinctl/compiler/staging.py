"""A source copied once into DuckDB, with its cells cleaned and its columns under safe names."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from hinctl.compiler.sources import open_source
from hinctl.compiler.sources.source import Request, Source
from hinctl.compiler.sql import Database, trimmed
from hinctl.errors import InputError, quoted, suggestion
from hinctl.schema.models import Table


@dataclass(frozen=True)
class Cells:
    """One column of a staged table."""

    table: "Staged"
    name: str
    sql: str
    dtype: str

    @property
    def is_list(self) -> bool:
        return self.dtype.endswith("]")

    @property
    def text(self) -> str:
        return as_text(self.sql, self.dtype)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.table.source.label}, column {quoted(self.name)}: {message}")

    def refuse(self, condition: str, problem: str) -> None:
        """Raise if a cell that is not empty meets `condition`, naming the first such cell."""
        count, row, value = self.table.database.row(
            f"""SELECT count(*), min(rowid) + 1, arg_min({self.sql}::VARCHAR, rowid) FROM {self.table.sql}
            WHERE {self.sql} IS NOT NULL AND ({condition})"""
        )
        if count:
            others = f" and {count - 1:,} more" if count > 1 else ""
            raise self.error(f"{quoted(value)} (data row {row}{others}) {problem}")


def as_text(value: str, dtype: str) -> str:
    """Keys and categories compare as text. A whole number prints alike whether it was stored as 1 or as 1.0."""
    if dtype == "VARCHAR":
        return value
    if dtype in ("DOUBLE", "FLOAT") or dtype.startswith("DECIMAL"):
        whole = f"CASE WHEN {value} = trunc({value}) THEN try_cast({value} AS HUGEINT)::VARCHAR END"
        return f"CASE WHEN NOT isnan({value}) THEN coalesce({whole}, {value}::VARCHAR) END"
    return f"{value}::VARCHAR"


class Staged:
    """A table's rows in file order. A row's `rowid` is its node id, and `unseen` says whether training may see it."""

    def __init__(self, database: Database, folder: Path, name: str, table: Table, needed: Iterable[str]) -> None:
        self.database, self.name, self.table = database, name, table
        self.sql = database.new_name("staged")
        needed = tuple(needed)
        with _reading(table.source or name):
            self.source = open_source(folder, name, Request(database, table, needed))
        positions = {_position(self.source, column) for column in needed}
        with _reading(self.source.label):
            self._columns = self._copy(positions if table.key or table.edge else None)

    def __getitem__(self, name: str) -> Cells:
        return self._columns[_position(self.source, name)]

    def _copy(self, positions: set[int] | None) -> dict[int, Cells]:
        dtypes = [row[1] for row in self.database.rows(f"DESCRIBE {self.source.query}")]
        columns = {
            position: Cells(self, name, f"c{position}", "VARCHAR" if dtype.startswith("ENUM") else dtype)
            for position, (name, dtype) in enumerate(zip(self.source.names, dtypes, strict=True))
        }
        cleaned = ", ".join(f"{_cleaned(cells)} AS {cells.sql}" for cells in columns.values())
        kept = {position: cells for position, cells in columns.items() if positions is None or position in positions}
        self.database.run(
            f"""CREATE TEMP TABLE {self.sql} AS
            SELECT {", ".join(cells.sql for cells in kept.values())}, false AS unseen
            FROM (SELECT {cleaned} FROM ({self.source.query}) source({", ".join(c.sql for c in columns.values())}))
            WHERE {" OR ".join(f"{cells.sql} IS NOT NULL" for cells in kept.values())}"""
        )
        return kept


def _cleaned(cells: Cells) -> str:
    if cells.dtype != "VARCHAR":
        return cells.sql
    return f"nullif({trimmed(cells.sql + '::VARCHAR')}, '\\N')"


def _position(source: Source, name: str) -> int:
    matches = [index for index, column in enumerate(source.names) if column == name] or [
        index for index, column in enumerate(source.names) if column.casefold() == name.casefold()
    ]
    if not matches:
        raise InputError(f"{source.label} has no column {quoted(name)}. {suggestion(name, source.names)}")
    if len(matches) > 1:
        raise InputError(f"{source.label} has {len(matches)} columns named {quoted(name)}. Rename all but one.")
    return matches[0]


@contextmanager
def _reading(label: str) -> Iterator[None]:
    """Turn a reader's failure into a short message."""
    try:
        yield
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        text = str(error)
        line = re.search(r"Error on Line: (\d+)", text)
        place = f"{label}, line {line[1]}" if line else label
        if "not utf-8" in text:
            raise InputError(f"{place}: this is not UTF-8 text. Save it as UTF-8.") from error
        if widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", text):
            problem = f"the header has {widths[1]} cells, but this row has {widths[2]}"
            raise InputError(f"{place}: {problem}. Quote cells that hold the delimiter, or mend the row.") from error
        if "quote" in text.partition("Possible")[0]:
            raise InputError(f'{place}: a quoted cell is not closed. Write a quote inside a cell as "".') from error
        raise InputError(f"Cannot read {place}: {text.splitlines()[0]}") from error
