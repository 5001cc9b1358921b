"""What every reader is given, and what it returns."""

import glob
from dataclasses import dataclass
from pathlib import Path

from hinctl.compiler.sql import Database, literal
from hinctl.schema.models import Table


@dataclass(frozen=True)
class Request:
    database: Database
    table: Table
    # Columns that the schema names. They tell a header from a title above it.
    expected: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    # How messages name it.
    label: str
    # A query whose columns are `names`, in order. Its own column names may differ.
    query: str
    names: list[str]
    files: list[Path]


def file_literal(path: Path) -> str:
    """DuckDB takes every path for a glob, so a name such as `sales [2020].csv` has to be escaped."""
    return literal(glob.escape(str(path.absolute())))
