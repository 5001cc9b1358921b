"""Parquet files."""

from pathlib import Path

from hinctl.data.sources.source import Request, Source, file_literal


def open_parquet(path: Path, request: Request) -> Source:
    query = f"FROM read_parquet({file_literal(path)}, hive_partitioning = false)"
    return Source(str(path), query, request.workspace.column(f"DESCRIBE {query}"), [path])
