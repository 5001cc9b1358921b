"""Reading a `.hin` file's tables into memory."""

import numpy as np
import pyarrow as pa
import scipy
from duckdb import DuckDBPyConnection

from hinctl.data.database import Database, Matrix, as_cells
from hinctl.data.manifest import Manifest, Relation
from hinctl.data.sql import literal
from hinctl.data.store import edge_table, node_table, raw_table

CHUNK_ENTRIES = 1 << 22


class HinReader:
    def __init__(self, connection: DuckDBPyConnection, manifest: Manifest) -> None:
        self.connection = connection
        self.manifest = manifest
        self.keys: dict[str, pa.ChunkedArray] = {}
        # The file numbers rows as they came. Renumbering by key makes results independent of that order.
        self.numbers: dict[str, np.ndarray] = {}
        for index, node_type in enumerate(manifest.node_types):
            order = "unseen, key" if node_type.kind == "rows" else "id"
            nodes = self.table(f"FROM {node_table(index)} ORDER BY {order}")
            self.keys[node_type.name] = nodes["key"]
            self.numbers[node_type.name] = np.empty(node_type.count, np.int32)
            self.numbers[node_type.name][nodes["id"].to_numpy()] = np.arange(len(nodes))

    def database(self) -> Database:
        """With its unseen rows."""
        cells = {}
        for index, relation in enumerate(self.manifest.relations):
            read = self._block if relation.is_dense else self._edges
            cells[relation.name] = read(relation, self.table(f"FROM {edge_table(index)}"))
        return Database(self.manifest, self.keys, cells)

    def excluded_pairs(self) -> dict[str, Matrix]:
        """The cells of the relations that a link task never recommends."""
        return {
            name: self._edges(
                self.manifest.relation(name), self.table(f"FROM excluded_pairs WHERE relation = {literal(name)}")
            )
            for name in self.manifest.target.exclude
        }

    def raw_rows(self) -> tuple[dict[str, pa.Table], np.ndarray]:
        """The stored cells of each table, and the number of each of the target's rows there."""
        stored = {name: self.table(f"FROM {raw_table(index)}") for index, name in enumerate(self.manifest.raw_columns)}
        target = self.manifest.target.table
        tables = {name: stored[name].rename_columns(["#", *names]) for name, names in self.manifest.raw_columns.items()}
        return tables, self.numbers[target][stored[target]["id"].to_numpy()]

    def table(self, query: str) -> pa.Table:
        return self.connection.sql(query).to_arrow_table()

    def _edges(self, relation: Relation, stored: pa.Table) -> Matrix:
        sources = self.numbers[relation.source][stored["source"].to_numpy()]
        targets = self.numbers[relation.target][stored["target"].to_numpy()]
        weights = stored["weight"].to_numpy() if relation.weighted else np.ones(len(stored), np.float32)
        shape = len(self.keys[relation.source]), len(self.keys[relation.target])
        return scipy.sparse.csr_array((weights, (sources, targets)), shape)

    def _block(self, relation: Relation, stored: pa.Table) -> np.ndarray:
        rows = self.numbers[relation.source][stored["source"].to_numpy()]
        shape = len(self.keys[relation.source]), len(self.keys[relation.target])
        columns = [column.combine_chunks() for column in stored.columns[1:]]
        flat = [column.flatten() if pa.types.is_list(column.type) else column for column in columns]
        raw = np.column_stack([column.to_numpy(zero_copy_only=False) for column in flat]).reshape(len(rows), shape[1])
        block = np.full(shape, np.nan) if relation.holds_numbers else np.zeros(shape, np.float32)
        for chunk in np.array_split(np.arange(len(rows)), 1 + raw.size // CHUNK_ENTRIES):
            block[rows[chunk]] = as_cells(self.manifest, relation, raw[chunk])
        return block
