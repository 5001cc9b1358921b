"""Reading rows that are to be scored, as a compiled graph's schema says."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from hinctl.compiler.attributes import Attribute, attributes_of, relation_name
from hinctl.compiler.blocks import quantile_keys, vector_of
from hinctl.compiler.cells import Cells
from hinctl.compiler.keys import check_key, joined, key_of, referring_text
from hinctl.compiler.links import edge_weight
from hinctl.compiler.loading import load_table
from hinctl.compiler.sources.catalog import list_tables
from hinctl.compiler.sources.source import Source
from hinctl.compiler.sql import Database
from hinctl.compiler.staging import Staged
from hinctl.compiler.values import mentions
from hinctl.errors import InputError, listed, quoted
from hinctl.graph.attach import NewRows
from hinctl.graph.hin import Graph
from hinctl.schema.models import Reading, Schema, Table


class RowReader:
    def __init__(self, database: Database, graph: Graph, path: Path, device: str) -> None:
        self.database, self.graph, self.path, self.device = database, graph, path, device
        self.schema = Schema.model_validate(graph.manifest.settings)
        self.files: list[Path] = []

    def nodes(self) -> tuple[NewRows, pa.Table]:
        """The target table's rows with their descendants, and the target rows' key columns as they were typed."""
        names, new = self._family(), NewRows()
        if len(names) > 1 and not self.path.is_dir():
            remedy = "Give a folder with all of these tables; one may be a header with no rows."
            raise InputError(f"A row of {quoted(names[0])} is also known by its rows in {listed(names[1:])}. {remedy}")
        tables = [self.stage(name, self._inputs_only(name)) for name in names]
        for staged in tables:
            (self._read_pairs if staged.table.edge else self._read_rows)(staged, new)
        target = tables[0]
        columns = ", ".join(target[name].sql for name in target.table.key) or "rowid + 1"
        return new, self.select(target, columns).rename_columns(target.table.key or ["row"])

    def stage(self, name: str, table: Table, named: list[str] | None = None) -> Staged:
        """From the one file, or from the folder's file that the schema names or that is named like the table."""
        if not self.path.is_dir():
            table = table.model_copy(update={"source": str(self.path.absolute()), "sql": None})
        elif any(entry.name == name for entry in list_tables(self.path)) and not table.sql:
            is_there = table.source and any(self.path.glob(table.source.partition("#")[0]))
            table = table if is_there else table.model_copy(update={"source": None})
        read = [
            *table.key,
            *filter(None, [table.weight]),
            *(each for column, reading in table.readings for each in (column, *reading.further)),
        ]
        staged = load_table(self.database, self.path if self.path.is_dir() else Path(), name, table, named or read)
        for encoder in self.graph.manifest.encoders:
            if encoder.table == name and "spelling" in encoder.settings:
                staged.spellings[staged[encoder.column].name.casefold()] = encoder.settings["spelling"]
        self.files += staged.source.files
        return staged

    def select(self, staged: Staged, columns: str) -> pa.Table:
        return self.database.connection.sql(f"SELECT {columns} FROM {staged.sql} ORDER BY rowid").to_arrow_table()

    def end(self, staged: Staged, column: str) -> str:
        """SQL for the key that one end of an edge table names."""
        reading = dict(self.schema.tables[staged.name].readings)[column]
        return self._reference(staged, column, reading) if reading.ref else staged[column].text

    def _family(self) -> list[str]:
        names = [self.graph.target]
        # The list grows as it is read.
        for parent in names:
            children = (
                name for name, table in self.schema.tables.items() if parent in (each.ref for _, each in table.readings)
            )
            names += [name for name in children if name not in names]
        return names

    def _inputs_only(self, name: str) -> Table:
        """Without the label and the split, and for the target without its filter: every row given is scored."""
        table = self.schema.tables[name]
        used = {encoder.column for encoder in self.graph.manifest.encoders if encoder.table == name}
        columns = {column: readings for column, readings in (table.columns or {}).items() if column in used}
        return table.model_copy(
            update={"columns": columns, "where": None if name == self.graph.target else table.where}
        )

    def _read_rows(self, staged: Staged, new: NewRows) -> None:
        check_key(staged)
        # Row numbers are no identity, so these must match none in the graph.
        key = key_of(staged) if staged.table.key else "'new ' || rowid"
        new.keys[staged.name] = self.select(staged, key)[0]

        def add(relation: str, rows: str) -> None:
            query = f"FROM ({rows}) JOIN (SELECT rowid AS source, {key} AS own FROM {staged.sql}) USING (source)"
            new.edges[relation] = self._edges(
                f"SELECT own AS source, key AS target, 1 AS weight {query} WHERE key IS NOT NULL"
            )

        for column, reading in staged.table.readings:
            if reading.ref:
                parents = f"SELECT rowid AS source, {self._reference(staged, column, reading)} AS key FROM {staged.sql}"
                add(relation_name(staged, column, reading), parents)
        attributes = attributes_of(staged)
        for each in attributes:
            if each.atoms.value or each.atoms.values:
                add(each.name, mentions(each, once=not each.atoms.words))
            elif (each.atoms.vector or each.atoms.sentence) and each.name in self.graph.sizes:
                new.blocks[each.name] = self._vectors(each)
        if numbers := [each for each in attributes if each.atoms.number]:
            self._read_numbers(staged, numbers, new)

    def _read_numbers(self, staged: Staged, attributes: list[Attribute], new: NewRows) -> None:
        name, columns = (
            f"{staged.name}/numbers",
            self.select(staged, ", ".join(f"{each.atoms.number}" for each in attributes)),
        )
        new.blocks[name] = block = np.column_stack([column.to_numpy() for column in columns.columns])
        encoders, parts = [each for each in self.graph.manifest.encoders if each.relation == name], []
        for encoder, values in zip(encoders, block.T, strict=True):
            rows = np.flatnonzero(np.isfinite(values))
            atoms = pa.array(quantile_keys(encoder.column, encoder.cuts)).take(
                np.searchsorted(encoder.cuts, values[rows])
            )
            parts.append(
                pa.table({"source": new.keys[staged.name].take(rows), "target": atoms, "weight": np.ones(len(rows))})
            )
        if (quantiles := f"{staged.name}/quantiles") in self.graph.sizes:
            new.edges[quantiles] = pa.concat_tables(parts)

    def _vectors(self, attribute: Attribute) -> np.ndarray:
        (vector, width), wanted = vector_of(attribute, self.device), self.graph.sizes[attribute.name]
        if width not in (0, wanted):
            raise attribute.table[attribute.column].error(f"has vectors of {width} entries. Give the model's {wanted}.")
        column = self.select(attribute.table, vector)[0].combine_chunks()
        block = np.full((len(column), wanted), np.nan)
        block[column.is_valid().to_numpy(zero_copy_only=False)] = (
            column.flatten().to_numpy(zero_copy_only=False).reshape(-1, wanted)
        )
        return block

    def _read_pairs(self, staged: Staged, new: NewRows) -> None:
        ends = {each.column: each.atoms.parsed for each in attributes_of(staged)}
        source, target = (ends.get(column) or self.end(staged, column) for column in staged.table.edge or [])
        pairs = f"SELECT {source} AS source, {target} AS target, {edge_weight(staged)} AS weight FROM {staged.sql}"
        new.edges[staged.name] = self._edges(f"FROM ({pairs}) WHERE source IS NOT NULL AND target IS NOT NULL")

    def _edges(self, query: str) -> pa.Table:
        return self.database.connection.sql(
            f"SELECT source, target, weight::DOUBLE AS weight FROM ({query})"
        ).to_arrow_table()

    def _reference(self, staged: Staged, column: str, reading: Reading) -> str:
        parent = None if reading.further else self._keys_of(f"{reading.ref}")
        return joined([referring_text(staged[name], parent) for name in (column, *reading.further)])

    def _keys_of(self, table: str) -> Cells:
        """The parent's table need not be given: the graph knows how its keys are spelt."""
        name = self.database.new_name("keys")
        self.database.connection.register(name, pa.table({"key": self.graph.keys[table]}))
        return Staged(self.database, table, Table(), Source(table, f"FROM {name}", ["key"], []), None).columns[0]
