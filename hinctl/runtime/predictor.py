"""What scores tables of raw rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hinctl.artifacts.card import Card
from hinctl.compiler.new_rows import RowReader
from hinctl.compiler.new_tables import Rows
from hinctl.data.manifest import Manifest
from hinctl.data.sql import Workspace
from hinctl.tasks.task import Answers


@dataclass(frozen=True)
class Scored:
    """Some rows' key columns and answers; and for each relation, how many of their keys the model does not know."""

    keys: pa.Table
    answers: Answers
    unknown: Mapping[str, int] = field(default_factory=Counter)


class Predictor(ABC):
    """Scoring changes nothing in it."""

    card: Card

    @property
    @abstractmethod
    def manifest(self) -> Manifest: ...

    @property
    def columns(self) -> list[str]:
        """Those of the target that it reads."""
        return [encoder.column for encoder in self.manifest.encoders if encoder.table == self.manifest.target.table]

    @abstractmethod
    def reader(self, workspace: Workspace, rows: Rows, device: str) -> RowReader: ...

    @abstractmethod
    def score(self, reader: RowReader, threads: int | None) -> Iterator[Scored]:
        """Chunk by chunk, in the order of the rows. With no rows there is one empty chunk."""


def joined(parts: list[Answers]) -> Answers:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def as_column(values: Any) -> Any:
    """A matrix as a column of lists."""
    is_matrix = isinstance(values, np.ndarray) and values.ndim == 2
    if is_matrix:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    # With no rows, nothing else says that a column is text.
    return values if len(values) or getattr(values, "dtype", object) != np.dtype(object) else pa.array([], pa.string())


def as_table(columns: Mapping[str, Any]) -> pa.Table:
    return pa.table({name: as_column(values) for name, values in columns.items()})


def beside(keys: pa.Table, others: pa.Table) -> pa.Table:
    """A key column that is named like one of the others gets the prefix `key_`."""
    names = [f"key_{name}" if name in others.column_names else name for name in keys.column_names]
    return pa.Table.from_arrays([*keys.columns, *others.columns], [*names, *others.column_names])
