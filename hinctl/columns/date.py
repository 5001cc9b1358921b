"""A date is a number of days, plus a node for its month, its weekday and, if it has a time, its hour."""

import re
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from hinctl.columns.base import NO_ENTRY, Atoms, Column, ColumnType
from hinctl.columns.plain import NotPlain, plain_text
from hinctl.data.cells import Cells
from hinctl.data.manifest import Encoder
from hinctl.data.spelling.dates import parse_date
from hinctl.schema.models import Reading

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder

ISO_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?)?"
# The keys of the nodes that a date names.
CALENDAR = [
    *(f"month {month:02}" for month in range(1, 13)),
    *(f"weekday {day}" for day in range(1, 8)),
    *(f"hour {hour:02}" for hour in range(24)),
]
# In a year that starts in March, so that a leap day comes last. January's is first.
DAYS_BEFORE_MONTH = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275]
DAYS_BEFORE_1970 = 719_469

_is_iso = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?").fullmatch


class Date(ColumnType):
    FORM = "date"
    MEANING = "YYYY-MM-DD, with or without a time in UTC. Empty if missing."
    IS_NUMERIC = True

    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        moment = parse_date(cells)
        hour = "CASE WHEN moment::TIME <> TIME '00:00' THEN strftime(moment, 'hour %H') END"
        calendar = f"[strftime(moment, 'month %m'), strftime(moment, 'weekday %u'), {hour}]"
        values = f"list_transform([{moment}], lambda moment: {calendar})[1]"
        return Atoms(moment, values=values, number=f"epoch({moment}) / 86400")

    def input_sql(self, atoms: Atoms, column: Column) -> str:
        return f"coalesce(strftime({atoms.parsed}, '%Y-%m-%d %H:%M:%S.%f'), '')"

    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        texts = [value.isoformat() if isinstance(value, date) else plain_text(value) for value in values]
        if not all(_is_iso(text) and np.datetime64(text) is not None for text in texts if text):
            raise NotPlain
        return np.array(texts, object)

    def onnx_entries(self, op: "OnnxBuilder", given: str, column: Column, entries: dict[str, int], unknown: int) -> str:
        return op("Gather", [*(entries.get(key, unknown) for key in CALENDAR), NO_ENTRY], op.once(_parsed, given)[1])

    def onnx_number(self, op: "OnnxBuilder", given: str) -> str:
        return op.once(_parsed, given)[0]

    def example(self, draw: np.random.Generator, column: Column, keys: list[str], encoder: Encoder | None) -> Any:
        days = draw.normal(encoder.mean[0], encoder.scale[0]) if encoder else 0
        return str(np.datetime64(int(np.clip(days, -1e5, 1e6) * 86400), "s"))[: draw.choice([10, 19])]


def _parsed(op: "OnnxBuilder", texts: str) -> tuple[str, str]:
    """Days since 1970, or NaN: [rows, 1]. And the month, weekday and hour as places in CALENDAR, or -1: [rows, 3]."""
    is_empty = op("Equal", texts, op.text(""))
    # The cast to a number then fails, which is the one way for a network to refuse its input.
    other = op("Where", is_empty, op.text("1970-01-01"), op.text("not-an-ISO date"))
    texts = op("Where", op("RegexFullMatch", texts, pattern=ISO_DATE), texts, other)
    halves = _pieces(op, op("StringConcat", texts, op.text("T0")), "T")
    more = _pieces(op, op("StringConcat", op("Gather", halves, 0, axis=1), op.text(" 0")), " ")

    def numbers(pieces: str, place: int, sep: str, padding: str) -> str:
        padded = op("StringConcat", op("Gather", pieces, place, axis=1), op.text(padding))
        return op.cast(op("Slice", _pieces(op, padded, sep), [0], [3], [1]), np.float64)

    clock = op("Add", numbers(halves, 1, ":", ":0:0"), numbers(more, 1, ":", ":0:0"))
    seconds = op("MatMul", clock, np.array([[3600.0], [60], [1]]))
    parts = numbers(more, 0, "-", "")
    year, month, day = (op("Gather", parts, [place], axis=1) for place in range(3))
    month = op("Sub", op.cast(month, np.int64), 1)
    year = op("Sub", year, op("Gather", np.array([1.0, 1] + [0] * 10), month))
    leaps = op(
        "MatMul", op("Floor", op("Div", year, np.array([1.0, 4, 100, 400]))), np.array([[365.0], [1], [-1], [1]])
    )
    days = op("Add", op("Add", leaps, day), op("Gather", np.array(DAYS_BEFORE_MONTH, float) - DAYS_BEFORE_1970, month))
    # The first day of 1970 was a Thursday.
    weekday = op("Mod", op("Add", op.cast(days, np.int64), 3), 7)
    hour = op.cast(op("Gather", clock, [0], axis=1), np.int64)
    hour = op("Where", op("Greater", seconds, 0.0), op("Add", hour, np.int64(CALENDAR.index("hour 00"))), -1)
    calendar = op.joined([month, op("Add", weekday, np.int64(CALENDAR.index("weekday 1"))), hour], axis=1)
    moment = op("Div", op("Add", op("Mul", days, 86400.0), seconds), 86400.0)
    is_empty = op("Unsqueeze", is_empty, [1])
    return op("Where", is_empty, np.nan, moment), op("Where", is_empty, -1, calendar)


def _pieces(op: "OnnxBuilder", texts: str, sep: str) -> str:
    return op("StringSplit", texts, delimiter=sep, outputs=2)
