"""Times as microseconds since 1970. A year or a month is its first day; any other whole number is so many seconds."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np
import pyarrow as pa

from hinctl.data.cells import Cells
from hinctl.data.spelling.dates import date_readings, parse_date
from hinctl.data.spelling.missing import is_present
from hinctl.data.timing import Grain
from hinctl.errors import InputError, quoted
from hinctl.schema.spans import SPELLING, parse_span

SECOND = 1_000_000
DAY = 86_400 * SECOND
MICROSECONDS = {"": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": DAY, "w": 7 * DAY}
MONTHS = {"mo": 1, "y": 12}
# Before and after every real time, with room to add a span.
ALWAYS, NEVER = -(2**62), 2**62
MAX_STEP = 10**11
MAX_SPAN = 365_000 * DAY
# The kinds of whole number, each with SQL for whether a number is one, and for its microseconds.
WHOLE: dict[Grain, tuple[str, str]] = {
    "year": ("{0} BETWEEN 1000 AND 2999", "epoch_us(make_date({0}, 1, 1))"),
    "month": (
        "{0} BETWEEN 190001 AND 219912 AND {0} % 100 BETWEEN 1 AND 12",
        "epoch_us(make_date({0} // 100, {0} % 100, 1))",
    ),
    "step": (f"abs({{0}}) <= {MAX_STEP}", f"{{0}} * {SECOND}"),
}
# From the coarsest, with the span that one of their values covers.
COVERS = {"year": "1y", "month": "1mo", "day": "1d", "instant": None}


@dataclass(frozen=True)
class Span:
    count: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"

    def times(self, factor: int) -> Self:
        return type(self)(self.count * factor, self.unit)

    @property
    def length(self) -> int:
        """For months, their mean."""
        return self.count * (MICROSECONDS.get(self.unit) or round(MONTHS[self.unit] * 30.436875 * DAY))

    def after(self, times: np.ndarray, factor: int | np.ndarray = 1) -> np.ndarray:
        """A month after a month's last day is the next one's last, so that such windows leave no day between them."""
        is_real = np.abs(times) < NEVER
        if self.unit in MICROSECONDS:
            return np.where(is_real, times + factor * self.length, times)
        real = np.where(is_real, times, 0)
        months = real.astype("M8[us]").astype("M8[M]")
        days, of_day = np.divmod(real - _start_of(months), DAY)
        later = months + factor * self.count * MONTHS[self.unit]
        last_day = _start_of(later + 1) - DAY
        days = np.where(_start_of(months) + (days + 1) * DAY == _start_of(months + 1), 31, days)
        return np.where(is_real, np.minimum(_start_of(later) + days * DAY, last_day) + of_day, times)

    def before(self, times: np.ndarray, factor: int | np.ndarray = 1) -> np.ndarray:
        return self.after(times, -factor)


@dataclass(frozen=True)
class Clock:
    """Reads and writes times in the way that a task's cut-offs are told."""

    grain: Grain

    @property
    def unit(self) -> int:
        """What ages and gaps are measured in."""
        return SECOND if self.grain == "step" else DAY

    def span(self, text: str) -> Span:
        count, unit = parse_span(text) or (0, "")
        if not unit and self.grain in ("day", "instant"):
            raise InputError(f"The span {quoted(text)} has no unit. {SPELLING}")
        span = Span(count, unit or {"year": "y", "month": "mo"}.get(self.grain, ""))
        if span.length > MAX_SPAN:
            raise InputError(f"The span {quoted(text)} is over a thousand years. Shorten it.")
        return span

    def moment(self, text: str, place: str) -> int:
        """A time that the user typed at `place`."""
        try:
            if self.grain == "step":
                return int(np.clip(int(text), -MAX_STEP, MAX_STEP)) * SECOND
            is_period = text.isdecimal() and len(text) in (4, 6)
            moment = datetime(int(text[:4]), int(text[4:] or 1), 1) if is_period else datetime.fromisoformat(text)
            in_utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        except (ValueError, OverflowError) as error:
            form = "a whole number" if self.grain == "step" else "2024-01-31 or 2024-01-31T14:00"
            raise InputError(f"{place}: {quoted(text)} is not a time. Write it as {form}.") from error
        return int(np.datetime64(in_utc, "us").astype(np.int64))

    def column(self, times: np.ndarray) -> pa.Array:
        if self.grain == "step":
            return pa.array(times // SECOND)
        moments = times.astype("M8[us]")
        if (times % DAY).any():
            return pa.array(moments if (times % SECOND).any() else moments.astype("M8[s]"))
        months = moments.astype("M8[M]")
        if self.grain == "month" and (months == moments).all():
            year, month = np.divmod(months.astype(np.int64), 12)
            return pa.array(100 * (year + 1970) + month + 1)
        years = moments.astype("M8[Y]")
        is_year = self.grain == "year" and (years == moments).all()
        return pa.array(years.astype(np.int64) + 1970 if is_year else moments.astype("M8[D]"))

    def text(self, time: int) -> str:
        return str(self.column(np.array([time]))[0].as_py())


def grain_of(cells: Cells) -> Grain:
    if not date_readings(cells) and not cells.any(f"{_whole(cells)} IS NULL AND {is_present(cells)}"):
        return next(grain for grain in WHOLE if grain == "step" or not cells.any(f"NOT {_fits(cells, grain)}"))
    return "instant" if cells.any(f"{parse_date(cells)}::TIME <> TIME '00:00'") else "day"


def time_sql(cells: Cells, grain: Grain) -> str:
    """Microseconds, or NULL."""
    if grain not in WHOLE:
        return f"epoch_us({parse_date(cells)})"
    is_odd = f"NOT coalesce({_fits(cells, grain)}, false) AND {is_present(cells)}"
    cells.refuse(is_odd, f"is not a {grain} as the other rows have them. Mend it, or convert the column in 'sql'.")
    return WHOLE[grain][1].format(_whole(cells))


def covered_span(grain: Grain, of_cutoffs: Grain) -> str | None:
    """How long a time that is coarser than the cut-offs is held back: a row of that day may be from its last minute."""
    order = list(COVERS)
    return COVERS[grain] if grain in order and order.index(grain) < order.index(of_cutoffs) else None


def _fits(cells: Cells, grain: Grain) -> str:
    return f"({WHOLE[grain][0].format(_whole(cells))})"


def _whole(cells: Cells) -> str:
    return rf"try_cast(regexp_extract({cells.text}, '^(-?\d+)(\.0+)?$', 1) AS BIGINT)"


def _start_of(months: np.ndarray) -> np.ndarray:
    return months.astype("M8[us]").astype(np.int64)
