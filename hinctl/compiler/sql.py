"""Users' text as SQL, and the connection that the compiler works in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(literal(text) for text in texts)


def double(number: float) -> str:
    return f"'{number!r}'::DOUBLE"


def trimmed(text: str) -> str:
    """Text without the blanks around it, and NULL if nothing else is there."""
    return f"nullif(trim({text}, ' \t\r\n\u00a0'), '')"


class Database:
    """A DuckDB connection, with a folder for scratch files."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.connection = connection
        self.scratch = scratch
        self._names = 0

    def run(self, query: str) -> duckdb.DuckDBPyConnection:
        return self.connection.execute(query)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.run(query).fetchall()

    def row(self, query: str) -> tuple[Any, ...]:
        return self.rows(query)[0]

    def value(self, query: str) -> Any:
        return self.row(query)[0]

    def column(self, query: str) -> list[Any]:
        return [row[0] for row in self.rows(query)]

    def new_name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}_{self._names}"


@contextmanager
def open_database(path: Path, threads: int | None = None) -> Iterator[Database]:
    """A new database at `path`, whose folder also takes whatever does not fit in memory."""
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": str(path.parent / "spill")}
    if threads:
        config["threads"] = threads
    with duckdb.connect(path.absolute(), config=config) as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        yield Database(connection, path.parent)
