"""Rows made from a student's own keys and scales, to check and to time its network with."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hinctl.artifacts.student_file import StudentFile, TowerInputs
from hinctl.columns import type_of
from hinctl.columns.base import Column
from hinctl.columns.plain import NotPlain, plain_key
from hinctl.runtime.plain import Feed, PlainFeeder, no_rows
from hinctl.runtime.signature import Signature
from hinctl.runtime.student import StudentPredictor, serialised
from hinctl.schema.models import Reading, Table
from hinctl.timing import TIMED_ROWS, median_seconds

KEY = "#key"
RELATED_ROWS = 3
KEYS_TO_DRAW_FROM = 256
# Of a column that is read in several ways, the first of these decides what it holds.
STRICTEST_FIRST = ("date", "number", "parent", "items", "key")


class Probes:
    """Some values are missing, some keys unknown and some items repeated."""

    def __init__(self, student: StudentFile, signature: Signature, count: int) -> None:
        self.signature = signature
        self.own_keys = [f"probe {row}" for row in range(count)]
        self.columns = [_renamed(column) for column in signature.columns if not column.root]
        self.described = _as_given(signature, self.columns)
        self._draw = np.random.default_rng(0)
        self._known = self._known_keys(student.towers[signature.tower])
        self.tables: dict[str, dict[str, list[Any]]] = {}
        for column in sorted(self.columns, key=lambda column: [column.form != form for form in STRICTEST_FIRST]):
            rows = count * (RELATED_ROWS if column.table != signature.tower else 1)
            table = self.tables.setdefault(column.table, {KEY: [f"probe {row}" for row in range(rows)]})
            if column.column not in table:
                table[column.column] = [self._value(column) for _ in range(rows)]

    def feed(self) -> Feed:
        """No parents are given."""
        inputs = [_renamed(column) for column in self.signature.inputs if not column.root]
        not_given = {column.name: no_rows(column) for column in self.signature.inputs if column.root}
        return not_given | PlainFeeder(self.signature.tower, self.described, inputs).feed(self.tables)

    def _known_keys(self, reads: TowerInputs) -> dict[str, list[str]]:
        """Some of those that the student knows, by relation."""

        def drawn(keys: pa.Array) -> list[str]:
            return keys.take(self._draw.permutation(len(keys))[:KEYS_TO_DRAW_FROM]).to_pylist()

        known = defaultdict[str, list[str]](list)
        for path in (path for path in reads.inputs if path.is_bag):
            known[path.relation.name] += drawn(reads.keys[path.end])
        for cell in (cell for feature in reads.encoded.features for cell in feature.cells if not cell.step.is_dense):
            known[cell.step.name] += drawn(reads.encoded.parent_keys[cell.step.sender]) if cell.inner else [cell.key]
        return {name: [*filter(_is_clean, dict.fromkeys(keys)), "never seen"] for name, keys in known.items()}

    def _value(self, column: Column) -> Any:
        draw = self._draw
        sharers = [other for other in self.columns if (other.table, other.column) == (column.table, column.column)]
        forms = {other.form for other in sharers}
        known = [key for other in sharers if other.form != "parent" for key in self._known.get(other.relation, [])]
        if column.form == "parent":
            return str(draw.choice(known if known and draw.random() < 0.5 else self.own_keys))
        # No value is both a date and a number.
        if draw.random() < 0.1 or {"date", "number"} <= forms:
            return None
        reading = column.table, column.column.removeprefix(" " if column.width else ""), column.reading.type
        encoders = self.signature.manifest.encoders
        encoder = next((one for one in encoders if one.mean and (one.table, one.column, one.type) == reading), None)
        value = type_of(column.reading).example(draw, column, known, encoder)
        # A number that is also a key has to be a whole one.
        return int(min(abs(value), 1e15)) if column.form == "number" and len(forms) > 1 else value


def _is_clean(text: str) -> bool:
    """Whether staging leaves it as it is, and a reference reads it as it is."""
    with suppress(NotPlain):
        return plain_key(text) == text
    return False


def _renamed(column: Column) -> Column:
    """A vector may stand for a text that is also read as words, so it gets a column of its own."""
    name = KEY if not column.relation else f" {column.column}" if column.form == "vector" else column.column
    return column.model_copy(
        update={"column": name, "limit": None, "reading": column.reading.model_copy(update={"sep": column.sep or None})}
    )


def _as_given(signature: Signature, columns: list[Column]) -> dict[str, Table]:
    """Tables that hold the inputs as they are: one key column, no filter, and no vectors, which need no reading."""

    def simplified(table: str, name: str, reading: Reading) -> Reading:
        if reading.encoder:
            # Under this name the column's other readings keep theirs.
            return Reading.model_validate({"type": "category", "as": "text"})
        seps = (
            column.sep
            for column in columns
            if (column.table, column.column, column.reading.node_type) == (table, name, reading.node_type)
        )
        return reading.model_copy(update={"further": [], "sep": next(filter(None, seps), None)})

    used = {(column.table, column.column) for column in columns}
    return {
        name: Table.model_construct(
            key=[KEY],
            edge=table.edge,
            weight=table.weight,
            columns={
                column: [simplified(name, column, reading) for reading in readings]
                for column, readings in (table.columns or {}).items()
                if (name, column) in used
            },
        )
        for name, table in signature.tables.items()
    }


def costs(student: StudentFile, network: bytes | None = None) -> dict[str, float]:
    """The median time of a call on a few raw rows, and the size, of the student as ONNX."""
    predictor = StudentPredictor(network or serialised(student, None), Path("student"))
    feed = Probes(student, predictor.signature, TIMED_ROWS).feed()
    return {"latency_us": 1e6 * median_seconds(lambda: predictor.session.run(None, feed)), "bytes": predictor.size}
