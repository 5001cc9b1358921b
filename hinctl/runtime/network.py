"""A student as one ONNX graph, from raw columns to its answer. distillation/inputs.py defines what it computes.

Small batches pay for each operator and not for its work, so all of a table's bags go through the same few.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from hinctl.artifacts.card import METADATA_KEY
from hinctl.artifacts.student_file import StudentFile
from hinctl.errors import InputError
from hinctl.graph.reads import Read, slots_of
from hinctl.onnx_builder import OnnxBuilder, ints
from hinctl.runtime.lookups import Lookups
from hinctl.runtime.signature import Column, Form, Signature

LARGEST_FILE = 2**31 - 1
INPUTS: dict[Form, tuple[type, str]] = {
    "key": (object, "A key or category. Empty if missing."),
    "items": (object, "Items with {sep!r} between them."),
    "words": (object, "Text."),
    "date": (object, "YYYY-MM-DD, with or without a time in UTC. Empty if missing."),
    "number": (np.float64, "A number; a duration in seconds. NaN if missing."),
    "vector": (np.float32, "A vector. NaN if missing."),
    "parent": (np.int64, "For each row of {table}: the place in this batch, from 0, of the row that it refers to."),
}
# What stands in the one row that is added to a related table, since several operators refuse empty input.
SPARE_ROW: dict[type, str | float] = {object: "", np.float64: np.nan, np.float32: np.nan}


def network_of(student: StudentFile, tower: str) -> onnx.ModelProto:
    if sum(each.nbytes for name, each in student.arrays.items() if name.startswith(("nets", "keys"))) > LARGEST_FILE:
        raise InputError("The student is over the 2 GB that an ONNX file holds. Distil it with a lower --set width.")
    return _Network(student, tower).model()


class _Network:
    def __init__(self, student: StudentFile, tower: str) -> None:
        self.student, self.tower, self.op = student, tower, OnnxBuilder()
        self.signature, self.reads = Signature.of(student, tower), student.reads(tower)
        self.keys = {name: keys.to_pylist() for name, keys in student.keys(tower).items()}
        self.starts = dict(zip(self.keys, np.cumsum([0, *map(len, self.keys.values())]), strict=False))
        self.slots = dict(zip((id(read) for read in self.reads if read.is_bag), slots_of(self.reads), strict=True))
        blocks = [read for read in self.reads if not read.is_bag]
        widths = [student.manifest.node_counts()[read.sender] if read.relation else 1 for read in blocks]
        self.dense = dict(zip(map(id, blocks), np.split(self.weight("dense"), np.cumsum(widths)), strict=False))
        self.bias, self.unknown = self.weight("bias"), list[str]()
        self.vectors = np.vstack([self.weight("vectors"), np.zeros_like(self.bias)])
        # Where bags share a type, all tables look its keys up in one copy of the vectors.
        self.shared = self.op.constant(self.vectors) if len(self.weight("gains")) > 1 else None

    def weight(self, name: str) -> np.ndarray:
        return self.student.weight(self.tower, name)

    def model(self) -> onnx.ModelProto:
        op, signature = self.op, self.signature
        for each in signature.inputs:
            dtype, meaning = INPUTS[each.form]
            shape: list[str | int] = [each.group or "rows", *[each.width] * bool(each.width)]
            op.input(each.name, dtype, shape, meaning.format(sep=each.sep, table=each.table))
        states: str | np.ndarray = self.bias
        for group in dict.fromkeys(map(signature.group_of, self.reads)):
            columns = [each for each in signature.columns if each.group == group]
            reads = [read for read in self.reads if signature.group_of(read) == group]
            states = (self._related if group else self._own)(columns, reads, states)
        card = self.student.card
        for layer in range(count := card.settings["layers"] - 1):
            weight, bias = self.weight(f"rest.{layer}.weight").T, self.weight(f"rest.{layer}.bias")
            if card.classes and layer == count - 1:
                scale, shift = (
                    np.array(each or [0], np.float32) for each in (card.calibration.scale, card.calibration.shift)
                )
                weight, bias = weight * scale, bias * scale + shift
            states = op("Gemm", op("Relu", states), weight, bias)
        self._answer(str(states), len(bias))
        counts = op.joined(self.unknown, 0) if self.unknown else op.constant(np.zeros(0, np.float32))
        op.output("unknown", counts, np.float32, [len(signature.counted)])
        return op.finished({METADATA_KEY: signature.model_dump_json(exclude_defaults=True)})

    def _own(self, columns: list[Column], reads: list[Read], states: str | np.ndarray) -> str | np.ndarray:
        lookups = Lookups(self.op, self.student.manifest, columns, lambda column: column.name)
        if bags := [read for read in reads if read.is_bag]:
            states = self.op("Add", self._pooled(lookups, bags, None, None), states)
        for read in reads:
            if read.relation and not read.is_bag:
                states = lookups.mapped(read.relation, self.dense[id(read)], states)
        return states

    def _related(self, columns: list[Column], reads: list[Read], states: str | np.ndarray) -> str:
        op, padded = self.op, dict[str, str]()
        first = next(each for each in self.signature.columns if not each.group)
        count = op("Shape", first.name, end=1)

        def source(column: Column) -> str:
            if column.name not in padded:
                dtype = INPUTS[column.form][0]
                spare: np.ndarray = np.full([1, *[column.width] * bool(column.width)], SPARE_ROW[dtype], dtype)
                padded[column.name] = op("Concat", column.name, spare, axis=0)
            return padded[column.name]

        # The spare row belongs to a spare parent.
        parents = op("Concat", next(each.name for each in columns if each.form == "parent"), count, axis=0)
        family, lookups = _Family(op, parents, count), Lookups(op, self.student.manifest, columns, source)
        parts, weights = [], None
        if not reads[0].via and (weight := next((each for each in columns if each.form == "number"), None)):
            given = op.cast(op("Unsqueeze", source(weight), ints(1, 2)), np.float32)
            weights = op("Where", op("Less", op("Abs", given), np.float32(np.inf)), given, np.float32(1))
        if bags := [read for read in reads if read.is_bag]:
            parts.append(self._pooled(lookups, bags, family, weights))
        for read in reads:
            if not read.relation:
                sizes = family.totals(op("Expand", np.float32(1), op("Shape", family.column)), 1)
                logs = op("Log", op("Add", op("Slice", sizes, ints(0), count), np.float32(1)))
                states = op("Gemm", logs, self.dense[id(read)] / np.float32(2), states)
            elif not read.is_bag:
                mapped = lookups.mapped(read.relation, self.dense[id(read)], np.zeros_like(self.bias))
                parts.append(op("Div", mapped, op("Gather", sizes, parents)))
        if not parts:
            return str(states)
        return op("Add", op("Slice", family.totals(op("Sum", *parts), len(self.bias)), ints(0), count), states)

    def _pooled(self, lookups: Lookups, bags: list[Read], family: "_Family | None", weights: str | None) -> str:
        """Each row's sum of its keys' vectors. A pool's keys share one divisor, from their number, and one gain."""
        op, pools, sets, others = self.op, dict[tuple[int, int], float](), list[str](), list[str]()
        zeros = sum(map(len, self.keys.values()))
        # For each entry: its row of the vectors, its pool or -1, and the bag in which it is unknown or -1.
        entries = [np.array([[zeros, -1, -1]])]
        for index, read in enumerate(bags):
            assert read.relation
            keys, column = self.keys[read.sender], lookups.column_of(read.relation)
            is_lone = not family and column is not None and column.form == "key"
            pool = self.slots[id(read)], -1 if is_lone else index
            pools.setdefault(pool, 0 if is_lone else read.power)
            found = lookups.entries(read.relation, keys, unknown=sum(map(len, entries)))
            (sets if column and column.form == "items" else others).append(found)
            known = np.broadcast_arrays(np.arange(len(keys)) + self.starts[read.sender], list(pools).index(pool), -1)
            entries.append(np.vstack([[zeros, -1, index], np.column_stack(known)]))
            self.signature.counted.append(read.relation.name)
        rows, of_pool, unknown_in = np.vstack(entries).T
        of_sets = [op.joined(sets, axis=1)] if sets else []
        named = op.joined([*of_sets, *others], axis=1)
        # The spare row can name the missing value, which is no unknown key of the user's.
        given = op("Slice", named, ints(0), ints(-1)) if family else named
        self.unknown.append(op("ReduceSum", self._one_hot(unknown_in, len(bags), given), ints(0, 1), keepdims=0))
        named = op.joined([*map(self._without_repeats, of_sets), *others], axis=1) if sets else named

        members = self._one_hot(of_pool, len(pools), named)
        members = op("Mul", members, weights) if weights else members
        totals = op("ReduceL1", members, ints(1))
        if family:
            totals = op("Gather", family.totals(op("Squeeze", totals, ints(1)), len(pools)), family.column)
        powers = -np.array(list(pools.values()), np.float32)
        scales = op("Pow", op("Max", totals, np.float32(1e-30)), powers)
        gains = self.weight("gains")[[slot for slot, _ in pools], 0]
        if not self.shared:
            shares = op("MatMul", scales, op("Transpose", members, perm=[0, 2, 1]))
            return op("Squeeze", op("MatMul", shares, op("Gather", self.vectors[rows] * gains[0], named)), ints(1))
        vectors = op("Gather", self.shared, op("Gather", rows.astype(np.int32), named))
        pooled = op("MatMul", op("Transpose", op("Mul", members, scales), perm=[0, 2, 1]), vectors)
        return op("ReduceSum", op("Mul", pooled, gains), ints(1), keepdims=0)

    def _one_hot(self, places: np.ndarray, count: int, entries: str) -> str:
        table = np.eye(count + 1, count, dtype=np.float32)
        if count <= len(self.bias) // 8:
            # Small beside the vectors, and one operator fewer.
            return self.op("Gather", table[places], entries)
        return self.op("Gather", table, self.op("Gather", places.astype(np.int32), entries))

    def _without_repeats(self, entries: str) -> str:
        """In descending order an entry counts where it is above the next. The others become 0, which is no key."""
        op = self.op
        ordered = op("TopK", entries, op("Shape", entries, start=1), outputs=2)
        following = op("Slice", op("Pad", ordered, ints(0, 0, 0, 1)), ints(1), ints(2**62), ints(1))
        return op("Mul", ordered, op("Sign", op("Sub", ordered, following)))

    def _answer(self, logits: str, width: int) -> None:
        op, card = self.op, self.student.card
        scale, shift = np.array(card.calibration.scale), np.array(card.calibration.shift)
        if card.task == "link":
            op.output("embedding", logits, np.float32, ["rows", width])
        elif card.task == "regress":
            values = op("Add", op("Mul", op.cast(logits, np.float64), scale), shift)
            op.output("prediction", op("Squeeze", values, ints(1)), np.float64, ["rows"])
        else:
            classes = op.text(*card.classes)
            if card.task == "classify":
                chances = op("Softmax", logits)
                op.output(
                    "prediction", op("Gather", classes, op("ArgMax", logits, axis=1, keepdims=0)), object, ["rows"]
                )
            else:
                chances = op("Sigmoid", logits)
                is_on = op("Greater", chances, np.array(card.calibration.thresholds, np.float32))
                op.output("prediction", op("Where", is_on, classes, op.text("")), object, ["rows", width])
            op.output("probabilities", chances, np.float32, ["rows", width])


class _Family:
    """Which row of the batch each related row belongs to."""

    def __init__(self, op: OnnxBuilder, parents: str, count: str) -> None:
        self.op, self.column, self._height = op, op("Unsqueeze", parents, ints(1)), op("Add", count, np.int64(1))

    def totals(self, values: str, width: int) -> str:
        """For each parent, the sum of its rows."""
        op, zero = self.op, numpy_helper.from_array(np.zeros(1, np.float32))
        zeros = op("ConstantOfShape", op("Concat", self._height, ints(width), axis=0), value=zero)
        return op("ScatterElements", zeros, op("Expand", self.column, ints(1, width)), values, reduction="add")
