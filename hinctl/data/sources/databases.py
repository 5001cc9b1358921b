"""Tables of SQLite and DuckDB files, with the keys that they declare."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

import duckdb
import pyarrow as pa

from hinctl.data.sources.source import Declared, Request, Source, file_literal
from hinctl.data.sql import identifier, literal
from hinctl.data.store import is_database as is_duckdb
from hinctl.errors import InputError, quoted, suggestion

BATCH_ROWS = 100_000


def declarations(path: Path) -> dict[str, Declared]:
    with _opened(path) as connection:
        return _sqlite_tables(connection) if isinstance(connection, sqlite3.Connection) else _duckdb_tables(connection)


def open_database_table(path: Path, request: Request) -> Source:
    wanted = request.member or ""
    tables = declarations(path)
    with _opened(path) as connection:
        is_sqlite = isinstance(connection, sqlite3.Connection)
        views = "sqlite_master WHERE type = 'view'" if is_sqlite else "(SELECT view_name AS name FROM duckdb_views)"
        names = [*tables, *(name for (name,) in connection.execute(f"SELECT name FROM {views}").fetchall())]
        name = next((name for name in names if name.casefold() == wanted.casefold()), None)
        if name is None:
            raise InputError(f"{path} has no table {quoted(wanted)}. {suggestion(wanted, names)} Write FILE#TABLE.")
        if isinstance(connection, sqlite3.Connection):
            query = _copy_from_sqlite(connection, name, request)
    if not is_sqlite:
        query = _copy_from_duckdb(path, name, request)
    return Source(f"{path}#{name}", query, request.workspace.column(f"DESCRIBE {query}"), [path])


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection | duckdb.DuckDBPyConnection]:
    try:
        if is_duckdb(path):
            with duckdb.connect() as connection:
                connection.execute(f"ATTACH {literal(str(path.absolute()))} AS source (READ_ONLY); USE source")
                yield connection
        else:
            # DuckDB's own SQLite reader is an extension, which it would have to download.
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as lite:
                yield lite
    except (sqlite3.Error, duckdb.IOException, duckdb.BinderException) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path} as a database ({reason}). Close it elsewhere, or move it.") from error


def _sqlite_tables(connection: sqlite3.Connection) -> dict[str, Declared]:
    tables = {}
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND substr(name, 1, 7) <> 'sqlite_' ORDER BY name"
    for (name,) in connection.execute(listing).fetchall():
        key = connection.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [name])
        references = connection.execute(
            'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq', [name]
        )
        foreign_keys = []
        for (_, parent), of_key in groupby(references, lambda row: row[:2]):
            rows = list(of_key)
            foreign_keys.append(([row[2] for row in rows], parent, [row[3] for row in rows if row[3]]))
        tables[name] = Declared([column for (column,) in key], foreign_keys)
    return tables


def _duckdb_tables(connection: duckdb.DuckDBPyConnection) -> dict[str, Declared]:
    here = "database_name = 'source' AND schema_name = 'main'"
    names = connection.execute(f"SELECT table_name FROM duckdb_tables() WHERE {here} ORDER BY ALL").fetchall()
    tables = {name: Declared([], []) for (name,) in names}
    for name, kind, columns, parent, parent_columns in connection.execute(
        f"""SELECT table_name, constraint_type, constraint_column_names, referenced_table, referenced_column_names
        FROM duckdb_constraints() WHERE {here} ORDER BY table_name, constraint_index"""
    ).fetchall():
        if kind == "PRIMARY KEY":
            tables[name].key.extend(columns)
        elif kind == "FOREIGN KEY":
            tables[name].foreign_keys.append((columns, parent, parent_columns))
    return tables


def _copy_from_duckdb(path: Path, name: str, request: Request) -> str:
    attached = request.workspace.attach(path)
    return f"FROM {attached}.main.{identifier(name)}"


def _copy_from_sqlite(connection: sqlite3.Connection, name: str, request: Request) -> str:
    """Any SQLite cell may have any type, so all travel as text."""
    import pyarrow.parquet as pq  # Slow to import, and needed for SQLite only.

    columns = [column[0] for column in connection.execute(f"SELECT * FROM {identifier(name)} LIMIT 0").description]
    texts = [
        f"""CASE typeof({cell}) WHEN 'blob' THEN hex({cell})
        WHEN 'real' THEN iif({cell} = CAST({cell} AS INTEGER), CAST(CAST({cell} AS INTEGER) AS TEXT), quote({cell}))
        ELSE CAST({cell} AS TEXT) END"""
        for cell in map(identifier, columns)
    ]
    cursor = connection.execute(f"SELECT {', '.join(texts)} FROM {identifier(name)}")
    copy = request.workspace.scratch_file(".parquet")
    schema = pa.schema([(column, pa.string()) for column in columns])
    with pq.ParquetWriter(copy, schema) as writer:
        while rows := cursor.fetchmany(BATCH_ROWS):
            writer.write_batch(
                pa.record_batch([pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], schema)
            )
    return f"FROM read_parquet({file_literal(copy)}, hive_partitioning = false)"
