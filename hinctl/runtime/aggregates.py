"""A student's features in ONNX, from raw columns. features/compute.py defines them.

Small batches pay for each operator and not for its work, so all features along one path go through the same few.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from hinctl.columns import type_of
from hinctl.columns.base import NO_ENTRY
from hinctl.features.encoded import EncodedFeatures
from hinctl.features.feature import Cell, Feature, Operator
from hinctl.graph.metapaths import MetaPath, Step
from hinctl.onnx_builder import Branches, OnnxBuilder
from hinctl.runtime.lookups import Family, RowGroup, RowGroups, without_repeats

UNKNOWN = NO_ENTRY + 1
# Above any number of rows in a batch, so that two places make one number.
PAIRING = 1 << 31
# The cells of a feature, and the operator between them.
Term = tuple[tuple[Cell, ...], Operator | None]
ZERO = np.float64(0)


class Aggregates:
    def __init__(self, op: OnnxBuilder, encoded: EncodedFeatures, groups: RowGroups) -> None:
        self.op = op
        self.encoded = encoded
        self.group_at = groups.at
        self.signature = groups.signature
        # For each group and foreign key: how many of its parents are neither stored nor given.
        self.unknown: dict[tuple[str, str], str] = {}

    def add_linear(self, weights: np.ndarray, start: str | np.ndarray) -> str:
        """`start`, plus the features' encoding times `weights`."""
        op = self.op
        knots = self.encoded.knots
        # The first entry of a feature's encoding is 1 for any value. A piece beyond its last knot is 0.
        lows = np.nan_to_num(np.pad(knots[:, :-1], ((0, 0), (1, 0))))
        slopes = np.nan_to_num(np.pad(1 / np.diff(knots), ((0, 0), (1, 0))))
        flags = np.eye(1, knots.shape[1], dtype=np.float32)
        rises = op("Mul", op("Sub", op("Unsqueeze", self.values(self.encoded.features), [2]), lows), slopes)
        # ThresholdedRelu also turns NaN into 0. So an infinite value, whose flag is NaN, has to be missing already.
        pieces = op("ThresholdedRelu", op("Add", op.cast(rises, np.float32), flags), alpha=0.0)
        weights = (weights * self.encoded.scale).astype(np.float32)
        centred = op("Sub", op("Min", pieces, np.float32(1)), self.encoded.centres)
        return op("Gemm", op("Flatten", centred), weights, start)

    def values(self, wanted: list[Feature]) -> str:
        """[rows, features], NaN where there is none."""
        by_path = defaultdict[MetaPath, list[Feature]](list)
        for feature in wanted:
            by_path[feature.path].append(feature)
        parts = [self._along(path, features) for path, features in by_path.items()]
        order = [feature for features in by_path.values() for feature in features]
        values = _columns(self.op, self.op.joined(parts, axis=1), order, wanted)
        return _finite(self.op, values)

    def _along(self, path: MetaPath, features: list[Feature]) -> str:
        op = self.op
        terms = list(dict.fromkeys((feature.cells, feature.operator) for feature in features))
        groups = [self.group_at(path.head(level)) for level in range(path.length + 1)]
        if not path.steps:
            return self._terms(path, groups, terms)
        owners = groups[-1].parents
        for group in reversed(groups[1:-1]):
            owners = op("Gather", group.parents, owners)
        values = self._terms(path, groups, terms)
        relation = path.steps[-1].relation
        if relation.is_edge_table:
            owners = op("Where", groups[-1].is_empty(relation), groups[0].count, owners)
        if groups[0].manifest.weight_column(relation):
            # Rows of the same pair are one edge.
            firsts, _ = op.once(self._pairs, path)
            values = op("Gather", values, firsts)
            owners = op("Gather", owners, firsts)
        summary = _Summary(Family(op, owners, groups[0].count), values, len(terms))
        places = {feature: terms.index((feature.cells, feature.operator)) for feature in features}
        parts = []
        order: list[object] = []
        for name in dict.fromkeys(feature.aggregate for feature in features if feature.aggregate != "distinct"):
            parts.append(getattr(summary, f"{name}"))
            order += [(name, place) for place in range(len(terms))]
        for place in (places[feature] for feature in features if feature.aggregate == "distinct"):
            parts.append(summary.distinct(place))
            order.append(("distinct", place))
        wanted = [(feature.aggregate, places[feature]) for feature in features]
        return summary.family.without_spare(_columns(op, op.joined(parts, axis=1), order, wanted))

    def _terms(self, path: MetaPath, groups: list[RowGroup], terms: list[Term]) -> str:
        """For each row at the path's end: [rows, terms]. A count's term is 0."""
        op = self.op
        alike = defaultdict[tuple[object, ...], list[Cell]](list)
        for cell in dict.fromkeys(cell for cells, _ in terms for cell in cells):
            alike[cell.level, cell.step, cell.kind].append(cell)
        parts = [self._cells(path, groups, cells) for cells in alike.values()]
        order: list[object] = [((cell,), None) for cells in alike.values() for cell in cells]
        if ((), None) in terms:
            parts.append(op.filled(op("Shape", groups[-1].family.column), ZERO))
            order.append(((), None))
        parts = [op.joined(parts, axis=1)]
        for operator, operation in (("-", "Sub"), ("*", "Mul"), ("/", "Div")):
            if pairs := [cells for cells, between in terms if between == operator]:
                sides = [_columns(op, parts[0], order, [((pair[side],), None) for pair in pairs]) for side in (0, 1)]
                parts.append(op(operation, *sides))
                order += [(pair, operator) for pair in pairs]
        return _columns(op, op.joined(parts, axis=1), order, terms)

    def _cells(self, path: MetaPath, groups: list[RowGroup], cells: list[Cell]) -> str:
        """Of one kind and one column, for each row at the path's end: [rows, cells]."""
        op = self.op
        first = cells[0]
        relation = first.step.relation
        # An edge table's row is read at its far end.
        level = first.level + relation.is_edge_table
        group = groups[level]
        if first.kind == "number":
            encoders = group.manifest.encoders_of(relation)
            values = _finite(op, group.numbers([encoders[cell.index] for cell in cells]))
        elif first.kind == "weight":
            values = op("Unsqueeze", op.once(self._pairs, path)[1], [1])
        elif first.kind == "code":
            codes = op("Where", group.is_empty(relation), np.nan, op.cast(group.codes(relation), np.float64))
            values = op("Unsqueeze", codes, [1])
        elif first.kind == "indicator":
            entries = group.entries(relation, [cell.key for cell in cells], UNKNOWN)
            one_hot = op("Gather", np.eye(UNKNOWN + 1 + len(cells))[:, UNKNOWN + 1 :], entries)
            values = op("Min", op("ReduceSum", one_hot, [1], keepdims=0), 1.0)
        else:
            values = self._of_parents(group, first.step, [cell.inner for cell in cells if cell.inner])
        if not level and path.steps:
            values = op("Concat", values, np.full((1, len(cells)), np.nan), axis=0)
        for below in groups[level + 1 :]:
            values = op("Gather", values, below.parents)
        return values

    def _of_parents(self, group: RowGroup, step: Step, features: list[Feature]) -> str:
        """For each row, these features of the node that it names along `step`: [rows, features]."""
        op = self.op
        column = group.column_of(step.relation)
        assert column
        stored = self.encoded.parent_features[step.sender]
        table = self.encoded.parent_values[step.sender][:, [stored.index(feature) for feature in features]]
        table = np.pad(table, ((UNKNOWN + 1, 0), (0, 0)), constant_values=np.nan)
        entries = group.entries(step.relation, self.encoded.parent_keys[step.sender].to_pylist(), UNKNOWN)
        if not type_of(column.reading).IS_SINGLE:
            # The labels of a set's items or a text's words are averaged.
            entries = without_repeats(op, op("Pad", entries, [0, 0, 0, 1]))
            parts = (op("Gather", part, entries) for part in (np.nan_to_num(table), 1.0 - np.isnan(table)))
            return op("Div", *(op("ReduceSum", part, [1], keepdims=0) for part in parts))
        # One more column says whether the key is unknown.
        values = op("Gather", np.column_stack([table, np.arange(len(table)) == UNKNOWN]), op("Squeeze", entries, [1]))
        if any(map(self.signature.reads_given, features)):
            values = self._with_any_given(group.given(column), values, features)
        # A chain within one table is followed only so far, and its end is no unknown key.
        if column.reading.ref not in (None, column.root):
            flags = op.cast(op("Slice", values, [-1], [len(features) + 1], [1]), np.float32)
            self.unknown[column.group, step.name] = op("ReduceSum", flags, [0], keepdims=0)
        return op("Slice", values, [0], [-1], [1])

    def _with_any_given(self, keys: str, stored: str, features: list[Feature]) -> str:
        """Most calls give no parents, and then none of this runs."""
        op = self.op
        parents = features[0].path.head(0)
        # What a branch has made cannot be used outside it, so it has groups of its own.
        inner = Aggregates(op, self.encoded, RowGroups(op, self.signature, parents.start))

        def results() -> Branches:
            values = inner._with_given(keys, stored, features)
            counts = [(count, np.zeros(1, np.float32), np.float32) for count in inner.unknown.values()]
            return [(values, stored, np.float64), *counts]

        count = RowGroups(op, self.signature, parents.start).at(parents).count
        values, *unknown = op.if_else(op("Greater", count, 0), results)
        self.unknown |= dict(zip(inner.unknown, unknown, strict=True))
        return values

    def _with_given(self, keys: str, stored: str, features: list[Feature]) -> str:
        """A given parent's columns replace the stored ones. Its given children count only if it is new."""
        op = self.op
        root = self.group_at(features[0].path.head(0))
        readable = list(filter(self.signature.reads_given, features))
        computed = self.values(readable)
        # The column after the last holds 0: a given key is not unknown. The row after the last is for no parent.
        order = [readable.index(feature) if feature in readable else len(readable) for feature in features]
        computed = op("Gather", op("Pad", computed, [0, 0, 1, 1]), [*order, len(readable)], axis=1)
        codes = op.all_outputs("Unique", 3, op("Concat", root.given(root.columns[0]), keys, axis=0))[2]
        numbers = op("Range", 0, op("Squeeze", root.count), 1)
        places = op("Expand", root.count, op("Shape", codes))
        places = op("ScatterElements", places, op("Slice", codes, [0], root.count), numbers)
        places = op("Gather", places, op("Slice", codes, root.count, [PAIRING]))
        is_readable = np.array([*(feature in readable for feature in features), True])
        is_column = np.array([*(not feature.path.steps for feature in features), True])
        is_new = op("Greater", op("Slice", stored, [-1], [len(features) + 1], [1]), 0.0)
        is_taken = op("Or", op("And", is_new, is_readable), is_readable & is_column)
        is_taken = op("And", is_taken, op("Unsqueeze", op("Less", places, root.count), [1]))
        return op("Where", is_taken, op("Gather", computed, places), stored)

    def _pairs(self, op: OnnxBuilder, path: MetaPath) -> tuple[str, str]:
        """Of an edge table: the first row of each pair, and for each row the total weight of its pair."""
        group = self.group_at(path)
        relation = path.steps[-1].relation
        _, firsts, pairs = op.all_outputs(
            "Unique", 3, op("Add", op("Mul", group.parents, PAIRING), group.codes(relation))
        )
        totals = op("ScatterElements", op.filled(op("Shape", firsts), ZERO), pairs, group.weights(), reduction="add")
        return firsts, op("Gather", totals, pairs)


class _Summary:
    """Each aggregate of each column of `values`, for each owner: [owners + 1, width]. Made when it is asked for."""

    def __init__(self, family: Family, values: str, width: int) -> None:
        self.op = family.op
        self.family = family
        self.values = values
        self.width = width
        self.is_missing = self.op("IsNaN", values)

    @cached_property
    def count(self) -> str:
        return self._reduced(1.0, "add", ZERO)

    @cached_property
    def sum(self) -> str:
        return self._reduced(self.values, "add", ZERO)

    @cached_property
    def mean(self) -> str:
        return self.op("Div", self.sum, self.count)

    @cached_property
    def min(self) -> str:
        return self._reduced(self.values, "min", np.float64(np.inf))

    @cached_property
    def max(self) -> str:
        return self._reduced(self.values, "max", np.float64(-np.inf))

    @property
    def range(self) -> str:
        return self.op("Sub", self.max, self.min)

    @property
    def std(self) -> str:
        op = self.op
        deviations = op("Sub", self.values, op("Gather", self.mean, self.family.owners))
        return op("Sqrt", op("Div", self._reduced(op("Mul", deviations, deviations), "add", ZERO), self.count))

    def distinct(self, place: int) -> str:
        op = self.op
        codes = op("Gather", self.values, place, axis=1)
        numbers = op.cast(op("Where", op("IsNaN", codes), 0.0, op("Add", codes, 1.0)), np.int64)
        pairs = op("Unique", op("Add", op("Mul", self.family.owners, PAIRING), numbers))
        is_value = op.cast(op("Sign", op("Mod", pairs, PAIRING)), np.float64)
        return Family(op, op("Div", pairs, PAIRING), self.family.count).reduced(
            op("Unsqueeze", is_value, [1]), 1, "add", ZERO
        )

    def _reduced(self, values: str | float, reduction: str, neutral: np.float64) -> str:
        return self.family.reduced(self.op("Where", self.is_missing, neutral, values), self.width, reduction, neutral)


def _columns(op: OnnxBuilder, matrix: str, order: list, wanted: list) -> str:
    """The `wanted` ones of a matrix whose columns stand for the entries of `order`."""
    return matrix if order == wanted else op("Gather", matrix, [order.index(entry) for entry in wanted], axis=1)


def _finite(op: OnnxBuilder, values: str) -> str:
    """A number less itself is 0, but infinity gives NaN."""
    return op("Add", values, op("Sub", values, values))
