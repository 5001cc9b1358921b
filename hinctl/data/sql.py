"""Users' text as SQL, and the connection that the compiler works in."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from hinctl.errors import InputError, quoted

# Of --memory-limit. The rest is for Python, and for what DuckDB allocates outside its own accounts.
DUCKDB_SHARE = 0.6
BLANKS = " \t\n\r"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(literal(text) for text in texts)


def double(number: float) -> str:
    return f"'{number!r}'::DOUBLE"


def trimmed(text: str, nulls: tuple[str, ...] = ()) -> str:
    """Text in its usual Unicode form, without blanks around it; NULL if that leaves nothing, or one of `nulls`."""

    def unless_null(clean: str) -> str:
        return f"CASE WHEN {clean} NOT IN ({literals(['', *nulls])}) THEN {clean} END"

    # Both steps are slow, and few cells need them.
    usual = f"replace(nfc_normalize({text}), '\u00a0', ' ')"
    padded = " OR ".join([f"{text} < '!'", *(f"suffix({text}, '{blank}')" for blank in " \t\n")])
    return f"""CASE WHEN {padded} THEN {unless_null(f"trim({usual}, '{BLANKS}')")}
        WHEN strlen({text}) > length({text}) THEN {unless_null(f"trim({usual})")}
        {"".join(f"WHEN {text} = {literal(marker)} THEN NULL " for marker in nulls)}ELSE {text} END"""


class Workspace:
    """A DuckDB connection, with a folder for scratch files."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.connection = connection
        self.scratch = scratch
        self._names = 0
        self._attached: dict[Path, str] = {}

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

    def scratch_file(self, suffix: str) -> Path:
        return self.scratch / (self.new_name("copy") + suffix)

    def attach(self, path: Path) -> str:
        """Make another DuckDB file readable, and return its name in queries."""
        if (file := path.resolve()) not in self._attached:
            self._attached[file] = self.new_name("attached")
            self.run(f"ATTACH {literal(str(file))} AS {self._attached[file]} (READ_ONLY)")
        return self._attached[file]


@contextmanager
def open_workspace(path: Path, threads: int | None = None, memory_limit: str | None = None) -> Iterator[Workspace]:
    """A new database at `path`, whose folder also takes whatever does not fit in memory."""
    if threads is not None and threads < 1:
        raise InputError(f"--threads must be at least 1, not {threads}.")
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": str(path.parent / "spill"),
    }
    if threads:
        config["threads"] = threads
    if memory_limit:
        config["memory_limit"] = f"{int(_bytes_in(memory_limit) * DUCKDB_SHARE)}B"
    try:
        with duckdb.connect(path.absolute(), config=config) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            # Merging part-filled row groups at the end would write the edges a second time.
            connection.execute("SET max_vacuum_tasks = 0")
            yield Workspace(connection, path.parent)
    except duckdb.OutOfMemoryException as error:
        if not memory_limit:
            raise
        raise InputError(f"--memory-limit {memory_limit} is too little. Raise it, or lower --threads.") from error


def _bytes_in(size: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([mgt])(i?)b?", size.strip().lower())
    if not match:
        raise InputError(f"--memory-limit {quoted(size)} is not a size. Write it as 500MB or 4GB.")
    return float(match[1]) * (1024 if match[3] else 1000) ** ("mgt".index(match[2]) + 2)
