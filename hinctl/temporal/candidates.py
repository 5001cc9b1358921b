"""The features of the past that are worth a try. They follow from the schema and from the training period's rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice, zip_longest

import numpy as np

from hinctl.graph.metapaths import MetaPath, Step, metapaths
from hinctl.temporal.clock import ALWAYS, NEVER, Span
from hinctl.temporal.compute import RowsAt, term_times
from hinctl.temporal.features import Aggregate, PastFeature, Term, Window
from hinctl.temporal.stream import Stream
from hinctl.temporal.timeline import Timeline, taken
from hinctl.temporal.visibility import LONGEST_PATH, Visibility, is_date, is_number, split_path

MAX_PATHS = 24
MAX_FEATURES = 3000
# Of a row's own category or foreign key, and of its parent's: the commonest values get a term each.
OWN_VALUES, PARENT_VALUES = 8, 3
MIN_SHARE = 0.01
MIN_EVENTS = 3
# Numbers are multiplied in pairs in a table with no more than this many.
MAX_PAIRED = 4
HORIZONS = (1, 3, 6, 12)
# With no horizon, the shortest of these that hold an event or so.
DATED_SPANS = ("1h", "3h", "12h", "1d", "7d", "30d", "90d", "1y", "3y", "10y")
MAX_SPANS = 5
LAST = tuple(Window("last", str(count)) for count in (1, 3, 10))
# A past is busy if it usually has more moments than this, or is one of so few. Its totals only tell the time.
BUSY, FEW_OWNERS = 200, 20
# The latest keys of so many columns are read, each with at least so many values.
MAX_LATEST, MIN_KEYS = 3, 20
RHYTHM: tuple[Aggregate, ...] = ("since_last", "last_gap", "mean_gap", "overdue")


def paths_of(visibility: Visibility) -> list[MetaPath]:
    """Up to a parent or a shared value, or not at all, and then down to rows that say when they came to be."""
    schema = visibility.schema

    def allows(path: MetaPath, step: Step) -> bool:
        if step in path.steps or visibility.is_outcome(step.receiver, visibility.column_of(step)):
            return False
        if not step.relation.is_foreign_key:
            return not schema.task.forecast and path.length == (0 if step.to_source else 1)
        return not step.to_source or all(past.to_source for past in path.steps)

    paths = metapaths(visibility.subject, visibility.steps, LONGEST_PATH, allows)[1:]
    down = [path for path in paths if not path.steps[-1].to_source]
    dated = [path for path in down if schema.time_of(path.end) or schema.tables[path.end].time == "none"]
    return sorted(dated, key=lambda path: path.steps[0].to_source)[:MAX_PATHS]


@dataclass(frozen=True)
class Candidates:
    features: list[PastFeature]
    # Those that are taken in any case.
    basic: list[PastFeature]
    # The paths to a past that many examples share.
    busy: set[MetaPath]


def candidates(timeline: Timeline, train: RowsAt) -> Candidates:
    """Only so many are kept, so the paths take turns."""
    families = [_PathCandidates(timeline, path, train) for path in paths_of(timeline.visibility)]
    numbers = _in_turns(family.numbers() for family in families)[:MAX_FEATURES]
    latest = islice((feature for family in families for feature in family.latest()), MAX_LATEST)
    basic = _in_turns(family.basic() for family in families)
    busy = {family.path for family in families if family.is_busy}
    return Candidates(list(dict.fromkeys([*basic, *numbers, *latest])), basic, busy)


def _in_turns(families: Iterable[Iterable[PastFeature]]) -> list[PastFeature]:
    return [feature for turn in zip_longest(*families) for feature in turn if feature]


class _PathCandidates:
    def __init__(self, timeline: Timeline, path: MetaPath, train: RowsAt) -> None:
        self.timeline = timeline
        self.visibility = timeline.visibility
        self.path = path
        up, down = split_path(path)
        self.before = int(timeline.limits(train.cutoffs).max())
        owners, self.times = timeline.events(down)
        self.times[owners < 0] = NEVER
        past = term_times(timeline, path, Term(), self.times)
        self.stream = Stream(owners, np.where(past <= self.before, past, NEVER))
        anchors = timeline.climbed(up, train.rows, train.cutoffs)
        lengths = self.stream.end(anchors, train.cutoffs) - self.stream.first(anchors)
        self.is_busy = bool(up.steps) and (np.median(lengths) > BUSY or len(np.unique(anchors)) <= FEW_OWNERS)
        is_part = self.visibility.is_part_of_example(path) and not timeline.schema.task.forecast
        self.is_series = not is_part and bool((self.stream.times > ALWAYS).all())
        self.is_of_siblings = path.end == path.start
        self.terms = list(self._terms()) if lengths.any() and len(self.stream.rows) >= MIN_EVENTS else []

    def numbers(self) -> Iterator[PastFeature]:
        """Every term gets its first feature before any gets its second, in case the rest are cut off."""
        if not self.terms:
            return
        spans = self._spans() if self.is_series else []
        yield from (PastFeature(self.path, name, Term(), window) for name, window in self._of_rows(spans))
        by_term = [
            [PastFeature(self.path, name, term, window) for name, window in self._of(term, spans)]
            for term in self.terms[1:]
        ]
        yield from _in_turns(by_term)

    def basic(self) -> Iterator[PastFeature]:
        """When the last event was, and its numbers. They may tell only together, as a delay and the time since do."""
        if self.terms and self.is_series and not self.is_busy:
            yield PastFeature(self.path, "since_last")
            numbers = (term for term in self.terms if term.kind == "number" and not term.via)
            yield from (PastFeature(self.path, "mean", term, LAST[0]) for term in numbers)

    def latest(self) -> Iterator[PastFeature]:
        for term in self.terms:
            if term.kind == "key" and not self.is_busy and len(self._counts(term)[0]) >= MIN_KEYS:
                yield PastFeature(self.path, "latest", term)

    def _of_rows(self, spans: list[Window]) -> Iterator[tuple[Aggregate, Window]]:
        if not self.is_busy:
            yield "count", Window()
        if self.is_series:
            yield from ((name, Window()) for name in (RHYTHM[:2] if self.is_busy else (*RHYTHM, "since_first")))
            yield from (("count", window) for window in (*spans, LAST[0], *_decays(spans)))
            yield from (("trend", window) for window in spans[:3])

    def _of(self, term: Term, spans: list[Window]) -> Iterator[tuple[Aggregate, Window]]:
        since_start = [] if self.is_busy else [Window()]
        if term.kind == "key":
            yield from (("distinct", window) for window in since_start)
            return
        recent = [*LAST, *spans, *_decays(spans)] if self.is_series else []
        yield from (("mean", window) for window in (Window(), *recent))
        if term.kind != "date":
            yield from (("sum", window) for window in (*since_start, *spans, *_decays(spans)))
        if term.kind != "indicator":
            yield from ((name, window) for name in ("max", "min") for window in since_start)
            yield from (("trend", window) for window in recent[1:4:2])

    def _spans(self) -> list[Window]:
        clock = self.timeline.clock
        times = self.stream.times
        longest = (self.before - times.min()) * 2 // 3
        if horizon := self.timeline.schema.task.horizon:
            span = clock.span(horizon)
            quarter = [Span(span.count // 4, span.unit)] if span.count >= 4 else []
            spans = [*quarter, *map(span.times, HORIZONS)]
        else:
            gaps = self.stream.gaps[self.stream.gaps > 0]
            ladder = [str(4**power) for power in range(15)] if clock.grain == "step" else DATED_SPANS
            spans = [span for span in map(clock.span, ladder) if len(gaps) and span.length > np.median(gaps)]
        return [Window("span", str(span)) for span in spans if span.length <= longest][:MAX_SPANS]

    def _terms(self) -> Iterator[Term]:
        yield Term()
        last = self.path.steps[-1]
        yield from self._terms_of(self.path.end, None, self.visibility.column_of(last))
        if self.is_of_siblings:
            return
        # The parent that all of these rows share tells nothing, but one on the way does, as a line's invoice.
        shared = last.reverse if split_path(self.path)[1].length == 1 else None
        for step in self.visibility.steps:
            if step.leads_to_parent and step.receiver == self.path.end and step != shared:
                yield from self._terms_of(step.sender, step, None)

    def _terms_of(self, table: str, via: Step | None, came_by: str | None) -> Iterator[Term]:
        visibility = self.visibility
        columns = dict.fromkeys(column for column, _ in visibility.readings(table) if column != came_by)
        readings = {column: visibility.reading(table, column) for column in columns}
        numbers = [column for column, reading in readings.items() if is_number(reading)]
        yield from (Term("number", column, via=via) for column in numbers)
        if not via and not self.is_of_siblings and len(numbers) <= MAX_PAIRED:
            yield from (Term("product", *pair) for pair in combinations(numbers, 2))
        for column, reading in readings.items():
            if visibility.is_time(table, column):
                continue
            if is_date(reading) and visibility.schema.time_of(table):
                yield Term("date", column, via=via)
            if reading.type in ("category", "ref"):
                key = Term("key", column, via=via)
                yield from [] if via else [key]
                values, counts = self._counts(key)
                least = MIN_SHARE * sum(counts)
                common = [value for value, count in zip(values, counts, strict=True) if count >= least]
                # Of two values, one says it all.
                room = 1 if len(values) == 2 else PARENT_VALUES if via else OWN_VALUES
                yield from (Term("indicator", column, value, via) for value in common[:room] if len(values) > 1)

    def _counts(self, term: Term) -> tuple[list[str], list[int]]:
        """A column's values in the training period, the commonest first."""
        timeline = self.timeline
        rows = np.flatnonzero(term_times(timeline, self.path, term, self.times) <= self.before)
        codes, texts = timeline.codes(term.via.sender if term.via else self.path.end, term.column)
        codes = taken(codes, timeline.parents(term.via)[rows] if term.via else rows, -1)
        counts = np.bincount(codes[codes >= 0])
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return texts.take(order).to_pylist(), counts[order].tolist()


def _decays(spans: list[Window]) -> list[Window]:
    return [Window("decay", span.size) for span in spans[:4]]
