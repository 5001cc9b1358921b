"""What every reader is given, and what it returns."""

import glob
from dataclasses import dataclass, field
from pathlib import Path

from hinctl.data.sql import Workspace, literal
from hinctl.schema.models import Table


@dataclass(frozen=True)
class NewFile:
    """What is known of a file that is given to a trained model."""

    # Whether each of its rows gets an answer.
    is_scored: bool
    # The digests of the rows that `skip` passed over in training, if the model has them.
    skipped: list[int] | None
    # The label and the split, which it may lack.
    task_columns: list[str]


@dataclass(frozen=True)
class Request:
    workspace: Workspace
    table: Table
    # Columns that the schema names. They tell a header from a title above it.
    expected: tuple[str, ...] = ()
    # For a database file: which of its tables.
    member: str | None = None
    # For delimited text: whether to even out its lines first, which is slow.
    untidy: bool = False
    new: NewFile | None = None


@dataclass(frozen=True)
class Source:
    # How messages name it.
    label: str
    # A query whose columns are `names`, in order. Its own column names may differ.
    query: str
    names: list[str]
    files: list[Path]
    # Of a text file. It hints at the decimal mark.
    delimiter: str | None = None
    # Of a text file with no header: a digest of each row above its data.
    skipped: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Declared:
    """What a database says about one of its tables."""

    key: list[str]
    # The child's columns, the parent table, and the parent's columns (none for its key).
    foreign_keys: list[tuple[list[str], str, list[str]]]


def file_literal(path: Path) -> str:
    """DuckDB takes every path for a glob, so a name such as `sales [2020].csv` has to be escaped."""
    return literal(glob.escape(str(path.absolute())))
