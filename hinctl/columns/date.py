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

DAY = (
    r"(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"|(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)"
)
CLOCK = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
ZONE = r"[+-](0\d|1[0-5])(:?(00|15|30|45))?"
ISO_DATE = rf"{DAY}([T ]{CLOCK}(Z| ?{ZONE})?)?"
REFUSAL = "not_an_ISO_date"
PARTS = rf"^\d+-\d\d-\d\d|{REFUSAL}|\d\d:[\d:.]+|[+-][\d:]+"
# Each offset from UTC, in minutes.
ZONES = {
    f"{sign}{hours:02}{ending}": int(f"{sign}1") * (60 * hours + minutes)
    for sign in "+-"
    for hours in range(16)
    for minutes in (0, 15, 30, 45)
    for ending in (f":{minutes:02}", f"{minutes:02}", *([] if minutes else [""]))
}
# The keys of the nodes that a date names.
CALENDAR = [
    *(f"month {month:02}" for month in range(1, 13)),
    *(f"weekday {day}" for day in range(1, 8)),
    *(f"hour {hour:02}" for hour in range(24)),
]
# In a year that starts in March, so that a leap day comes last. January's is first.
DAYS_BEFORE_MONTH = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275]
DAYS_BEFORE_1970 = 719_469
DAYS_IN_400_YEARS = 146_097
SECONDS_IN_A_DAY = 86_400.0

_is_iso = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?").fullmatch


class Date(ColumnType):
    FORM = "date"
    MEANING = "YYYY-MM-DD, with or without a time, which is in UTC unless it has an offset. Empty if missing."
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
    other = op("Where", is_empty, op.text("1970-01-01"), op.text(REFUSAL))
    texts = op("Where", op("RegexFullMatch", texts, pattern=ISO_DATE), texts, other)
    # What is added stands in for a time or an offset that is left out.
    parts = op.tokens(op("StringConcat", texts, op.text(" 00:00 +00")), PARTS)
    day, clock, zone = (op("Gather", parts, place, axis=1) for place in range(3))
    clock = op("Slice", _pieces(op, op("StringConcat", clock, op.text(":0")), ":"), [0], [3], [1])
    offsets = op.cast(op("Unsqueeze", op.look_up(zone, ZONES, 0), [1]), np.float64)
    seconds = op("MatMul", op.joined([op.cast(clock, np.float64), offsets], 1), np.array([[3600.0], [60], [1], [-60]]))
    seconds = op("Add", op("Mul", _days(op, op.cast(_pieces(op, day, "-"), np.float64)), SECONDS_IN_A_DAY), seconds)
    moment = op("Div", seconds, SECONDS_IN_A_DAY)
    is_empty = op("Unsqueeze", is_empty, [1])
    return op("Where", is_empty, np.nan, moment), op("Where", is_empty, -1, _calendar(op, seconds, op("Floor", moment)))


def _days(op: "OnnxBuilder", dates: str) -> str:
    """Since 1970, from a year, a month and a day: [rows, 1]."""
    year, month, day = (op("Gather", dates, [place], axis=1) for place in range(3))
    month = op("Sub", op.cast(month, np.int64), 1)
    year = op("Sub", year, op("Gather", np.array([1.0, 1] + [0] * 10), month))
    days = op("Add", _floored(op, year, {1: 365, 4: 1, 100: -1, 400: 1}), day)
    return op("Add", days, op("Gather", np.array(DAYS_BEFORE_MONTH, float) - DAYS_BEFORE_1970, month))


def _calendar(op: "OnnxBuilder", seconds: str, days: str) -> str:
    """In UTC, where an offset may have moved the day."""
    of_era = op("Mod", op("Add", days, DAYS_BEFORE_1970 - 1.0 + DAYS_IN_400_YEARS), float(DAYS_IN_400_YEARS), fmod=1)
    year = op("Floor", op("Div", _floored(op, of_era, {1: 1, 1460: -1, 36_524: 1, 146_096: -1}), 365.0))
    of_year = op.cast(op("Sub", of_era, _floored(op, year, {1: 365, 4: 1, 100: -1})), np.int64)
    month = op("Gather", (np.searchsorted(sorted(DAYS_BEFORE_MONTH), np.arange(366), "right") + 1) % 12, of_year)
    # The first day of 1970 was a Thursday.
    weekday = op("Add", op("Mod", op("Add", op.cast(days, np.int64), 3), 7), CALENDAR.index("weekday 1"))
    of_day = op("Sub", seconds, op("Mul", days, SECONDS_IN_A_DAY))
    hour = op("Add", op.cast(op("Div", of_day, 3600.0), np.int64), CALENDAR.index("hour 00"))
    return op.joined([month, weekday, op("Where", op("Greater", of_day, 0.0), hour, -1)], axis=1)


def _floored(op: "OnnxBuilder", numbers: str, factors: dict[int, int]) -> str:
    """The sum, over each divisor, of its factor times the whole quotient."""
    quotients = op("Floor", op("Div", numbers, np.array(list(factors), float)))
    return op("MatMul", quotients, np.array(list(factors.values()), float)[:, None])


def _pieces(op: "OnnxBuilder", texts: str, sep: str) -> str:
    return op("StringSplit", texts, delimiter=sep, outputs=2)
