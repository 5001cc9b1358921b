"""Which tables a folder holds."""

import glob
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from hinctl.data.sources.databases import declarations
from hinctl.data.sources.source import Declared

KINDS = {
    "delimited": (".csv", ".tsv", ".csv.gz", ".tsv.gz"),
    "parquet": (".parquet", ".pq"),
    "json": (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"),
    "database": (".sqlite", ".sqlite3", ".db", ".duckdb"),
}
# Read as delimited text when a schema names them, but too often something else to be taken for tables.
OTHER_TEXT = (".txt", ".dat", ".tab", ".txt.gz")


@dataclass(frozen=True)
class Entry:
    name: str
    # The name before any clash with another table's was resolved.
    stem: str
    # What a schema's `source` would say.
    source: str
    declared: Declared | None = None

    @property
    def is_text(self) -> bool:
        return kind_of(Path(self.source)) in ("delimited", "json")


def kind_of(path: Path) -> str | None:
    name = path.name.lower()
    kinds = (kind for kind, endings in KINDS.items() if name.endswith(endings))
    return next(kinds, "delimited" if name.endswith(OTHER_TEXT) else None)


def list_tables(folder: Path) -> list[Entry]:
    """Each file, each table of a database, and each subfolder of files that are the parts of one table."""
    entries = []
    for path in sorted(path for path in folder.iterdir() if not _is_litter(path)):
        if path.is_dir():
            entries += _parts_as_one(path)
        elif ending := _ending(path):
            if kind_of(path) == "database":
                entries += tables_in(path)
            else:
                entries.append(Entry(path.name[: -len(ending)], path.name[: -len(ending)], path.name))
    uses = Counter(entry.stem.casefold() for entry in entries)
    return [entry if uses[entry.stem.casefold()] == 1 else replace(entry, name=entry.source) for entry in entries]


def tables_in(database: Path) -> list[Entry]:
    return [Entry(name, name, f"{database.name}#{name}", found) for name, found in declarations(database).items()]


def _is_litter(path: Path) -> bool:
    return path.name.startswith((".", "~$")) or path.name.lower() == "thumbs.db"


def _ending(path: Path) -> str | None:
    endings = (ending for of_kind in KINDS.values() for ending in of_kind if path.name.lower().endswith(ending))
    return next((path.name[-len(ending) :] for ending in endings), None)


def _parts_as_one(folder: Path) -> list[Entry]:
    """Parts are told from unrelated files by their numbers, as in part-0001 or 2024-01."""
    parts = [path for path in folder.iterdir() if _ending(path) and kind_of(path) != "database"]
    endings = {_ending(path) for path in parts}
    if len(endings) != 1 or not all(any(map(str.isdigit, path.name)) for path in parts):
        return []
    name = folder.name.removesuffix(_ending(folder) or "")
    return [Entry(name, name, f"{glob.escape(folder.name)}/*{endings.pop()}")]
