"""From a schema with time to the plan of its table of examples, which the compiler takes like any other table."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from hinctl.compiler.labels import Label, read_label
from hinctl.compiler.plan import Plan
from hinctl.data.loading import staged_from_arrow
from hinctl.data.staging import Staged
from hinctl.data.timing import CUTOFF, KEY, Timing
from hinctl.errors import InputError, quoted
from hinctl.leaks.check import Leak, find_leaks, refuse
from hinctl.progress import log, progress
from hinctl.schema.models import Schema, Table, TaskSettings
from hinctl.temporal.candidates import candidates
from hinctl.temporal.choice import choose, holds_over_time, normalised, sample_of, standardised
from hinctl.temporal.clock import NEVER
from hinctl.temporal.examples import PART, forecast_examples, row_examples
from hinctl.temporal.features import PastFeature, as_json
from hinctl.temporal.forecast import Forecast
from hinctl.temporal.table import (
    Cell,
    Source,
    columns_of,
    feature_values,
    may_leak,
    readings_of,
    table_of,
    useful_calendar,
)
from hinctl.temporal.timeline import Timeline
from hinctl.temporal.visibility import Visibility

# Of a label with many classes, the commonest choose the features.
MAX_CLASSES = 32


class TimedTask:
    def __init__(self, schema: Schema, tables: dict[str, Staged]) -> None:
        self.schema = schema
        self.tables = tables
        self.label_sources = [cells.name for cells in tables[schema.subject].label_sources]
        self.visibility = Visibility(schema, self.label_sources)
        self.timeline = Timeline.checked(self.visibility, tables)
        self.forecast = Forecast(self.timeline) if schema.task.forecast else None
        self.examples = forecast_examples(self.forecast) if self.forecast else row_examples(self.timeline)

    @cached_property
    def plan_without_past(self) -> Plan:
        """The examples with their own columns and their parents'."""
        return self._plan(columns_of(self.visibility, [], []))

    def leaks(self, plan: Plan, features: list[PastFeature]) -> list[Leak]:
        """Those of a plan with these features, by the user's own tables and columns."""
        columns = columns_of(self.visibility, [], features)
        found = []
        for leak in find_leaks(plan, read_label(plan)):
            source = columns[leak.column]
            assert isinstance(source, Cell | PastFeature)
            column = source.column if isinstance(source, Cell) else source.term.column
            found.append(replace(leak, table=self.tables[source.path.end], column=column or ""))
        return found

    def compiled(self) -> tuple[Plan, Label, Timing]:
        self._report_unseen_rows()
        refuse(self.leaks(self.plan_without_past, []))
        label = read_label(self.plan_without_past)
        features = self.chosen_features(label)
        calendar = useful_calendar(self.timeline, self.examples.rows_at.cutoffs[_training_labels(label)[0]])
        columns = columns_of(self.visibility, calendar, features)
        if not columns:
            remedy = "List more columns, or add tables with a 'time' that refer to it."
            raise InputError(f"Nothing is known of a row of {self.schema.subject} at its cut-off. {remedy}")
        if of_parts := [feature for feature in features if may_leak(feature, self.visibility)]:
            found = self.leaks(self._plan(columns_of(self.visibility, [], of_parts)), of_parts)
            refuse([leak for leak in found if leak.table is not self.tables[self.schema.subject]])
        plan = self._plan(columns)
        return plan, read_label(plan), self._timing(calendar, features)

    def chosen_features(self, label: Label) -> list[PastFeature]:
        """By the training labels of `plan_without_past`."""
        self.visibility.label_is_number = not label.has_classes
        places, labels, classes = _training_labels(label)
        train = self.examples.rows_at.take(places)
        if not len(train):
            return []
        offered = candidates(self.timeline, train)
        numbers = [feature for feature in offered.features if feature.aggregate != "latest"]
        if self.forecast:
            numbers += self.forecast.earlier_label_features(classes if pa.types.is_string(self._label_type) else [])
        sample = sample_of(train.cutoffs)
        train, labels = train.take(sample), standardised(labels[sample])
        place_of = {feature: place for place, feature in enumerate(numbers)}
        columns = np.zeros((len(numbers), len(sample)), np.float32)
        with progress("features", len(numbers)) as advance:
            for feature, values in feature_values(numbers, self.timeline, self.forecast, train):
                column = normalised(np.asarray(values))
                if feature.path not in offered.busy or holds_over_time(column, labels):
                    columns[place_of[feature]] = column
                advance("")
        chosen = choose(columns, labels, [place_of[feature] for feature in offered.basic])
        return [numbers[place] for place in chosen] + [one for one in offered.features if one.aggregate == "latest"]

    @property
    def _label_type(self) -> pa.DataType:
        return self.examples.columns[self.examples.label].type

    def _plan(self, columns: dict[str, Source]) -> Plan:
        name = self.schema.subject
        examples = self.examples
        given = self.tables[name]
        readings = {column: readings_of(source, self.visibility) for column, source in columns.items()}
        table = Table(key=[CUTOFF, KEY], columns=readings, decimal=given.table.decimal)
        kept = self.schema.task.model_dump(include={"kind", "metric", "positive", "sep"}, exclude_defaults=True)
        task = {"predict": f"{name}.{examples.label}", "split": examples.split, "kind": examples.kind, **kept}
        schema = Schema(tables={name: table}, task=TaskSettings.model_validate(task))
        rows = pa.table(table_of(self.timeline, self.forecast, examples.rows_at, columns) | examples.columns)
        staged = staged_from_arrow(given.workspace, name, table.model_copy(update={"key": []}), rows)
        staged.source = replace(staged.source, label=f"The examples of {quoted(name)}")
        plan = Plan(schema, {name: staged})
        if examples.is_split_by_time:
            staged.late = "(rowid IN (SELECT id FROM parted WHERE part <> 'train'))"
        return plan

    def _timing(self, calendar: list[str], features: list[PastFeature]) -> Timing:
        timeline = self.timeline
        return Timing(
            settings=self.schema.model_dump(mode="json", exclude_defaults=True),
            grain=timeline.clock.grain,
            grains=timeline.grains,
            spellings={name: staged.spellings for name, staged in self.tables.items()},
            features=as_json(features),
            calendar=calendar,
            label_is_number=self.visibility.label_is_number,
            label_sources=self.label_sources,
            starts=[timeline.clock.text(start) for start in self.examples.starts],
            is_split_by_time=self.examples.is_split_by_time,
            unlabelled_share=self.examples.unlabelled_share,
            label_delay=self.examples.delay,
            first_times={name: first for name, (first, _) in timeline.spans(self.tables).items()},
        )

    def _report_unseen_rows(self) -> None:
        if self.forecast:
            self.forecast.report_strays()
        if self.examples.starts and "test" not in self.examples.columns[PART].unique().to_pylist():
            log.warning("There is no test example: the data ends too soon after test begins.")
        for name in self.tables:
            if self.schema.time_of(name) and (count := np.sum(self.timeline.row_times(name) == NEVER)):
                log.warning("%s: rows with no time, which no example sees: %s.", name, f"{count:,}")


def _training_labels(label: Label) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The places of the training examples, their labels as a matrix, and the classes of its columns."""
    rows = f"SELECT id, {label.items(label.parsed)} AS label FROM parted WHERE part = 'train'"
    query = f"FROM ({rows}) WHERE label IS NOT NULL ORDER BY id"
    found = label.cells.table.workspace.connection.sql(query).to_arrow_table()
    places, inverse = np.unique(found["id"].to_numpy(), return_inverse=True)
    if not label.has_classes:
        return places, found["label"].to_numpy()[:, None], []
    classes, codes, counts = np.unique(found["label"].to_numpy().astype(str), return_inverse=True, return_counts=True)
    common = np.sort(np.argsort(-counts, kind="stable")[:MAX_CLASSES])
    labels = np.zeros((len(places), len(common)), bool)
    is_common = np.isin(codes, common)
    labels[inverse[is_common], np.searchsorted(common, codes[is_common])] = True
    return places, labels, classes[common].tolist()
