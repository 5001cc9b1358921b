"""Finding a table's files, and the query that reads them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hinctl.data.sources.catalog import Entry, kind_of, list_tables
from hinctl.data.sources.databases import open_database_table
from hinctl.data.sources.delimited import open_delimited
from hinctl.data.sources.failures import reading
from hinctl.data.sources.jsonlines import open_json_lines
from hinctl.data.sources.parquet import open_parquet
from hinctl.data.sources.source import Request, Source
from hinctl.errors import InputError, listed, quoted, suggestion

READERS: dict[str, Callable[[Path, Request], Source]] = {
    "delimited": open_delimited,
    "parquet": open_parquet,
    "json": open_json_lines,
    "database": open_database_table,
}


def open_source(folder: Path, name: str, request: Request) -> Source:
    written = request.table.source or _named_like(folder, name).source
    if "#" in written and not (folder / written).exists():
        written, _, member = written.partition("#")
        request = replace(request, member=member)
    sources = []
    for path in _files(folder, name, written):
        if (kind := kind_of(path)) is None:
            remedy = "Save it as .csv, .tsv, .parquet or .jsonl, or in SQLite or DuckDB."
            raise InputError(f"Table {quoted(name)}: cannot read {path}. {remedy}")
        with reading(str(path), request.table):
            sources.append(READERS[kind](path, replace(request, member=request.member or name)))
    return sources[0] if len(sources) == 1 else _stacked(sources, str(folder / written))


def _named_like(folder: Path, name: str) -> Entry:
    entries = list_tables(folder)
    matches = [entry for entry in entries if entry.name == name] or [
        entry for entry in entries if name.casefold() in (entry.name.casefold(), entry.stem.casefold())
    ]
    if len(matches) != 1:
        found = listed(entry.source for entry in matches or entries) or "no tables"
        raise InputError(f"Table {quoted(name)} needs a 'source' that names its file. {folder} has {found}.")
    return matches[0]


def _files(folder: Path, name: str, written: str) -> list[Path]:
    path = folder / written
    if path.is_file():
        return [path]
    base = Path(path.anchor) if Path(written).anchor else folder
    pattern = str(path.relative_to(base)) if Path(written).anchor else written
    if files := sorted(file for file in base.glob(pattern) if file.is_file()):
        return files
    hint = suggestion(written, (entry.source for entry in list_tables(folder)))
    raise InputError(f"Table {quoted(name)}: there is no file {path}. {hint}")


def _stacked(sources: list[Source], label: str) -> Source:
    """The rows of several files, whose columns are matched by name."""
    first = sources[0]
    queries = []
    wanted = [name.casefold() for name in first.names]
    for source in sources:
        present = [name.casefold() for name in source.names]
        if odd := sorted(set(wanted) ^ set(present)):
            remedy = "Give every file of a table the same columns."
            raise InputError(f"{source.label} and {first.label} differ in the columns {listed(odd)}. {remedy}")
        order = range(len(wanted)) if present == wanted else map(present.index, wanted)
        queries.append(f"SELECT {', '.join(f'#{index + 1}' for index in order)} FROM ({source.query})")
    files = [file for source in sources for file in source.files]
    return Source(label, " UNION ALL ".join(queries), first.names, files, first.delimiter, first.skipped)
