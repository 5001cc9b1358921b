"""A schema bound to its staged tables: keys checked, columns parsed, rows split. No node or edge is written yet."""

from hinctl.compiler.attributes import Attribute, attributes_of
from hinctl.compiler.links import End, check_dangling, end_value
from hinctl.data.keys import ForeignKey, check_key
from hinctl.data.split import hide_unseen, split_rows, store_split
from hinctl.data.staging import Staged
from hinctl.progress import log
from hinctl.schema.models import Schema, Table


class Plan:
    def __init__(self, schema: Schema, tables: dict[str, Staged]) -> None:
        self.schema = schema
        self.tables = {name: tables[name] for name in schema.tables}
        for name, staged in self.tables.items():
            staged.table = _without_task_columns(staged, schema.tables[name], schema.task_columns(name))
            check_key(staged)
        self.foreign_keys = [
            ForeignKey(staged, column, reading, tables[reading.ref])
            for staged in self.tables.values()
            for column, reading in staged.table.readings
            if reading.ref
        ]
        for foreign_key in self.foreign_keys:
            check_dangling(foreign_key)
        self.attributes = [attribute for staged in self.tables.values() for attribute in attributes_of(staged)]
        if schema.task.predict:
            target = self.tables[schema.target[0]]
            values = [end_value(end) for end in self.readings_of(target)]
            self.parts = split_rows(target, schema.task.split, self.grouping, values)
            store_split(self.parts, target[schema.target[1]])
            hide_unseen(target, self.foreign_keys)

    @property
    def grouping(self) -> list[str]:
        """SQL over the target for each column of the split's group."""
        texts = []
        for table, column, via in map(self.schema.group_column, self.schema.task.split.group):
            text = self.tables[table][column].text
            keys = self.foreign_keys_of(self.tables[self.schema.target[0]])
            texts.append(next((key.of_parent(text) for key in keys if key.column == via), text))
        return texts

    def foreign_keys_of(self, staged: Staged) -> list[ForeignKey]:
        return [foreign_key for foreign_key in self.foreign_keys if foreign_key.child is staged]

    def attributes_of(self, staged: Staged) -> list[Attribute]:
        return [attribute for attribute in self.attributes if attribute.table is staged]

    def readings_of(self, staged: Staged) -> list[End]:
        return [*self.foreign_keys_of(staged), *self.attributes_of(staged)]

    def ends_of(self, staged: Staged) -> list[End]:
        by_column = {end.column: end for end in self.readings_of(staged)}
        return [by_column[column] for column in staged.table.edge or []]


def _without_task_columns(staged: Staged, table: Table, task_columns: list[str]) -> Table:
    withheld = [*(staged[column] for column in task_columns), *staged.label_sources]
    listed = {
        column
        for column, reading in table.readings
        if not table.edge and any(staged[name] in withheld for name in (column, *reading.further))
    }
    for column in sorted(listed):
        log.info("Column %r holds the label, a part of it or the split, so it is not an attribute.", column)
    return table.model_copy(
        update={"columns": {name: readings for name, readings in (table.columns or {}).items() if name not in listed}}
    )
