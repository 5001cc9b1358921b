"""The values of features of the past, for examples at any cut-offs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hinctl.graph.metapaths import MetaPath
from hinctl.temporal.clock import NEVER
from hinctl.temporal.features import LATEST_KEYS, PastFeature, Term, Window
from hinctl.temporal.stream import Stream
from hinctl.temporal.timeline import Timeline, latest, taken
from hinctl.temporal.visibility import split_path

# Numbers, NaN where there is none; or for `latest`, lists of keys.
Values: TypeAlias = np.ndarray | pa.Array


@dataclass(frozen=True)
class RowsAt:
    """Rows of the task's table, each at a cut-off."""

    rows: np.ndarray
    cutoffs: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> "RowsAt":
        return RowsAt(self.rows[chosen], self.cutoffs[chosen])


def compute(
    features: Sequence[PastFeature], timeline: Timeline, examples: RowsAt
) -> Iterator[tuple[PastFeature, Values]]:
    """Path by path and term by term, so that few running totals are in memory at once."""
    by_path = defaultdict[MetaPath, dict[Term, list[PastFeature]]](dict)
    for feature in features:
        by_path[feature.path].setdefault(feature.term, []).append(feature)
    for path, by_term in by_path.items():
        up, down = split_path(path)
        anchors = timeline.climbed(up, examples.rows, examples.cutoffs)
        owners, times = timeline.events(down)
        views: list[tuple[np.ndarray, _View]] = []
        for term, of_term in by_term.items():
            known = term_times(timeline, path, term, times)
            view = next((view for others, view in views if np.array_equal(others, known)), None)
            if view is None:
                view = _View(timeline, Stream(owners, known), anchors, examples.cutoffs)
                views.append((known, view))
            totals = _Totals(view, timeline, path.end, term)
            for feature in of_term:
                with np.errstate(all="ignore"):
                    yield feature, totals.of(feature)


def term_times(timeline: Timeline, path: MetaPath, term: Term, times: np.ndarray) -> np.ndarray:
    """From when each row counts. One whose cell is filled in later counts from then."""
    visibility = timeline.visibility
    is_part = visibility.is_part_of_example(path)
    if is_part:
        # These rows are seen at the example's own time, as other rows are just before it.
        times = np.where(times < NEVER, timeline.limits(times), NEVER)
    if not term.via:
        return latest(times, *(timeline.visible(path.end, column) for column in term.columns))
    parent, rows = term.via.sender, timeline.parents(term.via)
    exists = timeline.exists(parent, rows)
    return latest(
        times,
        timeline.visible(path.end, visibility.column_of(term.via)),
        timeline.limits(exists) if is_part else exists,
        *(taken(timeline.visible(parent, column), rows, NEVER) for column in term.columns),
    )


class _View:
    """Where each example's past lies in a stream."""

    def __init__(self, timeline: Timeline, stream: Stream, anchors: np.ndarray, cutoffs: np.ndarray) -> None:
        self.clock = timeline.clock
        self.stream = stream
        self.anchors = anchors
        self.cutoffs = cutoffs
        self.first = stream.first(anchors)
        self.end = stream.end(anchors, timeline.limits(cutoffs))
        self.start = cache(self._start)
        self.counts = cache(lambda half_life: stream.running(np.ones(len(stream.rows)), half_life))

    def _start(self, window: Window, spans: int = 1) -> np.ndarray:
        """As a place in running totals, where 0 stands for the start of any owner."""
        if window.kind == "span":
            return self.in_totals(
                self.stream.end(self.anchors, self.clock.span(window.size).before(self.cutoffs, spans))
            )
        return self.in_totals(self.end - int(window.size) if window.kind == "last" else self.first)

    def in_totals(self, places: np.ndarray) -> np.ndarray:
        return np.where(places > self.first, places, 0)

    def since(self, places: np.ndarray) -> np.ndarray:
        """Microseconds from these moments to the cut-off, or NaN if they are not in the example's past."""
        is_past = (places >= self.first) & (places < self.end)
        return np.where(is_past, self.cutoffs - taken(self.stream.times, np.where(is_past, places, -1), 0), np.nan)


class _Totals:
    """One term's aggregates."""

    def __init__(self, view: _View, timeline: Timeline, table: str, term: Term) -> None:
        self.view = view
        self.stream = view.stream
        self.timeline = timeline
        self.term = term
        self.table = term.via.sender if term.via else table
        self.rows = timeline.parents(term.via)[self.stream.rows] if term.via else self.stream.rows
        self.end = view.in_totals(view.end)
        self.values = self._values()
        self._running = cache(self._running_total)

    def of(self, feature: PastFeature) -> Values:
        if feature.aggregate == "latest":
            return self._latest()
        return np.where(self.view.anchors >= 0, self._aggregate(feature.aggregate, feature.window), np.nan)

    def _aggregate(self, name: str, window: Window) -> np.ndarray:
        if name in ("count", "sum"):
            return self._total(name, window)
        if name == "mean":
            return self._mean(window)
        if name == "trend" and self.term.kind == "rows":
            counts = self._running("count", None)
            recent, earlier = counts[self.view.start(window)], counts[self.view.start(window, 2)]
            return counts[self.end] - 2 * recent + earlier
        if name == "trend":
            return self._mean(window) - self._mean(Window())
        if name in ("min", "max"):
            sign = 1 if name == "max" else -1
            peaks = self.stream.running_max(sign * self.values)[self.end]
            return np.where(np.isfinite(peaks), sign * peaks, np.nan)
        if name == "distinct":
            return self.stream.running(self.stream.is_new(self.values))[self.end]
        return self._rhythm(name)

    def _rhythm(self, name: str) -> np.ndarray:
        view = self.view
        last, first = view.since(view.end - 1), view.since(view.first)
        if name == "last_gap":
            return (view.since(view.end - 2) - last) / view.clock.unit
        gap = (first - last) / np.where(view.end - view.first > 1, view.end - view.first - 1, np.nan)
        if name == "overdue":
            return last / gap
        return {"since_last": last, "since_first": first, "mean_gap": gap}[name] / view.clock.unit

    def _mean(self, window: Window) -> np.ndarray:
        # Decay since the last moment is the same in both, and would make both 0 after a long silence.
        sums, counts = (self._total(name, window, decays_on=False) for name in ("sum", "count"))
        return np.where(counts > 0, sums / counts, np.nan)

    def _total(self, name: str, window: Window, decays_on: bool = True) -> np.ndarray:
        if window.kind != "decay":
            totals = self._running(name, None)
            return totals[self.end] - totals[self.view.start(window)]
        half_life = self.view.clock.span(window.size).length
        at_last = self._running(name, half_life)[self.end]
        return (
            at_last * np.exp2(-np.nan_to_num(self.view.since(self.view.end - 1)) / half_life) if decays_on else at_last
        )

    def _running_total(self, name: str, half_life: int | None) -> np.ndarray:
        is_present = ~np.isnan(self.values)
        if name == "count" and is_present.all():
            return self.view.counts(half_life)
        return self.stream.running(is_present if name == "count" else np.where(is_present, self.values, 0), half_life)

    def _values(self) -> np.ndarray:
        timeline, term = self.timeline, self.term
        if term.kind == "rows":
            return np.ones(len(self.rows))
        if term.kind == "date":
            dates = taken(timeline.times(self.table, term.column), self.rows, NEVER)
            since = dates - taken(timeline.row_times(self.table), self.rows, NEVER)
            return np.where(dates < NEVER, since / timeline.clock.unit, np.nan)
        if term.kind in ("number", "product"):
            factors = (taken(timeline.numbers(self.table, name), self.rows, np.nan) for name in term.columns)
            return reduce(np.multiply, factors)
        codes, texts = timeline.codes(self.table, term.column)
        codes = taken(codes, self.rows, -1)
        if term.kind == "key":
            return codes
        return np.where(codes >= 0, codes == pc.index(texts, term.other).as_py(), np.nan)

    def _latest(self) -> pa.Array:
        """The keys of the last events. Those of one moment are in the order of their text."""
        stream = self.stream
        codes = self.values[np.lexsort((self.values, stream.moments))]
        starts = np.append(stream.starts, len(codes))
        ends = starts[self.view.end]
        sizes = np.minimum(ends - starts[self.view.first], LATEST_KEYS)
        offsets = np.append(0, np.cumsum(sizes))
        codes = codes[np.arange(offsets[-1]) + np.repeat(ends - offsets[1:], sizes)]
        texts = self.timeline.codes(self.table, self.term.column)[1].take(codes[codes >= 0])
        return pa.ListArray.from_arrays(np.append(0, np.cumsum(codes >= 0))[offsets].astype(np.int32), texts)
