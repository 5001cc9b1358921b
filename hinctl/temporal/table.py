"""Examples as one table: each one's own columns, its parents', and features of its past, all as of its cut-off."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hinctl.data.timing import CUTOFF, KEY
from hinctl.graph.metapaths import MetaPath
from hinctl.schema.models import Reading
from hinctl.temporal.clock import DAY, NEVER
from hinctl.temporal.compute import RowsAt, Values, compute
from hinctl.temporal.features import PastFeature
from hinctl.temporal.forecast import Forecast
from hinctl.temporal.timeline import Timeline, taken, taken_cells
from hinctl.temporal.visibility import CATEGORY, NUMBER, Visibility, is_date, is_number

# Each calendar term with its format, and the length of its cycle in days.
CALENDAR = {"month": ("%m", 365), "weekday": ("%u", 7), "hour": ("%H", 1)}
IDENTITY = Reading(type="category", entity=True)


@dataclass(frozen=True)
class Cell:
    """A column of the example's own row, or of a parent."""

    path: MetaPath
    # None for the row's key.
    column: str | None
    # How the user's table has it, and how the table of examples does.
    given: Reading
    readings: tuple[Reading, ...]


@dataclass(frozen=True)
class Calendar:
    term: str


Source = Cell | Calendar | PastFeature


def columns_of(visibility: Visibility, calendar: list[str], features: list[PastFeature]) -> dict[str, Source]:
    """The inputs by name."""
    named: Iterator[tuple[str, Source]] = chain(
        _cells(visibility),
        ((f"{term}(cutoff)", Calendar(term)) for term in calendar),
        ((feature.name(visibility), feature) for feature in features),
    )
    columns: dict[str, Source] = {}
    # SQL does not tell names apart by their letter case.
    taken_names = {name.casefold() for name in (CUTOFF, KEY, visibility.label or "")}
    for name, source in named:
        while name.casefold() in taken_names:
            name += "'"
        taken_names.add(name.casefold())
        columns[name] = source
    return columns


def readings_of(source: Source, visibility: Visibility) -> list[Reading]:
    if isinstance(source, Cell):
        return list(source.readings)
    if isinstance(source, Calendar):
        return [CATEGORY]
    if source.aggregate == "latest":
        return [Reading(type="set", entity=True, trusted=True)]
    return [
        Reading.model_validate(
            {"type": "number", "as": source.block(visibility), "trusted": not may_leak(source, visibility)}
        )
    ]


def may_leak(feature: PastFeature, visibility: Visibility) -> bool:
    """No past can give a label away, however well it foretells it. A column of the example's own parts can."""
    term = feature.term
    if (
        visibility.schema.task.forecast
        or term.via
        or not term.column
        or not visibility.is_part_of_example(feature.path)
    ):
        return False
    return not visibility.reading(feature.path.end, term.column).trusted


def useful_calendar(timeline: Timeline, cutoffs: np.ndarray) -> list[str]:
    """The terms that vary among training's cut-offs, and that those have been through twice."""
    if timeline.clock.grain == "step" or not len(cutoffs):
        return []
    distinct = np.unique(cutoffs)
    terms = [term for term, (_, days) in CALENDAR.items() if np.ptp(distinct) >= 2 * days * DAY]
    # With few cut-offs for each value, a term would only name those cut-offs.
    return [term for term in terms if 1 < len(_calendar(term, distinct).unique()) <= len(distinct) / 2]


def table_of(
    timeline: Timeline, forecast: Forecast | None, examples: RowsAt, columns: dict[str, Source]
) -> dict[str, pa.Array]:
    cutoffs = pa.array(examples.cutoffs.astype("M8[us]")).cast(pa.string())
    table = {CUTOFF: cutoffs, KEY: timeline.keys(timeline.schema.subject).take(examples.rows)}
    features = [source for source in columns.values() if isinstance(source, PastFeature)]
    computed = dict(feature_values(features, timeline, forecast, examples))
    for name, source in columns.items():
        if isinstance(source, Cell):
            table[name] = _cell_values(timeline, source, examples)
        elif isinstance(source, Calendar):
            table[name] = _calendar(source.term, examples.cutoffs)
        else:
            table[name] = pa.array(computed.pop(source), from_pandas=True)
    return table


def feature_values(
    features: list[PastFeature], timeline: Timeline, forecast: Forecast | None, examples: RowsAt
) -> Iterator[tuple[PastFeature, Values]]:
    yield from compute([feature for feature in features if feature.term.kind != "label"], timeline, examples)
    if forecast:
        yield from forecast.earlier_labels([feature for feature in features if feature.term.kind == "label"], examples)


def _cells(visibility: Visibility) -> Iterator[tuple[str, Cell]]:
    schema = visibility.schema
    own = MetaPath(visibility.subject)
    if schema.task.forecast:
        yield (
            "|".join(schema.tables[own.start].key or ["row"]),
            Cell(own, None, CATEGORY, (IDENTITY.model_copy(update={"trusted": True}),)),
        )
    for path in visibility.parents(own.start):
        table = path.end
        prefix = f"{visibility.path_name(path)}." if path.steps else ""
        readings = visibility.readings(table)
        for column in dict.fromkeys(column for column, _ in readings):
            of_column = [reading for name, reading in readings if name == column]
            given = of_column[0]
            is_cutoff = column.casefold() == (schema.task.at or schema.time_of(table) or "").casefold()
            if not path.steps and (visibility.is_outcome(table, column) or (is_cutoff and not schema.task.forecast)):
                continue
            name = f"age({prefix}{column})" if is_date(given) else prefix + column
            yield name, Cell(path, column, given, tuple(_as_input(of_column, bool(path.steps))))


def _as_input(readings: list[Reading], is_of_parent: bool) -> Iterator[Reading]:
    given = readings[0]
    if given.ref:
        yield IDENTITY.model_copy(update={"trusted": given.trusted})
    elif is_date(given) or is_number(given):
        # A date that is hidden until it has passed tells only of the past.
        is_trusted = given.trusted or (is_date(given) and not given.known)
        yield NUMBER.model_copy(update={"bins": given.bins, "trusted": is_trusted})
    else:
        for reading in (reading for reading in readings if not reading.ref):
            yield reading.model_copy(update={"known": None, **({"node_type": None} if is_of_parent else {})})


def _cell_values(timeline: Timeline, cell: Cell, examples: RowsAt) -> pa.Array:
    table, column = cell.path.end, cell.column
    rows = timeline.climbed(cell.path, examples.rows, examples.cutoffs)
    if column is None:
        return timeline.keys(table).take(rows)
    is_known = taken(timeline.visible(table, column), rows, NEVER) <= timeline.limits(examples.cutoffs)
    rows = np.where(is_known, rows, -1)
    if is_date(cell.given):
        dates = taken(timeline.times(table, column), rows, NEVER)
        return pa.array((examples.cutoffs - dates) / timeline.clock.unit, mask=dates == NEVER)
    if is_number(cell.given):
        return pa.array(taken(timeline.numbers(table, column), rows, np.nan), from_pandas=True)
    if cell.given.type in ("ref", "category"):
        return taken_cells(timeline.texts(table, column, cell.given), rows)
    return taken_cells(timeline.select(table, timeline.tables[table][column].sql), rows)


def _calendar(term: str, cutoffs: np.ndarray) -> pa.Array:
    distinct, places = np.unique(cutoffs, return_inverse=True)
    return pc.strftime(pa.array(distinct.astype("M8[us]")), CALENDAR[term][0]).take(places)
