"""ISO dates in ONNX, with the meaning that compiler/columns/date.py gives them."""

from dataclasses import dataclass

import numpy as np

from hinctl.onnx_builder import OnnxBuilder, ints

ISO_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?)?"
# The keys that `Dates.calendar` counts through.
CALENDAR = [
    *(f"month {month:02}" for month in range(1, 13)),
    *(f"weekday {day}" for day in range(1, 8)),
    *(f"hour {hour:02}" for hour in range(24)),
]
# In a year that starts in March, so that a leap day comes last. January's is first.
DAYS_BEFORE_MONTH = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275]
DAYS_BEFORE_1970 = 719_469


@dataclass(frozen=True)
class Dates:
    # A column of days since 1970, NaN where the date is missing.
    days: str
    # Each row's month, weekday and hour as places in CALENDAR, or -1.
    calendar: str


def dates_in(op: OnnxBuilder, texts: str) -> Dates:
    is_missing = op("Equal", texts, op.text(""))
    # The cast to a number then fails, which is the one way for a network to refuse its input.
    other = op("Where", is_missing, op.text("1970-01-01"), op.text("not-an-ISO date"))
    texts = op("Where", op("RegexFullMatch", texts, pattern=ISO_DATE), texts, other)
    halves = _pieces(op, op("StringConcat", texts, op.text("T0")), "T")
    more = _pieces(op, op("StringConcat", op("Gather", halves, np.int64(0), axis=1), op.text(" 0")), " ")

    def numbers(pieces: str, place: int, sep: str, padding: str) -> str:
        padded = op("StringConcat", op("Gather", pieces, np.int64(place), axis=1), op.text(padding))
        return op.cast(op("Slice", _pieces(op, padded, sep), ints(0), ints(3), ints(1)), np.float64)

    clock = op("Add", numbers(halves, 1, ":", ":0:0"), numbers(more, 1, ":", ":0:0"))
    seconds, parts = op("MatMul", clock, np.array([[3600.0], [60], [1]])), numbers(more, 0, "-", "")
    year, month, day = (op("Gather", parts, ints(place), axis=1) for place in range(3))
    month = op("Sub", op.cast(month, np.int64), np.int64(1))
    year = op("Sub", year, op("Gather", np.array([1.0, 1] + [0] * 10), month))
    leaps = op(
        "MatMul", op("Floor", op("Div", year, np.array([1.0, 4, 100, 400]))), np.array([[365.0], [1], [-1], [1]])
    )
    days = op("Add", op("Add", leaps, day), op("Gather", np.array(DAYS_BEFORE_MONTH, float) - DAYS_BEFORE_1970, month))
    # The first day of 1970 was a Thursday.
    weekday = op("Mod", op("Add", op.cast(days, np.int64), np.int64(3)), np.int64(7))
    hour = op.cast(op("Gather", clock, ints(0), axis=1), np.int64)
    hour = op("Where", op("Greater", seconds, 0.0), op("Add", hour, np.int64(CALENDAR.index("hour 00"))), np.int64(-1))
    calendar = op.joined([month, op("Add", weekday, np.int64(CALENDAR.index("weekday 1"))), hour], axis=1)
    moment = op("Div", op("Add", op("Mul", days, 86400.0), seconds), 86400.0)
    is_missing = op("Unsqueeze", is_missing, ints(1))
    return Dates(op("Where", is_missing, np.nan, moment), op("Where", is_missing, np.int64(-1), calendar))


def _pieces(op: OnnxBuilder, texts: str, sep: str) -> str:
    return op("StringSplit", texts, delimiter=sep, outputs=2)
