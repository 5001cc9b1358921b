"""Opening a `.hin` file, and the names of the tables in it. docs/formats.md describes them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from hinctl.data.manifest import FORMAT_VERSION, Manifest
from hinctl.errors import InputError, check_format

PARTS = ("train", "valid", "test")
MAGIC, MAGIC_OFFSET = b"DUCK", 8


def node_table(index: int) -> str:
    return f"data.nodes_{index}"


def edge_table(index: int) -> str:
    return f"data.edges_{index}"


def raw_table(index: int) -> str:
    return f"data.rows_{index}"


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(MAGIC_OFFSET + len(MAGIC))[MAGIC_OFFSET:] == MAGIC


@contextmanager
def open_hin(path: Path) -> Iterator[tuple[duckdb.DuckDBPyConnection, Manifest]]:
    remedy = f"Make it with: hinctl atomize DIR -o {path}"
    if not path.is_file():
        raise InputError(f"There is no graph at {path}. {remedy}")
    if not is_database(path):
        raise InputError(f"{path} is not a hinctl graph. Give the file that 'hinctl atomize' wrote.")
    try:
        # The file may come from anyone, and its views are SQL: they get no access to other files.
        with duckdb.connect(path.absolute(), read_only=True, config={"enable_external_access": False}) as database:
            database.execute("SET enable_progress_bar = false")
            content = json.loads(database.execute("SELECT content FROM manifest").fetchall()[0][0])
            check_format(path, content["format_version"], FORMAT_VERSION)
            yield database, Manifest.model_validate(content)
    except duckdb.ConnectionException as error:
        raise InputError(f"{path} is open in another DuckDB connection. Close that one first.") from error
    except (
        duckdb.IOException,
        duckdb.CatalogException,
        duckdb.BinderException,
        duckdb.SerializationException,
    ) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read {path} as a hinctl graph ({reason}). {remedy}") from error


def read_manifest(path: Path) -> Manifest:
    with open_hin(path) as (_, manifest):
        return manifest


def is_graph(path: Path) -> bool:
    with suppress(InputError):
        return bool(read_manifest(path))
    return False
