"""A feature: a number about a row, from its own cells, a parent's, or an aggregate over the rows along a meta-path."""

import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import TypeAdapter

from hinctl.data.manifest import Manifest
from hinctl.graph.metapaths import MetaPath, Step
from hinctl.graph.selection import Selection

Aggregate = Literal["count", "sum", "mean", "min", "max", "std", "range", "distinct"]
Operator = Literal["-", "*", "/"]


@dataclass(frozen=True)
class Cell:
    """What is read along `step` from the row that a feature's path has reached after `level` steps."""

    level: int
    step: Step
    # number: entry `index` of a dense block, whose name is `key`. code: which key or category it has, as a number.
    # indicator: whether it has `key`. size: how many items or words it has. weight: of an edge table's row.
    # parent: the feature `inner` of the row there. label: output `index` of peers' labels, which a student stores.
    kind: Literal["number", "code", "indicator", "size", "weight", "parent", "label"]
    key: str = ""
    index: int = 0
    inner: "Feature | None" = None

    @property
    def leaf(self) -> "Cell":
        """The cell that is read in the end, if parents are followed."""
        return self.inner.cells[0].leaf if self.inner and self.inner.cells else self


@dataclass(frozen=True)
class Window:
    """The last rows of a series, up to the row itself: those with its parent, in the order of a date."""

    rows: int
    date: Cell


@dataclass(frozen=True)
class Feature:
    # To the rows that are aggregated, along steps that each lead to many. Empty for the row itself.
    path: MetaPath
    # None for a count of rows. Two are joined by the operator.
    cells: tuple[Cell, ...] = ()
    aggregate: Aggregate | None = None
    operator: Operator | None = None
    # With a window, the path leads to the row's parent and back.
    window: Window | None = None

    @property
    def is_own(self) -> bool:
        """Whether the row's own columns give it."""
        return not self.aggregate and not any(cell.inner for cell in self.cells)

    @property
    def is_aggregated(self) -> bool:
        return bool(self.aggregate) or any(cell.inner and cell.inner.is_aggregated for cell in self.cells)

    @property
    def is_categorical(self) -> bool:
        return not self.is_aggregated and self.cells[0].leaf.kind == "code"

    @property
    def is_from_labels(self) -> bool:
        return any(cell.leaf.kind == "label" for cell in self.cells)

    def reads_siblings(self, target: str) -> bool:
        """Whether it aggregates a parent's rows in the target's table."""
        inner = [cell.inner for cell in self.cells if cell.inner]
        return any(target in one.path.node_types[1:] or one.reads_siblings(target) for one in inner)

    @property
    def has_window(self) -> bool:
        return bool(self.window) or any(cell.inner.has_window for cell in self.cells if cell.inner)

    @property
    def steps(self) -> list[Step]:
        """All that lead from one row to another."""
        to_parents = [step for cell in self.cells if cell.inner for step in (cell.step, *cell.inner.steps)]
        return list(dict.fromkeys([*self.path.steps, *to_parents]))

    def is_in(self, selection: Selection, taken: int = 0) -> bool:
        """Whether its relations are on and within the depth, and its columns on. `taken` steps have led to its row."""
        return (
            taken + self.path.length <= selection.depth
            and all(step.name in selection.edges for step in self.steps)
            and all(
                cell.inner.is_in(selection, taken + cell.level + 1) if cell.inner else selection.reads(cell.step)
                for cell in self.cells
            )
        )

    def name(self, manifest: Manifest, before: tuple[str, ...] = ()) -> str:
        """As in `max(invoice.line.price)`. `before` names the parents that lead to its row."""
        if self.window and self.aggregate:
            column = ".".join((*before, self.cells[0].key))
            series = (
                f"last {self.window.rows} of its {_table_name(manifest, self.path.steps[0])} by {self.window.date.key}"
            )
            return f"{self.aggregate}({column}, {series})"
        tables = (*before, *(_table_name(manifest, step) for step in self.path.steps))
        cells = [_cell_name(manifest, cell, tables[: len(before) + cell.level]) for cell in self.cells]
        term = f" {self.operator} ".join(cells) or ".".join(tables)
        if not self.aggregate:
            return term
        is_indicator = bool(self.cells) and self.cells[0].leaf.kind == "indicator"
        aggregate = {"mean": "share", "sum": "count"}[self.aggregate] if is_indicator else self.aggregate
        return f"{aggregate}({term})"


_STORED = TypeAdapter(list[Feature])


def as_array(features: list[Feature]) -> np.ndarray:
    """For a model's file."""
    return np.frombuffer(zlib.compress(_STORED.dump_json(features, exclude_defaults=True)), np.uint8)


def from_array(stored: np.ndarray) -> list[Feature]:
    return _STORED.validate_json(zlib.decompress(stored.tobytes()))


def _column_name(step: Step) -> str:
    return step.name.removeprefix(step.relation.source + ".")


def _table_name(manifest: Manifest, step: Step) -> str:
    """Of the rows that a step leads to, with its column where that alone tells it from another."""
    relation = step.relation
    if relation.is_edge_table:
        return f"{relation.name}[reversed]" if relation.source == relation.target and not step.to_source else step.name
    twins = sum((other.source, other.target) == (relation.source, relation.target) for other in manifest.relations)
    is_plain = twins == 1 and relation.source != relation.target
    if step.to_source:
        return relation.target if is_plain and relation.is_foreign_key else _column_name(step)
    return relation.source if is_plain else f"{relation.source}[{_column_name(step)}]"


def _cell_name(manifest: Manifest, cell: Cell, tables: tuple[str, ...]) -> str:
    step = cell.step
    if step.relation.is_edge_table:
        tables = (*tables, _table_name(manifest, step))
    if cell.inner:
        parent = step.sender if step.relation.is_edge_table else _table_name(manifest, step)
        return cell.inner.name(manifest, (*tables, parent))
    if cell.kind == "weight" or step.relation.holds_numbers:
        column = cell.key
    elif step.is_dense:
        column = f"{_column_name(step)}[{cell.index}]"
    else:
        column = step.sender if step.relation.is_edge_table else _column_name(step)
    name = ".".join((*tables, column))
    if cell.kind == "size":
        return f"count({name})"
    return f"{name} = {cell.key or '(missing)'}" if cell.kind == "indicator" else name
