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
from hinctl.progress import log
from hinctl.runtime.plain import Feed
from hinctl.runtime.signature import Signature
from hinctl.schema.models import Table

CHUNK_ROWS, BATCH_ROWS = 32_768, 512
# A batch is padded to its longest text, so it has fewer rows where they would come to more characters than this.
BATCH_CHARACTERS = 1 << 21


# What each group's query starts with: its target row's place, its own number, and that of the row that it refers to.
PLACES = "place", "own", "parent"


class StagedFeeder:
    def __init__(self, signature: Signature, reader: RowReader, tables: dict[str, Table]) -> None:
        self.reader = reader
        self.workspace = reader.workspace
        self.tables = reader.stage_family(tables)
        self.target = self.tables[signature.tower]
        groups = dict.fromkeys(["", *(column.group for column in signature.inputs)])
        self.groups = {group: [column for column in signature.inputs if column.group == group] for group in groups}
        self.queries: dict[str, str] = {}
        for group, columns in self.groups.items():
            self.queries[group] = self._related(group, columns) if group else self._own(columns)

    def chunks(self) -> Iterator[tuple[pa.Table, Iterator[Feed]]]:
        """The key columns of some rows, as they were typed, and those rows' batches."""
        for start in range(0, self.target.count, CHUNK_ROWS):
            within = f"place >= {start} AND place < {start + CHUNK_ROWS}"
            parts = {
                group: self.workspace.connection.sql(
                    f"SELECT * EXCLUDE key FROM ({query}) WHERE {within}"
                ).to_arrow_table()
                for group, query in self.queries.items()
            }
            yield self.reader.typed_keys(self.target, start, start + CHUNK_ROWS), self._batches(parts, start)

    def _batches(self, parts: dict[str, pa.Table], start: int) -> Iterator[Feed]:
        places = {group: part["place"].to_numpy() - start for group, part in parts.items()}
        numbers = {group: part["own"].to_numpy() for group, part in parts.items()}
        arrays = {
            column.name: part["parent"].to_numpy()
            if column.form == "parent"
            else type_of(column.reading).from_arrow(values, column)
            for group, part in parts.items()
            for column, values in zip(self.groups[group], part.columns[len(PLACES) :], strict=True)
        }
        count = len(parts[""])
        padded = max(_longest(part) * len(part) / count for part in parts.values())
        size = int(np.clip(BATCH_CHARACTERS // max(1, padded), 1, BATCH_ROWS))
        for first in range(0, count, size):
            rows = {group: slice(*np.searchsorted(places[group], [first, first + size])) for group in self.groups}
            feed = {}
            for column in (column for columns in self.groups.values() for column in columns):
                feed[column.name] = arrays[column.name][rows[column.group]]
                if column.form == "parent" and len(feed[column.name]):
                    feed[column.name] = feed[column.name] - numbers[column.within][rows[column.within].start]
            yield feed

    def _own(self, columns: list[Column]) -> str:
        places = ", ".join(f"rowid AS {name}" for name in PLACES)
        return f"SELECT {places}, {self._values(self.target, columns)} FROM {self.target.sql}"

    def _related(self, group: str, columns: list[Column]) -> str:
        """Its rows that belong to a given row, in the order of those. The first column is the one that refers."""
        staged = self.tables[columns[0].table]
        within = columns[0].within
        check_key(self._table_of(within))
        parents = f"SELECT place, own AS parent, key AS v0 FROM ({self.queries[within]})"
        related = f"SELECT {self._values(staged, columns)}, rowid AS given FROM {staged.sql}"
        joined = f"SELECT * EXCLUDE given FROM ({parents}) JOIN ({related}) USING (v0) ORDER BY parent, given"
        name = self.workspace.new_name("related")
        if strays := staged.count - self.workspace.value(f"CREATE TEMP TABLE {name} AS {joined}"):
            log.info("%s: rows that belong to no given row, and are ignored: %s.", group, f"{strays:,}")
        return f"SELECT place, rowid AS own, * EXCLUDE place FROM {name}"

    def _table_of(self, group: str) -> Staged:
        return self.tables[self.groups[group][0].table] if group else self.target

    def _values(self, staged: Staged, columns: list[Column]) -> str:
        values = (f"{self._value(staged, column)} AS v{index}" for index, column in enumerate(columns))
        return f"{', '.join(values)}, {key_of(staged)} AS key"

    def _value(self, staged: Staged, column: Column) -> str:
        reading = column.reading
        if not column.relation:
            return "''"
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
