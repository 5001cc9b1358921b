"""The typed, keyed tables of a `.hin` file, in memory. They know nothing of labels or of the split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from hinctl.data.manifest import Manifest, Relation

# A SciPy CSR array, or a NumPy array for a dense block. SciPy ships no types to form the union from.
Matrix: TypeAlias = Any
# For each node type, a truth value for each node.
Masks = Mapping[str, np.ndarray]


@dataclass
class NewCells:
    """What is added to a database, by relation and in its numbering."""

    # Sources, targets and weights.
    edges: dict[str, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = field(default_factory=dict)
    # Rows, and their part of the block in the form of `Database.cells`.
    blocks: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def add_edges(
        self, name: str, from_source: bool, ones: np.ndarray, others: np.ndarray, weights: np.ndarray
    ) -> None:
        self.edges.setdefault(name, []).append((ones, others, weights) if from_source else (others, ones, weights))


@dataclass(frozen=True)
class Rewritten:
    """The rows whose columns are given anew, and those of them whose rows in edge tables are too."""

    rows: Masks
    with_edges: Masks

    def holds(self, relation: Relation, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each edge: a column belongs to its row, and a row of an edge table to both of its ends."""
        # The place after the last is where an unknown key's -1 leads.
        if not relation.is_edge_table:
            return np.append(self.rows[relation.source], False)[sources]
        of_source, of_target = (np.append(self.with_edges[end], False) for end in (relation.source, relation.target))
        return of_source[sources] | of_target[targets]


@dataclass(frozen=True)
class Database:
    manifest: Manifest
    # Each table's keys and each column's distinct values, in order. Those that training does not see come last.
    keys: dict[str, pa.ChunkedArray]
    # For each relation, its table's rows by what they hold. Keys and values are sparse. Numbers and dates are raw,
    # and NaN where missing. Vectors are large and no model reads them raw, so they are kept standardised.
    cells: dict[str, Matrix]

    @classmethod
    def blank(cls, manifest: Manifest, keys: dict[str, pa.ChunkedArray]) -> Self:
        """With no cells. A type that `keys` lacks has no nodes."""
        keys = {name: keys.get(name, pa.chunked_array([], pa.string())) for name in manifest.node_counts()}
        cells = {}
        for relation in manifest.relations:
            if relation.is_dense:
                keys[relation.target] = pa.chunked_array(
                    [pa.nulls(manifest.node_counts()[relation.target], pa.string())]
                )
            shape = len(keys[relation.source]), len(keys[relation.target])
            if relation.holds_numbers:
                cells[relation.name] = np.full(shape, np.nan)
            else:
                blank = np.zeros if relation.is_dense else scipy.sparse.csr_array
                cells[relation.name] = blank(shape, dtype=np.float32)
        return cls(manifest, keys, cells)

    def seen_part(self) -> Self:
        """Without the rows and values that training does not see."""
        seen = self.manifest.seen_counts()
        if seen == {name: len(keys) for name, keys in self.keys.items()}:
            return self
        cells = {
            relation.name: self.cells[relation.name][: seen[relation.source], : seen[relation.target]]
            for relation in self.manifest.relations
        }
        return type(self)(self.manifest, {name: keys[: seen[name]] for name, keys in self.keys.items()}, cells)

    def with_rows(self, keys: dict[str, pa.ChunkedArray], new: NewCells, rewritten: Rewritten | None = None) -> Self:
        """`keys` start with this database's own. A `rewritten` row loses its old cells in the relations of `new`."""
        cells: dict[str, Matrix] = {}
        for relation in self.manifest.relations:
            old = self.cells[relation.name]
            shape = len(keys[relation.source]), len(keys[relation.target])
            if relation.is_dense:
                missing = np.nan if relation.holds_numbers else 0
                block = np.pad(old, ((0, shape[0] - len(old)), (0, 0)), constant_values=missing)
                if relation.name in new.blocks:
                    if rewritten:
                        block[rewritten.rows[relation.source]] = missing
                    rows, values = new.blocks[relation.name]
                    block[rows] = values
                cells[relation.name] = block
                continue
            edges = old.tocoo()
            entries = [edges.row, edges.col, edges.data]
            if relation.name in new.edges:
                stays = ~rewritten.holds(relation, edges.row, edges.col) if rewritten else slice(None)
                both = zip(entries, *new.edges[relation.name], strict=True)
                entries = [np.concatenate([before[stays], *added]) for before, *added in both]
            cells[relation.name] = scipy.sparse.csr_array((entries[2], (entries[0], entries[1])), shape, np.float32)
        return type(self)(self.manifest, keys, cells)


def as_cells(manifest: Manifest, relation: Relation, raw: np.ndarray) -> np.ndarray:
    """Raw rows of a dense block, as a database keeps them."""
    return raw if relation.holds_numbers else manifest.standardised(relation, raw)


def places_of(keys: pa.ChunkedArray | pa.Array, among: pa.ChunkedArray | pa.Array) -> np.ndarray:
    """Each key's place, or -1."""
    return pc.index_in(keys, value_set=among).fill_null(-1).to_numpy().astype(np.int64)
