"""Where the data ends, where validation and test begin, and a forecast's cut-offs."""

import math

import numpy as np

from hinctl.errors import InputError
from hinctl.schema.models import TaskSettings
from hinctl.temporal.clock import DAY, NEVER, Clock, Span

HELD_OUT_SHARE = 0.15
# Of the rows at either end: those that may be sentinels or plans, if a long silence sets them apart.
STRAY_SHARE = 0.02
MAX_CUTOFFS = 20_000
REMEDY = "Shorten the horizon, or set 'task.split.time: [VALIDATION, TEST]'."


def data_span(times: np.ndarray) -> tuple[int, int]:
    """The first and the last real time. There has to be some time."""
    times = times[np.abs(times) < NEVER]
    # Among distinct values a sentinel such as 9999-12-31 is one outlier, however many rows have it.
    low, high = np.quantile(np.unique(times), [0.25, 0.75], method="nearest")
    if high > low:
        times = times[(times - high <= 20 * (high - low)) & (low - times <= 20 * (high - low))]
    low, high = np.quantile(times, [STRAY_SHARE, 1 - STRAY_SHARE], method="nearest")
    distinct = np.unique(times)
    gaps = np.diff(distinct)
    inner = gaps[(distinct[:-1] >= low) & (distinct[1:] <= high)]
    breaks = np.flatnonzero(gaps > max(2 * inner.max(initial=0), (high - low) // 20)) if len(inner) else gaps[:0]
    first = max((distinct[place + 1] for place in breaks if distinct[place] < low), default=distinct[0])
    last = min((distinct[place] for place in breaks if distinct[place] >= high), default=distinct[-1])
    return int(first), int(last)


def given_starts(task: TaskSettings, clock: Clock) -> tuple[int, int] | None:
    if not task.split.time:
        return None
    valid, test = (clock.moment(text, "task.split.time") for text in task.split.time)
    if valid >= test:
        raise InputError("task.split.time: validation has to begin before test does. Give the earlier time first.")
    return valid, test


def starts_for_rows(cutoffs: np.ndarray) -> tuple[int, int]:
    """Each part has about its share of the rows, and begins at midnight where there are days enough."""
    days = cutoffs // DAY * DAY
    times = days if len(np.unique(days)) >= 20 else cutoffs
    distinct = np.unique(times)
    if len(distinct) < 3:
        raise InputError("The rows have fewer than three distinct times to be split by. Write 'time: none'.")
    valid, test = np.searchsorted(distinct, np.quantile(times, [1 - 2 * HELD_OUT_SHARE, 1 - HELD_OUT_SHARE]))
    test = max(test, 2)
    return int(distinct[np.clip(valid, 1, test - 1)]), int(distinct[test])


def usual_delay(delays: np.ndarray) -> int:
    """That which all but a few keep within."""
    return int(np.quantile(delays, 0.95)) if len(delays) else 0


def starts_for_forecast(horizon: Span, span: tuple[int, int], clock: Clock, lag: int = 0) -> tuple[int, int]:
    """`lag` is how long after its window a label is known."""
    first, last = span
    if clock.grain != "step" and horizon.length >= DAY:
        last = last // DAY * DAY
    count = max(1 + math.ceil(lag / horizon.length), round(HELD_OUT_SHARE * (last - first) / horizon.length))
    valid, test = horizon.before(np.array([last, last]), np.array([2 * count, count]))
    return int(valid), int(test)


def forecast_cutoffs(
    horizon: Span, every: Span, span: tuple[int, int], starts: tuple[int, int], clock: Clock, lag: int = 0
) -> dict[str, np.ndarray]:
    """By part. A window whose label is not known by the end of its part, or of the data, makes no cut-off."""
    first, last = span
    valid, test = starts
    count = (max(last, test) - min(first, valid)) // every.length + 2
    if count > MAX_CUTOFFS:
        raise InputError(f"Cut-offs {every} apart would be over {MAX_CUTOFFS:,}. Lengthen 'task.every'.")
    steps = np.arange(count)
    parts = {
        "train": (every.before(np.full(count, valid), steps)[::-1], valid),
        "valid": (every.after(np.full(count, valid), steps), test),
        "test": (every.after(np.full(count, test), steps), last),
    }
    cutoffs = {
        part: times[(times >= first) & (horizon.after(times) + lag <= min(end, last))]
        for part, (times, end) in parts.items()
    }
    for part, name in (("train", "before validation"), ("valid", "in validation")):
        if not len(cutoffs[part]):
            data = f"The data runs from {clock.text(first)} to {clock.text(last)}"
            split = f"validation begins at {clock.text(valid)} and test at {clock.text(test)}"
            wait = ", with the wait for the label's late cells," if lag else ""
            raise InputError(f"No whole window of {horizon}{wait} fits {name}. {data}; {split}. {REMEDY}")
    return cutoffs
