"""Which files a schema's tables may be read from, so that a change to any of them is noticed."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from hinctl.data.sources.catalog import list_tables
from hinctl.schema.models import Schema

# A database's latest changes may stand in a log beside it.
LOGS = ("-wal", ".wal")


def files_read(folder: Path, schema: Schema | None) -> Iterator[Path]:
    """One too many only costs a compilation: the later stages go by the graph's own fingerprint."""
    tables = list(schema.tables.values()) if schema else []
    patterns = [table.source for table in tables if table.source]
    if not schema or len(patterns) < len(tables):
        patterns += [entry.source for entry in list_tables(folder)]
    for table in tables:
        # A query may name a file in any of its texts, from the folder or from the working one.
        query = f"{table.sql} {table.where}"
        named = [*re.split("['\"]", query), *(text.replace("''", "'") for text in re.split("(?<!')'(?!')", query))]
        paths = [text for text in named if re.search(r"\w\.\w|\*\.\w|\w/\*", text) and len(text) < 255]
        patterns += [*paths, *(str(Path(path).absolute()) for path in paths)]
    for pattern in {source for written in patterns for source in (written, written.partition("#")[0])}:
        for name in {pattern, *glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)}:  # noqa: PTH207
            yield from (folder / (name + ending) for ending in ("", *LOGS))


def encoder_folders(schema: Schema | None) -> list[Path]:
    """A sentence encoder in a folder can be retrained under the same name."""
    readings = [reading for table in (schema.tables.values() if schema else ()) for _, reading in table.readings]
    return [Path(reading.encoder) for reading in readings if reading.encoder and Path(reading.encoder).is_dir()]
