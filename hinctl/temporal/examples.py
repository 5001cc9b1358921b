"""The labelled examples of a task with time, each in its part of the split."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hinctl.data.split import check_parts, named_part
from hinctl.data.store import PARTS
from hinctl.errors import InputError, quoted
from hinctl.progress import log
from hinctl.temporal.clock import DAY, NEVER, Span
from hinctl.temporal.compute import RowsAt
from hinctl.temporal.forecast import Forecast
from hinctl.temporal.periods import forecast_cutoffs, given_starts, starts_for_forecast, starts_for_rows, usual_delay
from hinctl.temporal.timeline import Timeline, taken_cells

TRAIN, VALID = 0, 1
PART, GROUP = "#part", "#group"
# Between two of training's cut-offs lie up to so many further ones, while the examples are no more than this.
MAX_FURTHER, MAX_TAUGHT = 3, 120_000
# Rows of one day rise and fall together, so they are resampled together, given this many days.
MIN_DAYS = 200


@dataclass(frozen=True)
class Labelled:
    rows_at: RowsAt
    # The label's name, and the split's settings, in the table of examples. Its columns for both.
    label: str
    split: dict[str, object]
    columns: dict[str, pa.Array]
    is_split_by_time: bool = False
    # Where validation and test begin, and how long after its cut-off a label is usually known.
    starts: tuple[int, ...] = ()
    delay: int = 0
    # For a forecast: the kind of its label, and the share of training's windows in which that is NULL.
    kind: str | None = None
    unlabelled_share: float = 0


def periods_of(forecast: Forecast) -> tuple[tuple[int, int], dict[str, np.ndarray], Span, int]:
    """Where validation and test begin, each part's cut-offs, their spacing, and how late a label is known."""
    task, clock, horizon = forecast.task, forecast.timeline.clock, forecast.horizon
    starts = given_starts(task, clock) or starts_for_forecast(
        horizon, forecast.span, clock, forecast.label_lag(forecast.span[1])
    )
    lag = forecast.label_lag(starts[0])
    every = clock.span(task.every) if task.every else horizon
    return starts, forecast_cutoffs(horizon, every, forecast.span, starts, clock, lag), every, lag


def forecast_examples(forecast: Forecast) -> Labelled:
    task, horizon = forecast.task, forecast.horizon
    if task.exclude:
        raise InputError("task.exclude is for a label such as list(product_id). Remove it.")
    starts, cutoffs, every, lag = periods_of(forecast)
    parts: dict[str | None, tuple[RowsAt, pa.Array]] = {part: _with_labels(forecast, cutoffs[part]) for part in cutoffs}
    for part in PARTS:
        if not len(parts[part][0]) and part != "test":
            remedy = "Check 'label' and 'active', or move 'task.split.time'."
            raise InputError(f"There is no {part} example: no entity is active then, or every label is NULL. {remedy}")
    further, labels = _with_labels(forecast, _further(cutoffs["train"], every, len(parts["train"][0]), forecast))
    parts[None] = further, pa.nulls(len(further), labels.type)
    rows, times = (np.concatenate([getattr(part, name) for part, _ in parts.values()]) for name in ("rows", "cutoffs"))
    labels = pa.concat_arrays([labels for _, labels in parts.values()])
    columns = {
        forecast.title: labels,
        PART: pa.array(np.repeat(list(parts), [len(part) for part, _ in parts.values()]), pa.string()),
        GROUP: forecast.timeline.keys(forecast.entity).take(rows),
    }
    kind = task.kind or ("regress" if pa.types.is_floating(labels.type) else "classify")
    if kind == "regress" and not pa.types.is_floating(labels.type):
        raise InputError(f"task.kind is regress, but {quoted(forecast.expression.text)} is no number. Remove it.")
    unlabelled = 1 - len(parts["train"][0]) / max(1, len(forecast.examples(cutoffs["train"])))
    split = {"column": PART, "group": GROUP, "unseen": 1}
    delay = horizon.length + lag
    return Labelled(RowsAt(rows, times), forecast.title, split, columns, True, starts, delay, kind, unlabelled)


def _with_labels(forecast: Forecast, cutoffs: np.ndarray) -> tuple[RowsAt, pa.Array]:
    examples = forecast.examples(cutoffs)
    labels = forecast.labels(examples)
    return examples.take(labels.is_valid().to_numpy(False)), labels.drop_null()


def _further(cutoffs: np.ndarray, every: Span, examples: int, forecast: Forecast) -> np.ndarray:
    """Cut-offs between those of training, at which the teacher alone answers."""
    count = int(np.clip(MAX_TAUGHT // max(1, examples) - 1, 0, MAX_FURTHER))
    clock = forecast.timeline.clock
    unit = clock.unit if every.length > clock.unit or clock.grain != "instant" else 1
    shifts = np.arange(1, count + 1) * every.length // (count + 1) // unit * unit
    further = np.unique(cutoffs[:-1, None] + shifts[shifts > 0])
    return further[:0] if clock.grain in ("year", "month") else further


def row_examples(timeline: Timeline) -> Labelled:
    """Each row of a `predict` task at its own cut-off."""
    schema = timeline.schema
    task = schema.task
    table, label = schema.target
    staged = timeline.tables[table]
    cutoffs = timeline.cutoffs()
    is_example = cutoffs < NEVER
    if task.has_one_cutoff:
        is_example &= timeline.row_times(table) <= cutoffs
    if not is_example.any():
        raise InputError(f"No row of {quoted(table)} exists at a cut-off. Check its 'time', and 'task.at'.")
    if not is_example.all():
        log.warning(
            "%s: rows that are there at no cut-off, and so are no examples: %s.", table, f"{np.sum(~is_example):,}"
        )
    rows = np.flatnonzero(is_example)
    moments = RowsAt(rows, cutoffs[rows])
    columns = {label: timeline.select(table, staged[label].sql).take(rows)}
    if task.has_one_cutoff or "random" in task.split.model_fields_set:
        split = task.split.model_dump(exclude_defaults=True)
        columns |= _split_columns(timeline, rows)
        split |= {"column": PART} if PART in columns else {}
        split |= {"group": [name for name in columns if name.startswith(GROUP)]}
        return Labelled(moments, label, split, columns)
    return _split_by_time(timeline, moments, label, columns[label])


def _split_by_time(timeline: Timeline, moments: RowsAt, label: str, labels: pa.Array) -> Labelled:
    task = timeline.schema.task
    staged = timeline.tables[timeline.schema.subject]
    cutoffs = moments.cutoffs
    known = timeline.visible(staged.name, label)[moments.rows] if task.known else cutoffs
    starts: tuple[int, ...] = ()
    if task.split.column:
        cells = staged[task.split.column]
        check_parts(cells)
        parts = timeline.select(staged.name, f"coalesce(enum_code({named_part(cells)})::INT, -1)").to_numpy()[
            moments.rows
        ]
        if not (parts == VALID).any() and (parts == TRAIN).any():
            # The latest of the training rows serve for validation.
            starts = starts_for_rows(cutoffs[parts == TRAIN])[:1]
            parts[(parts == TRAIN) & (cutoffs >= starts[0])] = VALID
    else:
        starts = given_starts(task, timeline.clock) or starts_for_rows(cutoffs[labels.is_valid().to_numpy(False)])
        parts = np.searchsorted(starts, cutoffs, "right")
    if starts:
        is_late = (parts == TRAIN) & (known > starts[0])
        if is_late.any() and is_late.sum() == np.sum(parts == TRAIN):
            raise InputError("task.known: no training label is known before validation begins. Check it, or the split.")
        parts[is_late] = -1
    parts[labels.is_null().to_numpy(False)] = -1
    is_training = parts == TRAIN
    # A row with no label is still taught to a student, unless it is later than training.
    kept = np.flatnonzero((parts >= 0) | (cutoffs <= cutoffs[is_training].max(initial=-NEVER)))
    columns = {label: labels.take(kept), PART: taken_cells(pa.array(PARTS), parts[kept])}
    split: dict[str, object] = {"column": PART, "unseen": 1}
    if len(np.unique(cutoffs[is_training] // DAY)) >= MIN_DAYS:
        columns[GROUP] = pa.array(cutoffs[kept] // DAY)
        split["group"] = GROUP
    delay = usual_delay((known - cutoffs)[is_training & (known < NEVER)])
    return Labelled(moments.take(kept), label, split, columns, True, starts if len(starts) == 2 else (), delay)


def _split_columns(timeline: Timeline, rows: np.ndarray) -> dict[str, pa.Array]:
    """For the usual split: its column, and the texts of each row's group."""
    schema = timeline.schema
    split = schema.task.split
    staged = timeline.tables[schema.subject]
    columns = {PART: timeline.select(staged.name, staged[split.column].text).take(rows)} if split.column else {}
    for place, (table, column, via) in enumerate(map(schema.group_column, split.group)):
        steps = (step for step in timeline.visibility.steps if step.leads_to_parent and step.receiver == staged.name)
        step = next((step for step in steps if timeline.visibility.column_of(step) == via), None)
        texts = timeline.select(table, timeline.tables[table][column].text)
        columns[f"{GROUP} {place}"] = taken_cells(texts, timeline.parents(step)[rows] if step else rows)
    return columns
