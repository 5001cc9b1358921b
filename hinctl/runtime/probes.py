"""Rows made from a student's own keys and scales, to check and to time its network with."""

from pathlib import Path
from typing import Any

import numpy as np

from hinctl.artifacts.student_file import StudentFile
from hinctl.runtime.plain import Feed, PlainFeeder, is_clean
from hinctl.runtime.predictor import Predictor, serialised
from hinctl.runtime.signature import Column, Signature
from hinctl.schema.models import Reading, Table
from hinctl.timing import TIMED_ROWS, median_seconds

KEY = "#key"
MAX_ITEMS, RELATED_ROWS, KEYS_TO_DRAW_FROM = 8, 3, 256
# Of a column that is read in several ways, the first of these decides what it holds.
STRICTEST_FIRST = ("date", "number", "parent", "items", "key", "words", "vector")


class Probes:
    """Some values are missing, some keys unknown and some items repeated."""

    def __init__(self, student: StudentFile, signature: Signature, count: int) -> None:
        self.signature, self._draw, keys = signature, np.random.default_rng(0), student.keys(signature.tower)
        self.own_keys, self.columns = [f"probe {row}" for row in range(count)], list(map(_renamed, signature.columns))
        self.described = _as_given(signature, self.columns)
        self._known = {
            (signature.group_of(read), read.relation.name): [
                *filter(is_clean, each.take(self._draw.permutation(len(each))[:KEYS_TO_DRAW_FROM]).to_pylist()),
                "never seen",
            ]
            for read in student.reads(signature.tower)
            if read.relation and read.is_bag
            for each in [keys[read.sender]]
        }
        self.tables: dict[str, dict[str, list[Any]]] = {}
        for column in sorted(self.columns, key=lambda each: STRICTEST_FIRST.index(each.form)):
            rows = count * (RELATED_ROWS if column.group else 1)
            table = self.tables.setdefault(column.table, {KEY: [f"probe {row}" for row in range(rows)]})
            if column.column not in table:
                table[column.column] = [self._value(column) for _ in range(rows)]

    def feed(self) -> Feed:
        inputs = list(map(_renamed, self.signature.inputs))
        return PlainFeeder(self.signature.tower, self.described, inputs).feed(self.tables)

    def _value(self, column: Column) -> Any:
        draw = self._draw
        sharers = [each for each in self.columns if (each.table, each.column) == (column.table, column.column)]
        known = [key for each in sharers for key in self._known.get((each.group, each.relation), [])]
        if column.form == "parent":
            return str(draw.choice(known if known and draw.random() < 0.5 else self.own_keys))
        # No value is both a date and a number.
        if draw.random() < 0.1 or {"date", "number"} <= {each.form for each in sharers}:
            return None
        if column.form == "key":
            return str(draw.choice(known or [""]))
        if column.form in ("items", "words"):
            items = draw.choice(known, draw.integers(1, MAX_ITEMS)).tolist()
            return (column.sep or " ").join([*items, items[0]])
        relations = column.relation, f"{column.table}/numbers"
        encoders = (each for each in self.signature.manifest.encoders if each.relation in relations and each.mean)
        scales = next(
            (
                each
                for each in encoders
                if (column.form == "vector" and each.relation == column.relation) or each.column == column.column
            ),
            None,
        )
        values = draw.normal(scales.mean, scales.scale) if scales else draw.uniform(1, 3, 1)
        if column.form == "vector":
            return values.astype(np.float32)
        if column.form == "date":
            moment = np.datetime64(int(np.clip(values[0], -1e5, 1e6) * 86400), "s")
            return str(moment)[: draw.choice([10, 19])]
        is_whole = len({each.form for each in sharers}) > 1 or column.reading.type == "duration"
        return int(min(abs(values[0]), 1e15)) if is_whole else float(values[0])


def _renamed(column: Column) -> Column:
    """A vector may stand for a text that is also read as words, so it gets a column of its own."""
    name = KEY if not column.relation else f" {column.column}" if column.form == "vector" else column.column
    return column.model_copy(
        update={"column": name, "reading": column.reading.model_copy(update={"sep": column.sep or None})}
    )


def _as_given(signature: Signature, columns: list[Column]) -> dict[str, Table]:
    """Tables that hold the inputs as they are: one key column, no filter, and no vectors, which need no reading."""

    def simplified(table: str, name: str, reading: Reading) -> Reading:
        if reading.encoder:
            # Under this name the column's other readings keep theirs.
            return Reading.model_validate({"type": "category", "as": "text"})
        seps = (
            each.sep
            for each in columns
            if (each.table, each.column, each.reading.node_type) == (table, name, reading.node_type)
        )
        return reading.model_copy(update={"further": [], "sep": next(filter(None, seps), None)})

    used = {(each.table, each.column) for each in columns}
    return {
        name: Table.model_construct(
            key=[KEY],
            edge=table.edge,
            weight=table.weight,
            columns={
                column: [simplified(name, column, each) for each in readings]
                for column, readings in (table.columns or {}).items()
                if (name, column) in used
            },
        )
        for name, table in signature.tables.items()
    }


def costs(student: StudentFile, network: bytes | None = None) -> dict[str, float]:
    """The median time of a call on a few raw rows, and the size, of the student as ONNX."""
    predictor = Predictor(network or serialised(student, None), Path("student"))
    feed = Probes(student, predictor.signature, TIMED_ROWS).feed()
    return {"latency_us": 1e6 * median_seconds(lambda: predictor.session.run(None, feed)), "bytes": predictor.size}
