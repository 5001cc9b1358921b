"""A student as one ONNX graph, from raw columns to its answer. distillation/inputs.py defines what it computes.

Small batches pay for each operator and not for its work, so all of a table's bags go through the same few.
"""

import numpy as np
import onnx

from hinctl.artifacts.card import METADATA_KEY
from hinctl.artifacts.student_file import StudentFile
from hinctl.columns import type_of
from hinctl.errors import InputError
from hinctl.features.inputs import Input, slots_of
from hinctl.onnx_builder import OnnxBuilder
from hinctl.runtime.aggregates import Aggregates
from hinctl.runtime.lookups import RowGroup, RowGroups, without_repeats
from hinctl.runtime.signature import Signature
from hinctl.tasks import TASKS

MAX_FILE_BYTES = 2**31 - 1
PARENT = "For each row of {table}: the place in this batch, from 0, of the row that it refers to."
OPTIONAL = " May have no rows: a parent that is not given is taken as training knew it."


def network_of(student: StudentFile, tower: str) -> onnx.ModelProto:
    held = ("nets", "keys", "parent")
    if sum(array.nbytes for name, array in student.arrays.items() if name.startswith(held)) > MAX_FILE_BYTES:
        raise InputError("The student is over the 2 GB that an ONNX file holds. Distil it with a lower --set width.")
    return _Network(student, tower).model()


class _Network:
    def __init__(self, student: StudentFile, tower: str) -> None:
        self.op = OnnxBuilder()
        self.card = student.card
        self.signature = Signature.of(student, tower)
        self.reads = student.towers[tower]
        self.weights = student.weights(tower)
        self.keys = {name: keys.to_pylist() for name, keys in self.reads.keys.items()}
        self.starts = dict(zip(self.keys, np.cumsum([0, *map(len, self.keys.values())]), strict=False))
        self.slots = slots_of(self.reads.inputs)
        blocks = [path for path in self.reads.inputs if not path.is_bag]
        ends = np.cumsum([path.width(student.manifest) for path in blocks], dtype=int)
        *of_blocks, self.of_features = np.split(self.weights["dense"], ends)
        self.dense = dict(zip(blocks, of_blocks, strict=True))
        self.bias = self.weights["bias"]
        self.vectors = np.vstack([self.weights["vectors"], np.zeros_like(self.bias)])
        # Where bags share a type, all tables look its keys up in one copy of the vectors.
        self.shared = self.op.constant(self.vectors) if len(self.weights["gains"]) > 1 else None
        self.unknown: list[str] = []
        self.groups = RowGroups(self.op, self.signature)
        self.aggregates = Aggregates(self.op, self.reads.encoded, self.groups)

    def model(self) -> onnx.ModelProto:
        op = self.op
        for column in self.signature.inputs:
            kind = type_of(column.reading)
            dtype, meaning = (np.int64, PARENT) if column.form == "parent" else (kind.DTYPE, kind.MEANING)
            shape: list[str | int] = [column.group or "rows"]
            if column.width:
                shape.append(column.width)
            op.input(
                column.name,
                dtype,
                shape,
                meaning.format(sep=column.sep, table=column.table) + (OPTIONAL if column.root else ""),
            )
        states: str | np.ndarray = self.bias
        if self.reads.encoded.features:
            states = self.aggregates.add_linear(self.of_features, states)
            self.unknown += self.aggregates.unknown.values()
            self.signature.counted += [relation for _, relation in self.aggregates.unknown]
        for rows in dict.fromkeys(path.rows for path in self.reads.inputs):
            inputs = [path for path in self.reads.inputs if path.rows == rows]
            add = self._related if rows.steps else self._own
            states = add(self.groups.at(rows), inputs, states)
        layers = [
            [self.weights[f"rest.{layer}.weight"].T, self.weights[f"rest.{layer}.bias"]]
            for layer in range(self.card.settings["layers"] - 1)
        ]
        for layer in layers[:-1]:
            states = op("Gemm", op("Relu", states), *layer)
        TASKS[self.card.task].onnx_answers(op, op("Relu", states), layers[-1], self.card.calibration, self.card.classes)
        counts = op.joined(self.unknown, 0) if self.unknown else op.constant(np.zeros(0, np.float32))
        op.output("unknown", counts, np.float32, [len(self.signature.counted)])
        return op.finished({METADATA_KEY: self.signature.model_dump_json(exclude_defaults=True)})

    def _own(self, group: RowGroup, inputs: list[Input], states: str | np.ndarray) -> str | np.ndarray:
        if bags := [path for path in inputs if path.is_bag]:
            states = self.op("Add", self._pooled(group, bags, None), states)
        for path in inputs:
            if not path.is_bag:
                states = group.add_linear(path.relation, self.dense[path], states)
        return states

    def _related(self, group: RowGroup, inputs: list[Input], states: str | np.ndarray) -> str:
        op = self.op
        family = group.family
        parts = []
        weights = group.weights() if inputs[0].relation.is_edge_table else None
        if bags := [path for path in inputs if path.is_bag]:
            parts.append(self._pooled(group, bags, weights and op.cast(op("Unsqueeze", weights, [1, 2]), np.float32)))
        for path in inputs:
            if path.is_count:
                sizes = family.reduced(op.filled(op("Shape", family.column), np.float32(1)), 1)
                logs = op("Log", op("Add", family.without_spare(sizes), np.float32(1)))
                states = op("Gemm", logs, self.dense[path] / np.float32(2), states)
            elif not path.is_bag:
                projected = group.add_linear(path.relation, self.dense[path], np.zeros_like(self.bias))
                parts.append(op("Div", projected, op("Gather", sizes, family.owners)))
        if not parts:
            return str(states)
        return op("Add", family.without_spare(family.reduced(op("Sum", *parts), len(self.bias))), states)

    def _pooled(self, group: RowGroup, bags: list[Input], weights: str | None) -> str:
        """Each row's sum of its keys' vectors. A pool's keys share one divisor, from their number, and one gain."""
        op = self.op
        family = group.family if group.parent else None
        pools: dict[tuple[int, int], float] = {}
        sets: list[str] = []
        others: list[str] = []
        zeros = sum(map(len, self.keys.values()))
        # For each entry: its row of the vectors, its pool or -1, and the bag in which it is unknown or -1.
        entries = [np.array([[zeros, -1, -1]])]
        for index, bag in enumerate(bags):
            keys = self.keys[bag.end]
            column = group.column_of(bag.relation)
            is_lone = not family and column is not None and type_of(column.reading).IS_SINGLE
            pool = self.slots[bag], -1 if is_lone else index
            pools.setdefault(pool, 0 if is_lone else bag.power)
            found = group.entries(bag.relation, keys, unknown=sum(map(len, entries)))
            (sets if column and column.form == "items" else others).append(found)
            known = np.broadcast_arrays(np.arange(len(keys)) + self.starts[bag.end], list(pools).index(pool), -1)
            # A parent whose columns are read is unknown only if it is neither stored nor given.
            is_counted = (self.signature.group_of(bag.rows), bag.relation.name) not in self.aggregates.unknown
            entries.append(np.vstack([[zeros, -1, index if is_counted else -1], np.column_stack(known)]))
            self.signature.counted.append(bag.relation.name)
        rows, of_pool, unknown_in = np.vstack(entries).T
        of_sets = [op.joined(sets, axis=1)] if sets else []
        named = op.joined([*of_sets, *others], axis=1)
        # The spare row can name the missing value, which is no unknown key of the user's.
        given = op("Slice", named, [0], [-1]) if family else named
        self.unknown.append(op("ReduceSum", self._one_hot(unknown_in, len(bags), given), [0, 1], keepdims=0))
        named = op.joined([*(without_repeats(op, entries) for entries in of_sets), *others], axis=1) if sets else named

        members = self._one_hot(of_pool, len(pools), named)
        members = op("Mul", members, weights) if weights else members
        totals = op("ReduceL1", members, [1])
        if family:
            totals = op("Gather", family.reduced(op("Squeeze", totals, [1]), len(pools)), family.column)
        powers = -np.array(list(pools.values()), np.float32)
        scales = op("Pow", op("Max", totals, np.float32(1e-30)), powers)
        gains = self.weights["gains"][[slot for slot, _ in pools], 0]
        if not self.shared:
            shares = op("MatMul", scales, op("Transpose", members, perm=[0, 2, 1]))
            return op("Squeeze", op("MatMul", shares, op("Gather", self.vectors[rows] * gains[0], named)), [1])
        vectors = op("Gather", self.shared, op("Gather", rows.astype(np.int32), named))
        pooled = op("MatMul", op("Transpose", op("Mul", members, scales), perm=[0, 2, 1]), vectors)
        return op("ReduceSum", op("Mul", pooled, gains), [1], keepdims=0)

    def _one_hot(self, places: np.ndarray, count: int, entries: str) -> str:
        table = np.eye(count + 1, count, dtype=np.float32)
        if count <= len(self.bias) // 8:
            # Small beside the vectors, and one operator fewer.
            return self.op("Gather", table[places], entries)
        return self.op("Gather", table, self.op("Gather", places.astype(np.int32), entries))
