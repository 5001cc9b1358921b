"""Tries the columns of the target and of the tables near it, and what features make of them, against the label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hinctl.columns.base import Atoms
from hinctl.compiler.labels import Label
from hinctl.compiler.links import edge_weight
from hinctl.compiler.plan import Plan
from hinctl.data.cells import Cells
from hinctl.data.keys import ForeignKey, key_of
from hinctl.data.kinship import descendants
from hinctl.data.staging import Staged
from hinctl.errors import InputError
from hinctl.leaks.patterns import Classes, Values, is_copy, rises_together
from hinctl.leaks.routes import MIN_PLACES, Route, routes_from
from hinctl.leaks.terms import Term, differences, terms_along
from hinctl.progress import log

SAMPLE_ROWS = 50_000
# Two joins away, a column that few rows have is left alone: among so many, some would match by chance.
MIN_FAR_SHARE = 0.5
SETTLES = "each of its few values settles the label"
REMEDY = "Make it 'ignore', or add 'trusted: true' if it is really known before the label is."
LATE_ROWS = (
    "If these rows go on after the day on which the label was made, leaving their dates out is not enough: "
    "give their table a 'time', and the task 'at: DATE'. If they do not, add 'trusted: true' to the column."
)
EMPTINESS = "whether it is empty tells the label"


@dataclass(frozen=True)
class Leak:
    table: Staged
    column: str
    reason: str
    # A city rightly tells its country, so a column that merely settles the label may be honest.
    is_certain: bool = True


def refuse_leaks(plan: Plan, label: Label) -> None:
    found = find_leaks(plan, label)
    refuse(found, LATE_ROWS if any(leak.is_certain and _dates_child_rows(plan, leak) for leak in found) else REMEDY)


def refuse(found: list[Leak], remedy: str = REMEDY) -> None:
    for leak in (leak for leak in found if not leak.is_certain):
        log.warning("%s.%s: %s. Make sure that it is known first.", leak.table.name, leak.column, leak.reason)
    if leaks := [leak for leak in found if leak.is_certain]:
        lines = [str(leak.table[leak.column].error(f"{leak.reason}.")) for leak in leaks]
        raise InputError("\n".join([*lines, f"A model would score well by reading the answer. {remedy}"]))


def _dates_child_rows(plan: Plan, leak: Leak) -> bool:
    is_date = any(column == leak.column and reading.type == "date" for column, reading in leak.table.table.readings)
    return is_date and leak.table.name in descendants(plan.schema.subject, plan.schema.joins)[1:]


def find_leaks(plan: Plan, label: Label) -> list[Leak]:
    target = label.cells.table
    workspace = target.workspace
    stride = max(1, target.count // SAMPLE_ROWS)
    key = key_of(target)
    workspace.run(f"CREATE OR REPLACE TEMP TABLE drawn AS {plan.parts.rows(f'hash({key}) % {stride} = 0')}")
    count = workspace.value(
        f"""CREATE OR REPLACE TEMP TABLE sampled AS SELECT (row_number() OVER (ORDER BY key) - 1)::INT AS place, *
        FROM (SELECT {key if target.table.key else "(id + 1)::VARCHAR"} AS key, * FROM drawn)
        WHERE part <> 'test' AND ({label.parsed}) IS NOT NULL"""
    )
    labels = _values(target, "sampled", label.items(label.parsed))
    if not len(labels.rows):
        return []
    detector = _LeakDetector(label, labels, count)
    leaks: dict[tuple[str, str], Leak] = {}
    of = plan.schema.task.predict
    own: list[Term] = []
    others: list[Term] = []
    for route in routes_from(plan, target, count):
        staged = route.end
        via = route.keys[-1] if route.keys else None
        suspects = list(_suspects(plan, staged, via))
        for column, atoms, is_key in suspects:
            if reason := detector.reason(staged[column], route, atoms, is_key):
                leaks.setdefault((staged.name, column), Leak(staged, column, f"{reason} {of}", reason != SETTLES))
        if via and route.shape in ("d", "dd") and not via.reading.trusted and detector.has_rows_by_class(route):
            reason = f"whether a row of this table refers to it tells the label {of}"
            leaks.setdefault((staged.name, via.column), Leak(staged, via.column, reason))
        # Only a date is both a number and some values.
        numbers = [(column, atoms.number, bool(atoms.values)) for column, atoms, _ in suspects if atoms.number]
        categories = [(column, atoms.value) for column, atoms, is_key in suspects if atoms.value and not is_key]
        terms = terms_along(route, numbers, categories, count)
        (others if via else own).extend(terms)
    # What is made from a leak is one too, and is no reason to blame another column. So one term is named at a time.
    if any(leak.is_certain for leak in leaks.values()):
        return list(leaks.values())
    for term in (*(term for term in (*own, *others) if term.is_derived), *differences(own, others)):
        if reason := detector.reason_of_term(term):
            return [*leaks.values(), Leak(term.table, term.column, f"{reason} {of}")]
    return list(leaks.values())


def _suspects(plan: Plan, staged: Staged, via: ForeignKey | None) -> Iterator[tuple[str, Atoms, bool]]:
    trusted = {column for column, reading in staged.table.readings if reading.trusted}
    for foreign_key in plan.foreign_keys_of(staged):
        if foreign_key is not via and foreign_key.column not in trusted:
            yield foreign_key.column, Atoms(foreign_key.value, value=foreign_key.value), True
    for attribute in plan.attributes_of(staged):
        if attribute.column not in trusted:
            yield attribute.column, attribute.atoms, False
    if staged.table.weight and staged.table.weight not in trusted:
        yield staged.table.weight, Atoms(edge_weight(staged), number=edge_weight(staged)), False


def _values(staged: Staged, rows: str, value: str) -> Values:
    query = f"SELECT DISTINCT * FROM (SELECT place, {value} AS value FROM {rows}) WHERE value IS NOT NULL ORDER BY ALL"
    found = staged.workspace.connection.sql(query).to_arrow_table()
    return Values(np.from_dlpack(found["place"].combine_chunks()), found["value"].combine_chunks())


class _LeakDetector:
    def __init__(self, label: Label, labels: Values, count: int) -> None:
        self.labels = labels
        self.count = count
        self.is_quantity = not label.has_classes
        self.classes = Classes(labels, count, multilabel=label.task.IS_LIST)

    def has_rows_by_class(self, route: Route) -> bool:
        """Whether a child table has rows for one class only, and for most of it."""
        return self.classes.is_presence(_values(route.end, route.rows, "1"), route.stride)

    def reason_of_term(self, term: Term) -> str | None:
        rows = np.flatnonzero(np.isfinite(term.values))
        if len(rows) < MIN_FAR_SHARE * min(self.count, 2 * MIN_PLACES):
            return None
        column = Values.of_numbers(rows, term.values[rows])
        if not self.is_quantity:
            return f"thresholds on {term.name} give the label" if self.classes.is_threshold(column) else None
        is_leak = rises_together(self._label_of(column), column.numbers())
        return f"{term.name} rises and falls exactly with the label" if is_leak else None

    def reason(self, cells: Cells, route: Route, atoms: Atoms, is_key: bool) -> str | None:
        """How the column gives the label away, as the start of a sentence that the label's name ends."""
        staged = cells.table
        rows = route.rows
        named = atoms.value or atoms.sentence or (atoms.values and not atoms.number and f"unnest({atoms.values})")
        column = _values(staged, rows, atoms.number or named or f"CASE WHEN {atoms.parsed} IS NOT NULL THEN 1 END")
        if not len(column.rows):
            return None
        is_rare = len(route.shape) > 1 and len(np.unique(column.rows)) * route.stride < MIN_FAR_SHARE * self.count
        if is_rare:
            return EMPTINESS if route.is_to_one and self.classes.is_presence(column, route.stride) else None
        if is_copy(self.labels, column if named or self.is_quantity else _values(staged, rows, cells.text)):
            return "it is a copy of the label"
        if self.is_quantity and atoms.number and rises_together(self._label_of(column), column.numbers()):
            return "it rises and falls exactly with the label"
        if self.classes.is_renaming(column):
            return "it is another spelling of the label"
        if route.is_to_one and self.classes.is_presence(column, route.stride):
            return EMPTINESS
        if self.is_quantity:
            return "it is a band of the label" if not is_key and self._is_band(column) else None
        if atoms.number:
            return "thresholds on it give the label" if self.classes.is_threshold(column) else None
        return SETTLES if atoms.value and not is_key and self.classes.is_refinement(column) else None

    def _label_of(self, column: Values) -> np.ndarray:
        return self.labels.numbers()[np.searchsorted(self.labels.rows, column.rows)]

    def _is_band(self, column: Values) -> bool:
        """Whether the column's values are intervals of the label, as "hit" is of a score."""
        return Classes(column, self.count).is_threshold(self.labels.only(np.isin(self.labels.rows, column.rows)))
