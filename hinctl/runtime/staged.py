"""Tables of any size and spelling to a network's inputs, a batch at a time. The compiler cleans and checks them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hinctl.columns import ATOMIZERS
from hinctl.compiler.attributes import Attribute
from hinctl.compiler.links import edge_weight
from hinctl.compiler.new_rows import RowReader, vectors_as_block
from hinctl.data.keys import ForeignKey, check_key, key_of
from hinctl.data.sql import literal
from hinctl.data.staging import Staged
from hinctl.progress import log
from hinctl.runtime.plain import Feed
from hinctl.runtime.signature import Column, Signature
from hinctl.schema.models import Table

CHUNK_ROWS, BATCH_ROWS = 32_768, 512
# A batch is padded to its longest text, so it has fewer rows where they would come to more characters than this.
BATCH_CHARACTERS = 1 << 21


class StagedFeeder:
    def __init__(self, signature: Signature, reader: RowReader, tables: dict[str, Table]) -> None:
        self.signature, self.reader, self.workspace = signature, reader, reader.workspace
        self.tables = reader.stage_family(tables)
        self.target = self.tables[signature.tower]
        if len(self.tables) > 1:
            check_key(self.target)
        groups = dict.fromkeys(each.group for each in signature.inputs)
        self.groups = {group: [each for each in signature.inputs if each.group == group] for group in groups}
        self.queries = {group: self._query(group, columns) for group, columns in self.groups.items()}

    def chunks(self) -> Iterator[tuple[pa.Table, Iterator[Feed]]]:
        """The key columns of some rows, as they were typed, and those rows' batches."""
        for start in range(0, self.target.count, CHUNK_ROWS):
            within = f"place >= {start} AND place < {start + CHUNK_ROWS}"
            parts = {
                group: self.workspace.connection.sql(f"FROM ({query}) WHERE {within}").to_arrow_table()
                for group, query in self.queries.items()
            }
            yield self.reader.typed_keys(self.target, start, start + CHUNK_ROWS), self._batches(parts, start)

    def _batches(self, parts: dict[str, pa.Table], start: int) -> Iterator[Feed]:
        places = {group: part["place"].to_numpy() - start for group, part in parts.items()}
        arrays = {
            column.name: places[group] if column.form == "parent" else _array(column, values)
            for group, part in parts.items()
            for column, values in zip(self.groups[group], part.columns[1:], strict=True)
        }
        count = len(parts[""])
        padded = max(_longest(part) * len(part) / count for part in parts.values())
        size = int(np.clip(BATCH_CHARACTERS // max(1, padded), 1, BATCH_ROWS))
        for first in range(0, count, size):
            feed = {}
            for group, columns in self.groups.items():
                rows = slice(*np.searchsorted(places[group], [first, first + size]))
                for each in columns:
                    feed[each.name] = (
                        arrays[each.name][rows] - first if each.form == "parent" else arrays[each.name][rows]
                    )
            yield feed

    def _query(self, group: str, columns: list[Column]) -> str:
        """Its first column is the `place` of a target row, in ascending order. Then comes one for each input."""
        staged = self.tables[columns[0].table]
        values = ", ".join(f"{self._value(staged, each)} AS v{index}" for index, each in enumerate(columns))
        if not group:
            return f"SELECT rowid AS place, {values} FROM {staged.sql}"
        parents, name = (
            f"SELECT rowid AS place, {key_of(self.target)} AS v0 FROM {self.target.sql}",
            self.workspace.new_name("related"),
        )
        related = f"SELECT {values}, rowid AS own FROM {staged.sql}"
        joined = f"SELECT * EXCLUDE own FROM ({parents}) JOIN ({related}) USING (v0) ORDER BY place, own"
        if strays := staged.count - self.workspace.value(f"CREATE TEMP TABLE {name} AS {joined}"):
            log.info("%s: rows that belong to no given row, and are ignored: %s.", group, f"{strays:,}")
        return f"FROM {name}"

    def _value(self, staged: Staged, column: Column) -> str:
        reading = column.reading
        if not column.relation:
            return "''"
        if staged.table.edge and column.form == "number":
            return f"{edge_weight(staged)}::DOUBLE"
        if reading.ref and column.form == "parent":
            return ForeignKey(staged, column.column, reading, self.target).value
        if reading.ref:
            return f"coalesce({self.reader.reference(staged, column.column, reading)}, '')"
        cells = staged[column.column]
        # Text that was encoded already enters as its vector.
        atoms = ATOMIZERS["vector" if column.form == "vector" and cells.is_list else reading.type](cells, reading)
        if column.form == "vector":
            attribute = Attribute(staged, column.column, reading, atoms, column.relation)
            return self.reader.vector(attribute)
        if column.form == "number":
            return f"coalesce({atoms.number}, 'NaN'::DOUBLE)"
        if column.form == "date":
            return f"coalesce(strftime({atoms.parsed}, '%Y-%m-%d %H:%M:%S.%f'), '')"
        if atoms.values:
            return f"coalesce(array_to_string({atoms.values}, {literal(column.sep or ' ')}), '')"
        return f"coalesce({atoms.value}, '')"


def _array(column: Column, values: pa.ChunkedArray) -> np.ndarray:
    if column.form != "vector":
        return values.to_numpy()
    block = vectors_as_block(values, column.width, np.float32)
    return np.where(block == np.inf, np.nan, block) if (block == np.inf).any() else block


def _longest(part: pa.Table) -> int:
    texts = (each for each in part.columns if pa.types.is_string(each.type))
    return sum(pc.max(pc.binary_length(each)).as_py() or 0 for each in texts)
