"""Rows in Python as columns, and as Arrow for the compiler. What a value means never depends on those beside it."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from hinctl.errors import InputError, quoted
from hinctl.schema.models import Reading, Table

LISTS = (list, tuple, set, np.ndarray)


class Columns(dict[str, Sequence[Any]]):
    """A table's columns as lists, made when they are asked for."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows

    def __missing__(self, name: str) -> Sequence[Any]:
        if isinstance(self.rows, Sequence):
            return [row[name] for row in self.rows]
        return self.rows[name].to_pylist() if _is_arrow(self.rows) else self.rows[name].tolist()


def table_like(rows: Any) -> Any:
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return rows
    if not hasattr(rows, "columns"):
        raise InputError(f"Cannot score a {type(rows).__name__}. Give a list of dicts, a DataFrame or an Arrow table.")
    if len(set(names := names_of(rows))) < len(names):
        raise InputError(f"Two columns are named {quoted(max(names, key=names.count))}. Rename or remove one.")
    return rows


def names_of(rows: Any) -> list[str]:
    if isinstance(rows, Sequence):
        return list(dict.fromkeys(str(name) for row in rows for name in row))
    return rows.schema.names if _is_arrow(rows) else [str(name) for name in rows.columns]


def as_arrow(rows: Any, name: str, table: Table, label: str | None) -> pa.Table:
    """Columns that are not read are left empty, so that a message can still offer their names."""
    if _is_arrow(rows):
        return pa.table(rows)
    readings = {column.casefold(): of_column for column, of_column in (table.columns or {}).items()}
    read = {column.casefold() for column in [*table.columns_read, label or ""]}
    columns = {}
    for column in names_of(rows):
        folded = column.strip().casefold()
        if folded not in read and folded not in (table.where or "").casefold():
            columns[column] = pa.nulls(len(rows), pa.string())
            continue
        try:
            values = [row[column] for row in rows] if isinstance(rows, Sequence) else rows.rename(columns=str)[column]
        except KeyError:
            remedy = "Give every row the same names, with None for a missing value."
            raise InputError(f"A row of {quoted(name)} has no {quoted(column)}. {remedy}") from None
        columns[column] = as_array(values, readings.get(folded, []))
    return pa.table(columns)


def as_array(values: Any, readings: Sequence[Reading] = ()) -> pa.Array:
    """A column of mixed types becomes text, in which each value means what it did."""
    is_mixed = isinstance(values, list) or values.dtype == object
    kinds = {isinstance(value, LISTS) for value in values if not _is_missing(value)} if is_mixed else set()
    try:
        # Among lists, Arrow would take a text for a list of its letters.
        array = pa.array(values, from_pandas=True) if len(kinds) < 2 else None
    except (pa.ArrowException, OverflowError, TypeError):
        array = None
    if array is not None and not pa.types.is_struct(array.type):
        return array.cast(pa.string()) if pa.types.is_null(array.type) else array
    if sep := next((reading.sep for reading in readings if reading.sep), None):
        values = [sep.join(filter(None, map(_text, value))) if isinstance(value, LISTS) else value for value in values]
    is_number = bool(readings) and all(reading.type == "number" for reading in readings)
    return pa.array([_number(value) if is_number else _text(value) for value in values], pa.string())


def _text(value: Any) -> str | None:
    if _is_missing(value):
        return None
    if isinstance(value, LISTS):
        return str([_text(item) or "" for item in value])
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def _number(value: Any) -> str | None:
    """With no decimal mark, which a text beside it could give another meaning."""
    if not isinstance(value, int | float | np.number) or not np.isfinite(float(value)):
        return _text(value)
    sign, digits, exponent = Decimal(repr(float(value))).as_tuple()
    return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"


def _is_missing(value: Any) -> bool:
    if isinstance(value, LISTS) or type(value) is str:
        return False
    return value is None or str(value) in ("nan", "NaT", "<NA>")


def _is_arrow(rows: Any) -> bool:
    return isinstance(rows, pa.Table | pa.RecordBatch)
