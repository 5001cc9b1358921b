"""Finding a table's file, and the query that reads it."""

from collections.abc import Callable
from pathlib import Path

from hinctl.compiler.sources.delimited import open_delimited
from hinctl.compiler.sources.parquet import open_parquet
from hinctl.compiler.sources.source import Request, Source
from hinctl.errors import InputError, listed, quoted, suggestion

READERS: dict[str, Callable[[Path, Request], Source]] = {
    ".csv": open_delimited,
    ".tsv": open_delimited,
    ".parquet": open_parquet,
}


def open_source(folder: Path, name: str, request: Request) -> Source:
    path = folder / request.table.source if request.table.source else _file_named_like(folder, name)
    if not path.is_file():
        hint = suggestion(path.name, (file.name for file in folder.iterdir()))
        raise InputError(f"Table {quoted(name)}: there is no file {path}. {hint}")
    if path.suffix.lower() not in READERS:
        raise InputError(f"Table {quoted(name)}: cannot read {path}. Use one of {listed(READERS)}.")
    return READERS[path.suffix.lower()](path, request)


def _file_named_like(folder: Path, name: str) -> Path:
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() in READERS)
    matches = [file for file in files if file.stem.casefold() == name.casefold()]
    if len(matches) != 1:
        found = listed(file.name for file in matches or files) or "no tables"
        raise InputError(f"Table {quoted(name)} needs a 'source' that names its file. {folder} has {found}.")
    return matches[0]
