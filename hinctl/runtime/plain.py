"""Python values straight to a network's inputs. A value that takes more than trimming is left to the compiler."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from hinctl.columns import type_of
from hinctl.columns.base import Column
from hinctl.columns.plain import NotPlain, plain_key
from hinctl.schema.models import Table

Feed = dict[str, np.ndarray]
# For each table, each column's values.
Tables = Mapping[str, Mapping[str, Sequence[Any]]]


def no_rows(column: Column) -> np.ndarray:
    dtype = np.int64 if column.form == "parent" else type_of(column.reading).DTYPE
    return np.empty((0, column.width) if column.width else 0, dtype)


class PlainFeeder:
    def __init__(self, tower: str, tables: dict[str, Table], inputs: list[Column]) -> None:
        self.readers = [(column, type_of(column.reading).from_python) for column in inputs]
        table_of = {column.group: column.table for column in inputs} | {"": tower}
        # For each group that others refer to: its table, and that table's key.
        self.keys = {
            column.within: (table_of[column.within], tables[table_of[column.within]].key)
            for column in inputs
            if column.form == "parent"
        } | {column.root: (column.root, tables[column.root].key) for column in inputs if column.root}
        # Only the compiler can read these.
        self.awkward = {name for name, key in self.keys.values() if len(key) != 1} | {
            name
            for name, table in tables.items()
            if table.where or table.nulls or table.date_format or any(reading.further for _, reading in table.readings)
        }
        self.not_given = {column.name: no_rows(column) for column in inputs if column.root}

    def feed(self, tables: Tables) -> Feed:
        """Raises NotPlain."""
        if not self.awkward.isdisjoint(tables):
            raise NotPlain
        try:
            return self._feed(tables)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise NotPlain from error

    def _feed(self, tables: Tables) -> Feed:
        feed = dict(self.not_given)
        # For each group: which of its table's rows belong to a given row, and those rows' places by their keys.
        kept: dict[str, np.ndarray] = {}
        places: dict[str, dict[str, int]] = {}
        for column, read in self.readers:
            if column.root and not self._is_given(column, tables, kept):
                continue
            values = read(tables[column.table][column.column], column)
            if column.root and not column.relation:
                places[column.group] = self._places(tables, column.group, None)
            if column.form == "parent":
                if column.within not in places:
                    places[column.within] = self._places(tables, column.within, kept.get(column.within))
                values = np.array([places[column.within].get(key, -1) for key in values], np.int64)
                kept[column.group] = values >= 0
            feed[column.name] = values[kept[column.group]] if column.group in kept else values
        return feed

    @staticmethod
    def _is_given(column: Column, tables: Tables, kept: dict[str, np.ndarray]) -> bool:
        """Whether its table is, and those through which it descends from its root."""
        if column.table not in tables or column.root not in tables:
            return False
        return column.group in (column.root, *kept) or column.within in (column.root, *kept)

    def _places(self, tables: Tables, group: str, is_kept: np.ndarray | None) -> dict[str, int]:
        table, (key,) = self.keys[group]
        keys = [plain_key(value) for value in tables[table][key]]
        if len(set(keys)) < len(keys) or "" in keys:
            raise NotPlain
        return {key: place for place, key in enumerate(keys if is_kept is None else compress(keys, is_kept))}
