"""From when each row and cell can be seen, by the schema alone. timeline.py has the same as arrays, sql.py as SQL."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from hinctl.columns import type_of
from hinctl.compiler.attributes import relation_name
from hinctl.data.manifest import Relation
from hinctl.graph.metapaths import MetaPath, Step, metapaths, steps_of
from hinctl.schema.models import Reading, Schema
from hinctl.schema.spans import parse_span

LONGEST_PATH = 3
MAX_PARENTS = 16
NUMBER, CATEGORY = Reading(type="number"), Reading(type="category")
# In place of a category: all of a table's rows are each other's siblings.
EVERY_ROW = "*"


@dataclass(frozen=True)
class Wait:
    """One of the things that a cell waits for, besides its row."""

    # column: the time in that column. delay: that span after the row's time. cutoff: the row's own cut-off.
    kind: Literal["column", "delay", "cutoff", "never"]
    text: str = ""


class Visibility:
    def __init__(self, schema: Schema, label_sources: list[str], label_is_number: bool = False) -> None:
        self.schema = schema
        self.subject = schema.subject
        self.label = schema.target[1] if schema.task.predict else None
        self.label_is_number = label_is_number
        # The target's columns that no example sees on its own row.
        self.outcomes = {name.casefold() for name in (*label_sources, *filter(None, [self.label]))}

    def readings(self, table: str) -> list[tuple[str, Reading]]:
        """With an edge table's weight, and with the label if other rows may read it."""
        described = self.schema.tables[table]
        withheld = {name.casefold() for name in self.schema.task_columns(table)}
        readings = [(column, reading) for column, reading in described.readings if column.casefold() not in withheld]
        if described.weight and described.weight not in dict(readings):
            readings.append((described.weight, NUMBER))
        if table == self.subject and self.label and self.schema.task.known and not self.schema.task.sep:
            readings.append((self.label, NUMBER if self.label_is_number else CATEGORY))
        return readings

    def reading(self, table: str, column: str) -> Reading:
        return next((reading for name, reading in self.readings(table) if name == column), CATEGORY)

    def listed_as(self, table: str, name: str) -> str | None:
        """The column that SQL, which has no letter case, calls by this name, if it is read."""
        return next((column for column, _ in self.readings(table) if column.casefold() == name.casefold()), None)

    def is_time(self, table: str, column: str) -> bool:
        return column.casefold() == (self.schema.time_of(table) or "").casefold()

    def is_outcome(self, table: str, column: str) -> bool:
        return table == self.subject and column.casefold() in self.outcomes

    def waits(self, table: str, column: str) -> list[Wait]:
        reading = self.reading(table, column)
        known = reading.known
        waits = []
        if self.is_outcome(table, column):
            known = known or self.schema.task.known
            # With one cut-off for all, every outcome comes after it.
            waits.append(Wait("cutoff" if known and not self.schema.task.has_one_cutoff else "never"))
        if known and known != "always":
            waits.append(Wait("delay" if parse_span(known) else "column", known))
        elif not known and is_date(reading) and not self.is_time(table, column):
            waits.append(Wait("column", column))
        return waits

    @cached_property
    def links(self) -> dict[str, tuple[Relation, str, Reading]]:
        """Each foreign key; and the target's categories, through which its rows are siblings."""
        links = {}
        for name, table in self.schema.tables.items():
            shared = [(EVERY_ROW, CATEGORY)] if name == self.subject else []
            for column, reading in (*self.readings(name), *shared):
                relation = relation_name(name, table, column, reading)
                if reading.ref:
                    ends = Relation(name=relation, source=name, target=reading.ref, kind="link", count=0)
                    links[relation] = ends, column, reading
                elif reading.type == "category" and name == self.subject and not self.is_outcome(name, column):
                    ends = Relation(name=relation, source=name, target=relation, kind="attribute", count=0)
                    links[relation] = ends, column, reading
        return links

    @cached_property
    def steps(self) -> list[Step]:
        return steps_of(relation for relation, _, _ in self.links.values())

    def column_of(self, step: Step) -> str:
        return self.links[step.name][1]

    def time_step(self, table: str) -> Step | None:
        """To the parent that a table takes its time from."""
        steps = (step for step in self.steps if step.leads_to_parent and step.receiver == table)
        return next((step for step in steps if self.is_time(table, self.column_of(step))), None)

    def dated_references(self, table: str) -> list[MetaPath]:
        steps = (step for step in self.steps if step.leads_to_children and step.receiver == table)
        return [MetaPath(table, (step,)) for step in steps if self.schema.time_of(step.sender)]

    def parents(self, table: str) -> list[MetaPath]:
        """The row itself, its parents and theirs."""

        def allows(path: MetaPath, step: Step) -> bool:
            is_new = step not in path.steps and not self.is_outcome(step.receiver, self.column_of(step))
            return step.leads_to_parent and is_new

        return metapaths(table, self.steps, LONGEST_PATH, allows, MAX_PARENTS)

    def is_part_of_example(self, path: MetaPath) -> bool:
        """Whether it leads to rows that take their time from the example's own, as an order's lines do."""
        return all(step.leads_to_children and self.is_time(step.sender, self.column_of(step)) for step in path.steps)

    def path_name(self, path: MetaPath) -> str:
        return ".".join(map(self.step_name, path.steps))

    def step_name(self, step: Step) -> str:
        relation = step.relation
        column = self.column_of(step)
        if not relation.is_foreign_key:
            return step.sender if not step.to_source else "all" if column == EVERY_ROW else column
        twins = sum((one.source, one.target) == (relation.source, relation.target) for one, _, _ in self.links.values())
        if twins == 1 and relation.source != relation.target:
            return step.sender
        return column if step.to_source else f"{step.sender}[{column}]"


def is_date(reading: Reading) -> bool:
    return type_of(reading).FORM == "date"


def is_number(reading: Reading) -> bool:
    return type_of(reading).IS_NUMERIC and not is_date(reading)


def split_path(path: MetaPath) -> tuple[MetaPath, MetaPath]:
    """The steps up to a parent or a shared value, and those down from there."""
    turn = sum(step.to_source for step in path.steps)
    return path.head(turn), path.tail(turn)
