"""import: another library's graph to tables and a schema."""

import os
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from hinctl.errors import InputError, quoted, suggestion
from hinctl.files import PathLike, check_new_folder, replacing
from hinctl.importers.tables import write_tables

# Each module has a function `read`. It is imported on use, as it may need a library of its own.
FORMATS = ("hgb", "dgl", "pyg")


def import_graph(
    kind: str, source: Any, *, output: PathLike | None = None, target: str | None = None
) -> dict[str, Any]:
    """Write a folder of tables with its `schema.yaml`.

    `source` is a path or, for "dgl" and "pyg", the graph itself. `target` is the "TYPE.FIELD" that holds the labels,
    where that is not plain.
    """
    started = time.perf_counter()
    if kind not in FORMATS:
        raise InputError(f"There is no format named {quoted(kind)}. {suggestion(kind, FORMATS)}")
    is_path = isinstance(source, str | os.PathLike)
    if is_path and not Path(source).exists():
        raise InputError(f"There is nothing at {source}. Give the path of the graph to import.")
    folder = Path(output or (f"{Path(source).resolve().stem}-tables" if is_path else "tables"))
    check_new_folder(folder)
    graph = import_module(f"hinctl.importers.{kind}").read(Path(source) if is_path else source, target)
    with replacing(folder) as draft:
        draft.mkdir()
        rows = write_tables(graph, draft)
    return {"output": str(folder), "tables": rows, "seconds": time.perf_counter() - started}
