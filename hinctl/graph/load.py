"""Reading a `.hin` file into memory."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection
from scipy import sparse

from hinctl.data.manifest import Manifest, Relation
from hinctl.data.store import edge_table, node_table, open_hin
from hinctl.graph.hin import Examples, Graph, both_ways
from hinctl.graph.newcomers import with_steady_hubs

# A standardised number is held within this many deviations, so that one outlier cannot drown a row.
LARGEST_DEVIATION = 5.0
CHUNK_ENTRIES = 1 << 22


def load_graph(path: Path) -> Graph:
    """The graph that training sees: no unseen rows, and no test labels."""
    with open_hin(path) as (database, manifest):
        return _Reader(database, manifest, with_unseen=False).graph()


def load_for_evaluation(path: Path) -> tuple[Graph, Examples]:
    """The graph with its unseen rows attached, and the test labels. Only `evaluate` calls this.

    Test rows may hold classes that no other row has. Those get columns after the known ones.
    """
    with open_hin(path) as (database, manifest):
        reader = _Reader(database, manifest, with_unseen=True)
        return with_steady_hubs(reader.graph()), reader.examples("test")


class _Reader:
    def __init__(self, database: DuckDBPyConnection, manifest: Manifest, with_unseen: bool) -> None:
        self.database, self.manifest = database, manifest
        self.keys: dict[str, pa.ChunkedArray] = {}
        # The file numbers rows as they came. Renumbering by key makes results independent of that order.
        self.numbers: dict[str, np.ndarray] = {}
        for index, node_type in enumerate(manifest.node_types):
            order = "unseen, key" if node_type.kind == "rows" else "id"
            nodes = self._table(f"FROM {node_table(index)} WHERE {with_unseen} OR NOT unseen ORDER BY {order}")
            self.keys[node_type.name] = nodes["key"]
            self.numbers[node_type.name] = np.full(node_type.count, -1, np.int32)
            self.numbers[node_type.name][nodes["id"].to_numpy()] = np.arange(len(nodes))

    def graph(self) -> Graph:
        arcs = []
        for index, relation in enumerate(self.manifest.relations):
            stored = self._table(f"FROM {edge_table(index)}")
            arcs += both_ways(relation, (self._block if relation.kind == "dense" else self._edges)(relation, stored))
        return Graph(self.manifest, self.keys, arcs, self.examples("train"), self.examples("valid"))

    def examples(self, part: str) -> Examples:
        prefix = "test_" * (part == "test")
        if self.manifest.target.kind == "link":
            return self._pairs(f"{prefix}pairs", part)
        # A row whose list of labels is empty is labelled too: it is in no class.
        targets = self._table(f"FROM data.targets WHERE part = '{part}' AND label IS NOT NULL")
        numbers = self.numbers[self.manifest.target.table]
        unsorted = numbers[targets["id"].to_numpy()].astype(np.int64)
        order = np.argsort(unsorted)
        rows = unsorted[order]
        groups = None if targets["together"].null_count else targets["together"].to_numpy()[order]
        if self.manifest.target.kind == "regress":
            return Examples(rows, targets["label"].to_numpy()[order, None], groups)
        stored = self._table(f"SELECT id, label FROM {prefix}labels JOIN split USING (id) WHERE part = '{part}'")
        labels = stored["label"].combine_chunks().dictionary_encode()
        names, classes = labels.dictionary.to_pylist(), self.manifest.target.classes
        column_of = {name: column for column, name in enumerate([*classes, *sorted(set(names) - set(classes))])}
        columns = np.array([column_of[name] for name in names], np.int64)[labels.indices.to_numpy()]
        members = np.zeros((len(rows), len(column_of)), bool)
        members[np.searchsorted(rows, numbers[stored["id"].to_numpy()]), columns] = True
        return Examples(rows, members, groups)

    def _pairs(self, table: str, part: str) -> Examples:
        parts, query = [], f"SELECT source, target, label FROM {table} WHERE part = '{part}' AND relation = ?"
        for index, relation in enumerate(self.manifest.predicted):
            sources, targets, labels = self.database.execute(query, [relation.name]).fetchnumpy().values()
            ends = self.numbers[relation.source][sources], self.numbers[relation.target][targets]
            parts.append(np.column_stack([np.full(len(labels), index), *ends, labels]).astype(np.int64))
        pairs = np.concatenate(parts)
        return Examples(pairs[:, :3], pairs[:, 3:] > 0).take(np.lexsort(pairs.T))

    def _table(self, query: str) -> pa.Table:
        return self.database.sql(query).to_arrow_table()

    def _edges(self, relation: Relation, stored: pa.Table) -> sparse.csr_array:
        sources = self.numbers[relation.source][stored["source"].to_numpy()]
        targets = self.numbers[relation.target][stored["target"].to_numpy()]
        weights = stored["weight"].to_numpy() if relation.weighted else np.ones(len(stored), np.float32)
        present = (sources >= 0) & (targets >= 0) & (weights != 0)
        shape = len(self.keys[relation.source]), len(self.keys[relation.target])
        return sparse.csr_array((weights[present], (sources[present], targets[present])), shape)

    def _block(self, relation: Relation, stored: pa.Table) -> np.ndarray:
        rows = self.numbers[relation.source][stored["source"].to_numpy()]
        columns = [column.combine_chunks() for column in stored.columns[1:]]
        flat = [column.flatten() if pa.types.is_list(column.type) else column for column in columns]
        block = np.zeros((len(self.keys[relation.source]), len(self.keys[relation.target])), np.float32)
        raw = np.column_stack([column.to_numpy(zero_copy_only=False) for column in flat]).reshape(
            len(rows), block.shape[1]
        )
        for chunk in np.array_split(np.flatnonzero(rows >= 0), 1 + raw.size // CHUNK_ENTRIES):
            block[rows[chunk]] = standardised(self.manifest, relation.name, raw[chunk])
        return block


def standardised(manifest: Manifest, relation: str, raw: np.ndarray) -> np.ndarray:
    """Rows of a dense block as models read them. A missing value is the mean."""
    encoders = [encoder for encoder in manifest.encoders if encoder.relation == relation]
    mean, scale = np.concatenate([[encoder.mean, encoder.scale] for encoder in encoders], axis=1)
    return np.where(np.isfinite(raw), (raw / scale - mean / scale).clip(-LARGEST_DEVIATION, LARGEST_DEVIATION), 0)
