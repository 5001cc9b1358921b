"""Parquet files."""

from pathlib import Path

from hinctl.compiler.sources.source import Request, Source, file_literal


def open_parquet(path: Path, request: Request) -> Source:
    query = f"FROM read_parquet({file_literal(path)}, hive_partitioning = false)"
    return Source(str(path), query, request.database.column(f"DESCRIBE {query}"), [path])
