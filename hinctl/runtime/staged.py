"""Tables of any size and spelling to a network's inputs, a batch at a time. The compiler cleans and checks them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hinctl.columns import COLUMN_TYPES, type_of
from hinctl.columns.base import Column
from hinctl.compiler.attributes import Attribute
from hinctl.compiler.links import edge_weight
from hinctl.compiler.new_rows import RowReader
from hinctl.data.keys import ForeignKey, check_key, key_of
from hinctl.data.staging import Staged
from hinctl.features.candidates import LONGEST_PATH
from hinctl.progress import log
from hinctl.runtime.batches import RowTree
from hinctl.runtime.plain import Feed, no_rows
from hinctl.runtime.signature import Signature
from hinctl.schema.models import Table

CHUNK_ROWS, BATCH_ROWS = 32_768, 512
# A batch is padded to its longest text, so it has fewer rows where they would come to more characters than this.
BATCH_CHARACTERS = 1 << 21

# What each group's query starts with: its root row's place, its own number, and that of the row that it refers to.
PLACES = "place", "own", "parent"

Groups = dict[str, list[Column]]


class StagedFeeder:
    def __init__(self, signature: Signature, reader: RowReader, tables: dict[str, Table]) -> None:
        self.reader = reader
        self.workspace = reader.workspace
        self.tables = reader.stage_all(tables, signature.optional_tables)
        self.target = self.tables[signature.tower]
        self.inputs = signature.inputs
        self.groups: Groups = {}
        self.queries: dict[str, str] = {}
        for group in dict.fromkeys(["", *(column.group for column in signature.inputs)]):
            columns = [column for column in signature.inputs if column.group == group]
            is_root = columns[0].form != "parent"
            if columns[0].table in self.tables and (is_root or columns[0].within in self.groups):
                self.groups[group] = columns
                self.queries[group] = self._own(columns) if is_root else self._related(group, columns)
        # Each batch takes the parents that it names, so those stay in memory.
        roots = [group for group, columns in self.groups.items() if group and columns[0].form != "parent"]
        self.parents = {root: self._tree(self._parts(root, "true")) for root in roots}

    def chunks(self) -> Iterator[tuple[pa.Table, Iterator[Feed]]]:
        """The key columns of some rows, as they were typed, and those rows' batches."""
        for start in range(0, self.target.count, CHUNK_ROWS):
            parts = self._parts("", f"place >= {start} AND place < {start + CHUNK_ROWS}")
            yield self.reader.typed_keys(self.target, start, start + CHUNK_ROWS), self._batches(parts)

    def _parts(self, root: str, where: str) -> dict[str, pa.Table]:
        queries = {group: query for group, query in self.queries.items() if self.groups[group][0].root == root}
        return {
            group: self.workspace.connection.sql(f"SELECT * EXCLUDE key FROM ({query}) WHERE {where}").to_arrow_table()
            for group, query in queries.items()
        }

    def _tree(self, parts: dict[str, pa.Table]) -> RowTree:
        arrays = {}
        for group, part in parts.items():
            for column, values in zip(self.groups[group], part.columns[len(PLACES) :], strict=True):
                if column.form == "parent":
                    arrays[column.name] = part["parent"].to_numpy() - parts[column.within]["own"].to_numpy()[:1].sum()
                else:
                    arrays[column.name] = type_of(column.reading).from_arrow(values, column)
        return RowTree({group: self.groups[group] for group in parts}, arrays)

    def _batches(self, parts: dict[str, pa.Table]) -> Iterator[Feed]:
        tree = self._tree(parts)
        count = len(parts[""])
        padded = max(_longest(part) * len(part) / count for part in parts.values())
        size = int(np.clip(BATCH_CHARACTERS // max(1, padded), 1, BATCH_ROWS))
        not_given = {column.name: no_rows(column) for column in self.inputs if column.root}
        for first in range(0, count, size):
            yield self._with_parents(not_given | tree.take(np.arange(first, min(count, first + size))))

    def _with_parents(self, feed: Feed) -> Feed:
        """Each round adds the parents of the rows that the last one added."""
        counts = dict.fromkeys(self.parents, 0)
        for _ in range(LONGEST_PATH + 1):
            for root, tree in self.parents.items():
                naming = [column for column in self.inputs if column.reading.ref == root and column.form == "key"]
                rows = tree.places(np.concatenate([feed[column.name] for column in naming]))
                if len(rows) > counts[root]:
                    counts[root] = len(rows)
                    feed |= tree.take(rows)
        return feed

    def _own(self, columns: list[Column]) -> str:
        staged = self.tables[columns[0].table]
        if columns[0].root:
            check_key(staged, may_be_empty=True)
        places = ", ".join(f"rowid AS {name}" for name in PLACES)
        return f"SELECT {places}, {self._values(staged, columns)} FROM {staged.sql}"

    def _related(self, group: str, columns: list[Column]) -> str:
        """Its rows that belong to a given row, in the order of those. The first column is the one that refers."""
        staged = self.tables[columns[0].table]
        within = columns[0].within
        check_key(self._table_of(within), may_be_empty=True)
        parents = f"SELECT place, own AS parent, key AS v0 FROM ({self.queries[within]})"
        related = f"SELECT {self._values(staged, columns)}, rowid AS given FROM {staged.sql}"
        joined = f"SELECT * EXCLUDE given FROM ({parents}) JOIN ({related}) USING (v0) ORDER BY parent, given"
        name = self.workspace.new_name("related")
        strays = staged.count - self.workspace.value(f"CREATE TEMP TABLE {name} AS {joined}")
        if strays and not columns[0].root and not self.reader.tables.is_stored:
            log.info("%s: rows that belong to no given row, and are ignored: %s.", group, f"{strays:,}")
        return f"SELECT place, rowid AS own, * EXCLUDE place FROM {name}"

    def _table_of(self, group: str) -> Staged:
        return self.tables[self.groups[group][0].table]

    def _values(self, staged: Staged, columns: list[Column]) -> str:
        values = (f"{self._value(staged, column)} AS v{index}" for index, column in enumerate(columns))
        return f"{', '.join(values)}, {key_of(staged)} AS key"

    def _value(self, staged: Staged, column: Column) -> str:
        reading = column.reading
        if not column.relation:
            return f"coalesce({key_of(staged)}, '')" if column.root else "''"
        if staged.table.edge and column.form == "number":
            return f"{edge_weight(staged)}::DOUBLE"
        if reading.ref and column.form == "parent":
            return ForeignKey(staged, column.column, reading, self._table_of(column.within)).value
        if reading.ref:
            return f"coalesce({self.reader.reference(staged, column.column, reading)}, '')"
        cells = staged[column.column]
        # Text that was encoded already enters as its vector.
        kind = COLUMN_TYPES["vector"] if column.width and cells.is_list else type_of(reading)
        atoms = kind.atomize(cells, reading)
        if column.width:
            return self.reader.vector(Attribute(staged, column.column, reading, atoms, column.relation))
        return kind.input_sql(atoms, column)


def _longest(part: pa.Table) -> int:
    texts = (column for column in part.columns if pa.types.is_string(column.type))
    return sum(pc.max(pc.binary_length(column)).as_py() or 0 for column in texts)
