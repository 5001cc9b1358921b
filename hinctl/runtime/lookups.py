"""A group of rows in ONNX: the entries that its raw columns name, its numbers, and the rows that it belongs to."""

from functools import cached_property

import numpy as np

from hinctl.columns import type_of
from hinctl.columns.base import NO_ENTRY, TRIMMED, Column
from hinctl.data.keys import NULL_WORDS
from hinctl.data.manifest import MAX_DEVIATION, Encoder, Manifest, Relation
from hinctl.graph.metapaths import MetaPath
from hinctl.onnx_builder import OnnxBuilder
from hinctl.runtime.signature import Signature


class RowGroup:
    """The rows to score, those of a table of parents, or the rows of a related table that refer to those of `parent`.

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
        """With its spare row, and a key or a date without blanks around it."""
        return self._trimmed.get(column.name) or self._padded(column)

    def _padded(self, column: Column) -> str:
        if not self.parent:
            return column.name
        dtype = type_of(column.reading).DTYPE
        shape = [1, column.width] if column.width else [1]
        spare: np.ndarray = np.full(shape, "" if dtype is object else np.nan, dtype)
        return self.op.once(lambda op, name: op("Concat", name, spare, axis=0), column.name, key="padded")

    @cached_property
    def _trimmed(self) -> dict[str, str]:
        """All go through one operator. The last text gives its result a column even if all others are empty."""
        op = self.op
        columns = {column.name: column for column in self.columns if column.form in ("key", "date")}
        if not columns:
            return {}
        spare = [op.text("")] if self.parent else []
        texts = op.joined([*(part for name in columns for part in (name, *spare)), op.text("x")], axis=0)
        trimmed = op("Squeeze", op("Slice", op.tokens(texts, TRIMMED), [0], [-1]), [1])
        parts = (
            op.all_outputs("Split", len(columns), trimmed, num_outputs=len(columns)) if len(columns) > 1 else [trimmed]
        )
        return dict(zip(columns, parts, strict=True))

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
        kind = type_of(column.reading)
        manifest = self.manifest
        end = relation.target
        encoder = next(encoder for encoder in manifest.encoders_of(relation) if encoder.column == column.column)
        if relation.is_edge_table and encoder is manifest.encoders_of(relation)[0]:
            end = relation.source
        others = {other: entry_of[key] for other, key in kind.spellings(keys, manifest.node_type(end), encoder).items()}
        nulls = [*(NULL_WORDS if column.reading.ref else ()), *manifest.null_markers(column.table)]
        missing = dict.fromkeys(nulls, entry_of.get("", unknown) if column.reading.missing == "node" else NO_ENTRY)
        spellings = others | (missing if kind.IS_SINGLE else {})
        return kind.onnx_entries(self.op, self.given(column), column, spellings | entry_of, unknown)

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
            numbers = self.numbers(self.manifest.encoders_of(relation))
            if relation.is_named_block:
                numbers = op("Mul", op("Sign", numbers), op("Log", op("Add", op("Abs", numbers), 1.0)))
            centred = op("Sub", op("Div", numbers, scale), mean / scale)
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


class RowGroups:
    """Each is made when it is first asked for, by the path that leads to it."""

    def __init__(self, op: OnnxBuilder, signature: Signature, root: str = "") -> None:
        """Those that descend from the table of parents `root`, or by default from the rows to score."""
        self.op = op
        self.signature = signature
        self.root = root
        self._made: dict[str, RowGroup] = {}

    def at(self, rows: MetaPath) -> RowGroup:
        name = self.signature.group_of(rows, self.root)
        if name not in self._made:
            columns = [column for column in self.signature.columns if column.group == name]
            parent = self.at(rows.head(rows.length - 1)) if rows.steps else None
            self._made[name] = RowGroup(self.op, self.signature.manifest, columns, parent)
        return self._made[name]


def without_repeats(op: OnnxBuilder, entries: str) -> str:
    """In descending order an entry counts where it is above the next. The others become 0, which is no key."""
    ordered = op("TopK", entries, op("Shape", entries, start=1), outputs=2)
    following = op("Slice", op("Pad", ordered, [0, 0, 0, 1]), [1], [2**62], [1])
    return op("Mul", ordered, op("Sign", op("Sub", ordered, following)))
