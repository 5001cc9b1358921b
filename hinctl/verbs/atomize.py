"""atomize: tables to a graph."""

import time
from pathlib import Path
from typing import Any

from hinctl.compiler.build import compile_graph, stage_tables
from hinctl.compiler.sql import open_database
from hinctl.errors import InputError
from hinctl.files import PathLike, check_output, replacing
from hinctl.schema.models import read_schema
from hinctl.verbs.options import check_seed


def atomize(
    tables: PathLike,
    *,
    output: PathLike = "atomic.hin",
    schema: PathLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Compile the folder `tables`, as its `schema.yaml` or `schema` describes it, into one `.hin` file.

    `seed` replaces the schema's `task.split.seed`.
    """
    started = time.perf_counter()
    folder, output = Path(tables), Path(output)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the tables.")
    schema_path = Path(schema) if schema else folder / "schema.yaml"
    if not schema_path.is_file():
        raise InputError(f"There is no schema at {schema_path}. Write one, or name yours with --schema.")
    description = read_schema(schema_path)
    if seed is not None:
        check_seed(seed)
        description = description.with_split_seed(seed)
    check_output(output, schema_path)
    with replacing(output) as draft, open_database(draft, threads) as database:
        staged = stage_tables(database, folder, description)
        check_output(output, *(file for table in staged.values() for file in table.source.files))
        manifest = compile_graph(database, description, staged)
    return {
        "output": str(output),
        "nodes": manifest.node_counts(),
        "edges": manifest.edge_counts(),
        "split": manifest.target.split,
        "fingerprint": manifest.fingerprint,
        "seconds": time.perf_counter() - started,
    }
