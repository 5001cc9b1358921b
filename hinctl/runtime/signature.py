"""What an exported network takes: one input for each column that the student reads."""

import re
from collections import Counter
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from hinctl.artifacts.card import Card
from hinctl.artifacts.student_file import StudentFile
from hinctl.columns import type_of
from hinctl.columns.base import Column
from hinctl.compiler.attributes import relation_name
from hinctl.data.keys import NULL_WORDS, WHOLE_NUMBER
from hinctl.data.manifest import Manifest
from hinctl.features.feature import Feature
from hinctl.features.inputs import inputs_of
from hinctl.graph.metapaths import MetaPath, Step
from hinctl.schema.models import Reading, Schema, Table

OUTPUTS = ("prediction", "probabilities", "embedding", "unknown")
# For a set that names no separator, or whose items hold it.
SEPARATORS = ("|", "\t", "\x1f")

CATEGORY = Reading(type="category")
NUMBER = Reading(type="number")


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
        reads = student.towers[tower]
        named = reads.keys | reads.encoded.parent_keys
        signature = cls(
            card=student.card, tower=tower, columns=[], odd_keys={name: _odd(named[name]) for name in named}
        )
        found = []
        for path in reads.inputs:
            found += signature._references(path.rows)
            if not path.is_count:
                found += signature._columns_of(path.rows, path.steps[-1])
        for feature in reads.encoded.features:
            found += signature._read_by(feature)
        if all(column.group for column in found):
            # Some input has to say how many rows there are.
            key = (signature.table(tower).key or ["row"])[0]
            found.insert(0, Column(group="", table=tower, column=key, reading=CATEGORY, form="key", relation=""))
        for column in (column for column in found if column.form == "items"):
            items = named.get(signature.manifest.relation(column.relation).target, pa.array([], pa.string()))
            offered = filter(None, (column.reading.sep, *SEPARATORS))
            column.sep = next(sep for sep in offered if not pc.any(pc.match_substring(items, sep)).as_py())
        for column in found:
            encoders = (
                one for one in signature.manifest.encoders if (one.table, one.column) == (column.table, column.column)
            )
            if percent := next((one.profile for one in encoders if one.profile.unit == "%"), None):
                column.limit = max(1, percent.size)
        direct = {path.rows for path in inputs_of(student.manifest, tower, with_keys=True) if path.rows.steps}
        groups = Counter(signature._references(rows)[0].table for rows in direct)
        signature.columns = _named(list({column.model_dump_json(): column for column in found}.values()), groups)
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
        by_name = {column.name: column for column in sorted(self.columns, key=lambda column: column.form == "items")}
        return [by_name[name] for name in dict.fromkeys(column.name for column in self.columns)]

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The tower's table and then those that descend from it, each with no more than the student reads."""
        names = dict.fromkeys([self.tower, *(column.table for column in self.columns if not column.root)])
        return {name: self._as_read(name) for name in names}

    @cached_property
    def optional_tables(self) -> dict[str, Table]:
        """Those of parents, and of their other children. What is not given is taken as training knew it."""
        return {column.table: self._as_read(column.table) for column in self.columns if column.table not in self.tables}

    def _as_read(self, name: str) -> Table:
        table = self.table(name)
        used = {column.column for column in self.columns if column.table == name and column.relation}
        changes: dict[str, Any] = {
            "columns": {key: types for key, types in (table.columns or {}).items() if key in used}
        }
        # Every row that is given is scored, and a row's own key is needed only by rows that refer to it.
        if name == self.tower:
            changes["where"] = None
        elif not any(name == column.root or (column.within and name == column.reading.ref) for column in self.columns):
            changes["key"] = []
        return table.model_copy(update=changes)

    def reads_given(self, feature: Feature) -> bool:
        """Whether the network can compute a parent's feature from given rows. It has to store any other.

        It reads the rows to score as parents, where their table refers to itself, but never as siblings.
        """
        is_row = self.manifest.node_type(feature.path.start).kind == "rows"
        is_learned = any(cell.kind == "label" for cell in feature.cells)
        passes_tower = bool(feature.path.steps) and self.tower in feature.path.node_types
        return is_row and not is_learned and not feature.window and not passes_tower

    def _read_by(self, feature: Feature, root: str = "") -> list[Column]:
        found = self._references(feature.path, root)
        for cell in feature.cells:
            columns = self._columns_of(feature.path.head(cell.level), cell.step, root)
            found += [columns[cell.index]] if cell.kind == "number" else columns
            if cell.inner and self.reads_given(cell.inner):
                parent = cell.inner.path.start
                key, *further = self.table(parent).key or ["row"]
                reading = Reading.model_validate({"type": "ref", "ref": parent, "with": further})
                place = {"group": parent, "root": parent, "table": parent, "column": key, "relation": ""}
                found.append(Column(**place, reading=reading, form="key"))
                found += self._read_by(cell.inner, parent)
        return found

    def table(self, name: str) -> Table:
        """The values at one end of an edge table have no table of their own, and are given by a column `key`."""
        table = self.schema_.tables.get(name)
        return table if table and (name != self.tower or not table.edge) else Table(key=["key"])

    def group_of(self, rows: MetaPath, root: str = "") -> str:
        """The name of the rows at a path's end: the column by which they refer, after that of their parents."""
        names = (
            f"{step.name}.{self._ends(step)[0]}" if step.relation.is_edge_table else step.name for step in rows.steps
        )
        return " < ".join(filter(None, [root, *names]))

    def _ends(self, step: Step) -> list[str]:
        """An edge table's columns, the reader's first."""
        return (self.schema_.tables[step.name].edge or [])[:: 1 if step.to_source else -1]

    def _references(self, rows: MetaPath, root: str = "") -> list[Column]:
        """The columns that tie the rows along a path together, and all those of an edge table."""
        columns = []
        for level, step in enumerate(rows.steps):
            place = {"group": self.group_of(rows.head(level + 1), root), "relation": step.name, "root": root}
            reference = {"form": "parent", "within": self.group_of(rows.head(level), root)}
            if not step.relation.is_edge_table:
                referring = self._columns_of(rows.head(level + 1), step.reverse, root)[0]
                columns.append(referring.model_copy(update=reference))
                continue
            table = self.schema_.tables[step.name]
            readings = dict(table.readings)
            own, other = self._ends(step)
            columns.append(Column(table=step.name, column=own, reading=readings[own], **place, **reference))
            columns.append(Column(table=step.name, column=other, reading=readings[other], form="key", **place))
            if table.weight:
                columns.append(Column(table=step.name, column=table.weight, reading=NUMBER, form="number", **place))
        return columns

    def _columns_of(self, rows: MetaPath, step: Step, root: str = "") -> list[Column]:
        """The readings that make a relation of these rows. A date makes two: its calendar, and its table's numbers."""
        if step.relation.is_edge_table:
            return []
        name = step.relation.source
        table = self.schema_.tables[name]
        is_numeric = step.relation.holds_numbers or step.relation.holds_quantiles
        used = {(encoder.column, encoder.type) for encoder in self.manifest.encoders_of(step.relation)}
        columns = []
        for column, reading in table.readings:
            if (column, reading.type) not in used:
                continue
            own = relation_name(name, table, column, reading)
            kind = type_of(reading)
            if is_numeric or own == step.name:
                width = self.manifest.node_counts()[own] if kind.FORM == "vector" else 0
                place = {"group": self.group_of(rows, root), "root": root, "table": name, "column": column}
                columns.append(Column(**place, reading=reading, form=kind.FORM, relation=own, width=width))
        return columns


def _named(columns: list[Column], direct: Counter[str]) -> list[Column]:
    """An input is named like its column: `column`, or `table.column` in a related table. Clashes add a suffix.

    `direct` counts the ways in which each table refers to the target. What features add renames none of those.
    """
    nested = {column.group for column in columns if column.within or column.root}
    ways = direct + Counter(table for table, group in {(one.table, one.group) for one in columns} if group in nested)
    kinds: dict[str, list[tuple[str, ...]]] = {name: [("", "", "")] for name in OUTPUTS}
    for column in sorted(columns, key=lambda column: (column.form == "words", bool(column.reading.further))):
        table = column.table
        if column.group != table and (ways if column.group in nested else direct)[table] > 1:
            table += "[" + " < ".join(part.removeprefix(table + ".") for part in column.group.split(" < ")) + "]"
        stem = f"{table}.{column.column}" if column.group else column.column
        taken = kinds.setdefault(stem, [])
        # A composite key is another value than its first column.
        kind = column.group, "items" if column.form == "words" else column.form, column.sep, *column.reading.further
        if column.form == "words":
            kind = next((other for other in taken if other[:2] == kind[:2] and not re.search(r"\w", other[2])), kind)
        if kind not in taken:
            taken.append(kind)
        column.name = stem + (f"/{taken.index(kind) + 1}" if taken.index(kind) else "")
    return columns


def _odd(keys: pa.Array) -> list[str]:
    whole = keys.filter(pc.match_substring_regex(keys, f"^{WHOLE_NUMBER}$"))
    return keys.filter(pc.is_in(keys, pa.array(NULL_WORDS))).to_pylist() + whole[:1].to_pylist()
