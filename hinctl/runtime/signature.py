"""What an exported network takes: one input for each column that the student reads."""

import re
from collections import Counter
from functools import cached_property
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from hinctl.artifacts.card import Card
from hinctl.artifacts.student_file import StudentFile
from hinctl.compiler.attributes import relation_name
from hinctl.data.keys import NULL_WORDS, WHOLE_NUMBER
from hinctl.data.manifest import Manifest, Relation
from hinctl.graph.reads import Read
from hinctl.schema.models import Reading, Schema, Table

Form = Literal["key", "items", "words", "date", "number", "vector", "parent"]
FORMS: dict[str, Form] = {
    "category": "key",
    "ref": "key",
    "set": "items",
    "text": "words",
    "date": "date",
    "number": "number",
    "duration": "number",
    "vector": "vector",
}
OUTPUTS = ("prediction", "probabilities", "embedding", "unknown")
# For a set that names no separator, or whose items hold it.
SEPARATORS = ("|", "\t", "\x1f")


class Column(BaseModel):
    """One reading of one column."""

    # Of its input. A set and its words share one.
    name: str = ""
    # Empty for the row's own columns. Otherwise the rows of `table` that refer to it, by one of their columns.
    group: str
    table: str
    column: str
    reading: Reading
    form: Form
    relation: str
    sep: str = ""
    width: int = 0


class Signature(BaseModel):
    card: Card
    # The node type whose rows it scores.
    tower: str
    columns: list[Column]
    # The relation of each entry of the output `unknown`.
    counted: list[str] = []
    # For each table, those of its keys that look like a missing value or like 1.0, and so change how a reference reads.
    odd_keys: dict[str, list[str]]

    @classmethod
    def of(cls, student: StudentFile, tower: str) -> Self:
        keys = student.keys(tower)
        signature = cls(card=student.card, tower=tower, columns=[], odd_keys={name: _odd(keys[name]) for name in keys})
        found = [each for read in student.reads(tower) for each in signature._columns_of(read, keys)]
        if all(each.group for each in found):
            # Some input has to say how many rows there are.
            key, plain = (signature.table(tower).key or ["row"])[0], Reading(type="category")
            found.insert(0, Column(group="", table=tower, column=key, reading=plain, form="key", relation=""))
        signature.columns = _named(list({each.model_dump_json(): each for each in found}.values()))
        return signature

    @property
    def manifest(self) -> Manifest:
        assert self.card.manifest
        return self.card.manifest

    @cached_property
    def schema_(self) -> Schema:
        return Schema.model_validate(self.manifest.settings)

    @cached_property
    def inputs(self) -> list[Column]:
        """One for each name; of a set and its words, the set."""
        by_name = {each.name: each for each in sorted(self.columns, key=lambda each: each.form == "items")}
        return [by_name[name] for name in dict.fromkeys(each.name for each in self.columns)]

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The tower's table and then the related ones, each with no more than the student reads."""
        tables = {}
        for name in dict.fromkeys([self.tower, *(each.table for each in self.columns)]):
            table, used = (
                self.table(name),
                {each.column for each in self.columns if each.table == name and each.relation},
            )
            columns = {column: readings for column, readings in (table.columns or {}).items() if column in used}
            # Every row that is given is scored, and a child's own key is not needed.
            rest: dict[str, Any] = {"where": None} if name == self.tower else {"key": []}
            tables[name] = table.model_copy(update={"columns": columns, **rest})
        return tables

    def table(self, name: str) -> Table:
        """The values at one end of an edge table have no table of their own, and are given by a column `key`."""
        table = self.schema_.tables.get(name)
        return table if table and (name != self.tower or not table.edge) else Table(key=["key"])

    def group_of(self, read: Read) -> str:
        if read.via:
            return read.via.name
        if read.relation and read.relation.kind == "pair":
            return f"{read.relation.name}.{self._ends(read)[0]}"
        return ""

    def _ends(self, read: Read) -> list[str]:
        """An edge table's columns, the reader's first."""
        assert read.relation
        return (self.schema_.tables[read.relation.name].edge or [])[:: 1 if read.to_source else -1]

    def _columns_of(self, read: Read, keys: dict[str, pa.Array]) -> list[Column]:
        group, relation, columns = self.group_of(read), read.relation, []
        if read.via:
            columns += [each.model_copy(update={"form": "parent"}) for each in self._readings(read.via, group)]
        if relation and relation.kind == "pair":
            table, (own, other) = self.schema_.tables[relation.name], self._ends(read)
            readings = dict(table.readings)
            parts: list[tuple[str, Reading, Form]] = [(own, readings[own], "parent"), (other, readings[other], "key")]
            parts += [(table.weight, Reading(type="number"), "number")] if table.weight else []
            shared = {"group": group, "table": relation.name, "relation": relation.name}
            return [Column(column=column, reading=reading, form=form, **shared) for column, reading, form in parts]
        for each in self._readings(relation, group) if relation else ():
            if each.form == "items":
                held = (sep for sep in (each.reading.sep, *SEPARATORS) if sep)
                each.sep = next(sep for sep in held if not pc.any(pc.match_substring(keys[read.sender], sep)).as_py())
            columns.append(each)
        return columns

    def _readings(self, relation: Relation, group: str) -> list[Column]:
        """Those that make a relation. A date makes two: its calendar, and its table's numbers."""
        name, table, columns = relation.source, self.schema_.tables[relation.source], []
        is_numbers = relation.name in (f"{name}/numbers", f"{name}/quantiles")
        used = {each.column for each in self.manifest.encoders if each.table == name}
        for column, reading in table.readings:
            own, form = (
                relation_name(name, table, column, reading),
                "vector" if reading.encoder else FORMS[reading.type],
            )
            if column in used and (form in ("number", "date") if is_numbers else own == relation.name):
                width = self.manifest.node_counts()[own] if form == "vector" else 0
                place = {"group": group, "table": name, "column": column}
                columns.append(Column(**place, reading=reading, form=form, relation=own, width=width))
        return columns


def _named(columns: list[Column]) -> list[Column]:
    """An input is named like its column: `column`, or `table.column` in a related table. Clashes add a suffix."""
    groups = Counter(table for table, _ in {(each.table, each.group) for each in columns})
    kinds: dict[str, list[tuple[str, str, str]]] = {name: [("", "", "")] for name in OUTPUTS}
    for each in sorted(columns, key=lambda each: each.form == "words"):
        via = each.group.removeprefix(each.table + ".")
        stem = f"{each.table}{f'[{via}]' * (groups[each.table] > 1)}.{each.column}" if each.group else each.column
        taken = kinds.setdefault(stem, [])
        kind: tuple[str, str, str] = each.group, "items" if each.form == "words" else each.form, each.sep
        if each.form == "words":
            kind = next((other for other in taken if other[:2] == kind[:2] and not re.search(r"\w", other[2])), kind)
        taken += [kind] * (kind not in taken)
        each.name = stem + (f"/{taken.index(kind) + 1}" if taken.index(kind) else "")
    return columns


def _odd(keys: pa.Array) -> list[str]:
    whole = keys.filter(pc.match_substring_regex(keys, f"^{WHOLE_NUMBER}$"))
    return keys.filter(pc.is_in(keys, pa.array(NULL_WORDS))).to_pylist() + whole[:1].to_pylist()
