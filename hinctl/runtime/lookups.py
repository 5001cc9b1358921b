"""A group of rows in ONNX: the entries that its raw columns name, its numbers, and the rows that it belongs to."""

from functools import cached_property

import numpy as np

from hinctl.columns import type_of
from hinctl.columns.base import NO_ENTRY, Column
from hinctl.data.manifest import MAX_DEVIATION, Encoder, Manifest, Relation
from hinctl.onnx_builder import OnnxBuilder


class RowGroup:
    """The rows to score, or the rows of a related table that refer to those of `parent`.

    Several operators refuse empty input, so a related table gets one spare row, which belongs to a spare parent.
    """

    def __init__(self, op: OnnxBuilder, manifest: Manifest, columns: list[Column], parent: "RowGroup | None") -> None:
        self.op = op
        self.manifest = manifest
        self.columns = columns
        self.parent = parent

    @cached_property
    def count(self) -> str:
        """Of its rows, without the spare one: [1]."""
        return self.op("Shape", self.columns[0].name, end=1)

    @cached_property
    def parents(self) -> str:
        """Each row's place in the parent group: [rows]."""
        assert self.parent
        places = next(column.name for column in self.columns if column.form == "parent")
        return self.op("Concat", places, self.parent.count, axis=0)

    @cached_property
    def family(self) -> "Family":
        assert self.parent
        return Family(self.op, self.parents, self.parent.count)

    def given(self, column: Column) -> str:
        if not self.parent:
            return column.name
        dtype = type_of(column.reading).DTYPE
        shape = [1, column.width] if column.width else [1]
        spare: np.ndarray = np.full(shape, "" if dtype is object else np.nan, dtype)
        return self.op.once(lambda op, name: op("Concat", name, spare, axis=0), column.name, key="padded")

    def column_of(self, relation: Relation) -> Column | None:
        """None for a table's numbers and their quantiles, which have many."""
        own = (column for column in self.columns if column.relation == relation.name and column.form != "parent")
        return next(own, None)

    def entries(self, relation: Relation, keys: list[str], unknown: int) -> str:
        """For each row, the entries of its keys: [rows, keys]. Those of `keys` count on from `unknown`."""
        entry_of = dict(zip(keys, range(unknown + 1, unknown + 1 + len(keys)), strict=True))
        column = self.column_of(relation)
        if not column:
            names, places = self._quantiles(relation)
            return self.op("Gather", [*(entry_of.get(name, unknown) for name in names), NO_ENTRY], places)
        # Parquet, pandas and spreadsheets each spell a truth value in their own way.
        truths = {key.lower(): entry for key, entry in entry_of.items() if key.lower() in ("true", "false")}
        spellings = {spelt(key): truths[key] for key in truths for spelt in (str.lower, str.title, str.upper)}
        return type_of(column.reading).onnx_entries(self.op, self.given(column), column, spellings | entry_of, unknown)

    def codes(self, relation: Relation) -> str:
        """A number for each row's key, known or not, which is the same for the same key: [rows]."""
        column = self.column_of(relation)
        assert column
        return self.op.all_outputs("Unique", 3, self.given(column))[2]

    def is_empty(self, relation: Relation) -> str:
        """Whether a row names no key: [rows]. Under `missing: node` all do, and no text holds a NUL."""
        column = self.column_of(relation)
        assert column
        return self.op("Equal", self.given(column), self.op.text("\0" if column.reading.missing == "node" else ""))

    def numbers(self, encoders: list[Encoder]) -> str:
        """Raw: [rows, encoders]."""
        by_reading = {(column.column, column.reading.type): column for column in self.columns}
        columns = [by_reading[encoder.column, encoder.type] for encoder in encoders]
        parts = [self.op.once(type_of(column.reading).onnx_number, self.given(column)) for column in columns]
        return self.op.once(lambda op, *numbers: op.joined(list(numbers), axis=1), *parts, key="numbers")

    def weights(self) -> str | None:
        """Those of an edge table's rows, if it has any: [rows]. An empty one is 1."""
        column = next((column for column in self.columns if column.form == "number"), None)
        if not column:
            return None
        given = self.given(column)
        return self.op("Where", self.op("Less", self.op("Abs", given), np.inf), given, 1.0)

    def add_linear(self, relation: Relation, weights: np.ndarray, start: str | np.ndarray) -> str:
        """`start`, plus a dense block as `Manifest.standardised` gives it, times `weights`."""
        op = self.op
        mean, scale = self.manifest.scales(relation)
        # ThresholdedRelu turns NaN into 0, and is far quicker than Where.
        if column := self.column_of(relation):
            # A vector's dimensions share one scale, which the weights take over.
            limit = np.float32(MAX_DEVIATION * scale[0])
            weights = weights / scale[0]
            centred = op("Sub", self.given(column), mean.astype(np.float32))
            held = op("Clip", op("ThresholdedRelu", centred, alpha=float(np.finfo(np.float32).min)), -limit, limit)
        else:
            centred = op("Sub", op("Div", self.numbers(self.manifest.encoders_of(relation)), scale), mean / scale)
            # x - x is 0, or NaN if x is infinite.
            held = op("Add", op("Clip", centred, -MAX_DEVIATION, MAX_DEVIATION), op("Sub", centred, centred))
            held = op("ThresholdedRelu", op.cast(held, np.float32), alpha=-2 * MAX_DEVIATION)
        return op("Gemm", held, (weights / np.sqrt(len(mean))).astype(np.float32), start)

    def _quantiles(self, relation: Relation) -> tuple[list[str], str]:
        """The keys of all of a table's quantiles, and each number's place among them, or -1."""
        op = self.op
        encoders = self.manifest.encoders_of(relation)
        numbers = self.numbers(encoders)
        sizes = [len(encoder.quantile_keys) for encoder in encoders]
        cuts = np.array([encoder.cuts + [np.inf] * (max(sizes) - len(encoder.cuts)) for encoder in encoders])
        above = op.cast(op("Greater", op("Unsqueeze", numbers, [2]), cuts), np.int64)
        places = op("Add", op("ReduceSum", above, [2], keepdims=0), np.cumsum([0, *sizes])[:-1])
        is_finite = op("Less", op("Abs", numbers), np.inf)
        return [key for encoder in encoders for key in encoder.quantile_keys], op("Where", is_finite, places, -1)


class Family:
    """Which of `count` owners each row belongs to. A spare owner comes after them."""

    def __init__(self, op: OnnxBuilder, owners: str, count: str) -> None:
        self.op = op
        self.owners = owners
        self.count = count
        self.column = op("Unsqueeze", owners, [1])
        self._height = op("Add", count, 1)

    def reduced(self, values: str, width: int, reduction: str = "add", start: np.generic | None = None) -> str:
        """For each owner, over its rows: [owners + 1, width]. By default the sum of 32-bit numbers."""
        op = self.op
        initial = op.filled(op("Concat", self._height, [width], axis=0), np.float32(0) if start is None else start)
        return op("ScatterElements", initial, op("Expand", self.column, [1, width]), values, reduction=reduction)

    def without_spare(self, values: str) -> str:
        return self.op("Slice", values, [0], self.count)
