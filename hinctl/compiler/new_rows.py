"""Reading rows that are to be scored, as a compiled graph's schema says."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from hinctl.columns.vector import vectors_as_block
from hinctl.compiler.attributes import Attribute, attributes_of, relation_name
from hinctl.compiler.blocks import vector_of
from hinctl.compiler.links import edge_weight
from hinctl.compiler.new_tables import NewTables, Rows
from hinctl.compiler.pairs import is_link
from hinctl.compiler.sentences import encoder_identity
from hinctl.compiler.values import mentions
from hinctl.data.cells import Cells
from hinctl.data.keys import check_key, joined, key_of, referring_text
from hinctl.data.kinship import descendants
from hinctl.data.loading import with_every_column
from hinctl.data.manifest import Manifest, numbers_of, quantiles_of
from hinctl.data.sources.source import Source
from hinctl.data.sql import Workspace
from hinctl.data.staging import Staged
from hinctl.errors import InputError
from hinctl.graph.attach import NewRows
from hinctl.schema.models import Reading, Schema, Table


@contextmanager
def explained() -> Iterator[None]:
    """The compiler's errors offer changes to the schema, which cannot help once a model is trained."""
    try:
        yield
    except InputError as error:
        note = "Rows need the columns that the model was trained on. The schema is fixed in the model: mend the rows."
        raise InputError(f"{error}\n{note}") from error


class RowReader:
    """`keys` are those that the model knows of each table."""

    def __init__(
        self, workspace: Workspace, manifest: Manifest, keys: Mapping[str, pa.ChunkedArray], rows: Rows, device: str
    ) -> None:
        self.workspace = workspace
        self.manifest = manifest
        self.keys = keys
        self.device = device
        self.schema = Schema.model_validate(manifest.settings)
        self.tables = NewTables(workspace, manifest, self.schema, rows)
        self.sizes = manifest.node_counts()
        # The tables that the model would read if they were given.
        self.optional: dict[str, Table] = {}

    def nodes(self, tables: dict[str, Table] | None = None) -> tuple[NewRows, pa.Table]:
        """The rows of these tables, and the first one's key columns as typed.

        By default they are the target and its descendants, and any other table that is given and joins those.
        """
        joins = self.schema.joins
        family = list(tables or descendants(self.manifest.target.table, joins))
        linked = [] if tables else descendants(family[0], [*joins, *((parent, child) for child, parent in joins)])
        others = {name: self._inputs_only(name) for name in linked if name not in family}
        staged_tables = self.stage_all(tables or {name: self._inputs_only(name) for name in family}, others)
        new = NewRows(family)
        for staged in staged_tables.values():
            read = self._read_pairs if staged.table.edge else self._read_rows
            read(staged, new)
        target = staged_tables[family[0]]
        return new, self.typed_keys(target, 0, target.count)

    def given_rows(self, names: list[str]) -> NewRows:
        """The rows of those of these tables that are given, in the columns whose values the model has kept.

        A table that has its key alone only names its rows.
        """
        new = NewRows([])
        for name in names:
            table = self._inputs_only(name)
            encoders = [encoder for encoder in self.manifest.encoders if encoder.table == name]
            relations = {encoder.column: self.manifest.relation(encoder.relation) for encoder in encoders}
            read = [
                column for column, one in relations.items() if len(self.keys[one.source]) and len(self.keys[one.target])
            ]
            if not (read if table.edge else len(self.keys[name])):
                continue
            if staged := self.tables.stage_if_given(
                name, with_every_column(table).model_copy(update={"key": [], "weight": None})
            ):
                is_list = not table.edge and not any(staged.has(column) for column in read if column not in table.key)
                columns = {column: of for column, of in (table.columns or {}).items() if column in read and not is_list}
                staged = self.tables.restated(staged, table.model_copy(update={"columns": columns}))
                if table.edge:
                    self._read_pairs(staged, new)
                else:
                    # Its key is read as references to it are, so that 341.0 is 341 in both.
                    as_referred = len(table.key) == 1 and self.reference(
                        staged, table.key[0], Reading(type="ref", ref=name)
                    )
                    self._read_rows(staged, new, as_referred or None)
        return new

    def stage_all(self, tables: dict[str, Table], optional: dict[str, Table]) -> dict[str, Staged]:
        """The table to score, then those that its rows are known by, and then those of `optional` that are given."""
        first, *others = tables
        self.tables.require(first, others)
        family = {name: self.tables.stage(name, table, is_scored=name == first) for name, table in tables.items()}
        task = self.schema.task
        labelled = set(others) & set(task.link) if task.label else set()
        for name in labelled:
            # Pairs that are marked as no link were never edges.
            if f"{task.label}".casefold() in (column.strip().casefold() for column in family[name].source.names):
                columns = [*tables[name].columns_read, f"{task.label}"]
                staged = family[name] = self.tables.stage(name, tables[name], columns)
                staged.keep_rows(f"FROM {staged.sql} WHERE {is_link(staged, task)}")
        self.optional = optional
        # A table can be read only through one that is: a district through its accounts.
        names = list(family)
        for name in names:
            for other in (other for join in self.schema.joins if name in join for other in join):
                if (
                    other in optional
                    and other not in family
                    and (given := self.tables.stage_if_given(other, optional[other]))
                ):
                    family[other] = given
                    names.append(other)
        return family

    def not_given(self) -> list[tuple[str, str]]:
        """Each table of children that a new parent would be read with, beside that parent's."""
        staged = self.tables.staged
        return [
            (child, parent)
            for child, parent in dict.fromkeys(self.schema.joins)
            if child in self.optional and child not in staged and parent in self.optional and parent in staged
        ]

    def typed_keys(self, staged: Staged, start: int, end: int) -> pa.Table:
        columns = ", ".join(staged[name].sql for name in staged.table.key) or "rowid + 1"
        keys = self.select(staged, columns, f"rowid >= {start} AND rowid < {end}")
        return keys.rename_columns(staged.table.key or ["row"])

    def select(self, staged: Staged, columns: str, where: str = "true") -> pa.Table:
        query = f"SELECT {columns} FROM {staged.sql} WHERE {where} ORDER BY rowid"
        return self.workspace.connection.sql(query).to_arrow_table()

    def end(self, staged: Staged, end: str, column: str | None = None) -> str:
        """SQL for the key that one end of an edge table names, in a `column` of another name if that is given."""
        reading = dict(staged.table.readings).get(end) or dict(self.schema.tables[staged.name].readings)[end]
        column = column or end
        return self.reference(staged, column, reading) if reading.ref else staged[column].text

    def _inputs_only(self, name: str) -> Table:
        """Without the label and the split, and for the target without its filter: every row given is scored."""
        table = self.schema.tables[name]
        used = {encoder.column for encoder in self.manifest.encoders if encoder.table == name}
        columns = {column: readings for column, readings in (table.columns or {}).items() if column in used}
        # The tables at the ends of links may share one file, and `where` tells them apart.
        is_scored = name == self.manifest.target.table and not self.schema.task.link
        return table.model_copy(update={"columns": columns, "where": None if is_scored else table.where})

    def _read_rows(self, staged: Staged, new: NewRows, own_key: str | None = None) -> None:
        check_key(staged, may_be_empty=True)
        # Row numbers are no identity, so these must match none in the graph, unless other rows refer to them by it.
        is_named = staged.table.key or any(parent == staged.name for _, parent in self.schema.joins)
        key = f"coalesce({(own_key or key_of(staged)) if is_named else 'NULL'}, 'new ' || rowid)"
        new.keys[staged.name] = self.select(staged, key)[0]

        def add(relation: str, rows: str) -> None:
            query = f"FROM ({rows}) JOIN (SELECT rowid AS source, {key} AS own FROM {staged.sql}) USING (source)"
            new.edges[relation] = self._edges(
                f"SELECT own AS source, key AS target, 1 AS weight {query} WHERE key IS NOT NULL"
            )

        for column, reading in staged.table.readings:
            if reading.ref:
                parents = f"SELECT rowid AS source, {self.reference(staged, column, reading)} AS key FROM {staged.sql}"
                add(relation_name(staged.name, staged.table, column, reading), parents)
        attributes = attributes_of(staged)
        for attribute in attributes:
            if attribute.atoms.value or attribute.atoms.values:
                add(attribute.name, mentions(attribute, once=not attribute.atoms.words))
            elif (attribute.atoms.vector or attribute.atoms.sentence) and attribute.name in self.sizes:
                column = self.select(staged, self.vector(attribute))[0]
                new.blocks[attribute.name] = vectors_as_block(column, self.sizes[attribute.name], np.float64)
        numbers = [attribute for attribute in attributes if attribute.atoms.number]
        for name in dict.fromkeys(attribute.block for attribute in numbers):
            self._read_numbers(staged, name, numbers, new)

    def _read_numbers(self, staged: Staged, name: str, attributes: list[Attribute], new: NewRows) -> None:
        """A column that is not among `attributes` is missing throughout."""
        given = {(attribute.column, attribute.reading.type): attribute.atoms.number for attribute in attributes}
        encoders = self.manifest.encoders_of(self.manifest.relation(name))
        numbers = (given.get((encoder.column, encoder.type)) or "NULL::DOUBLE" for encoder in encoders)
        block = np.column_stack([column.to_numpy() for column in self.select(staged, ", ".join(numbers)).columns])
        new.blocks[name] = block
        if name != numbers_of(staged.name):
            return
        parts = []
        for encoder, values in zip(encoders, block.T, strict=True):
            rows = np.flatnonzero(np.isfinite(values))
            atoms = pa.array(encoder.quantile_keys).take(np.searchsorted(encoder.cuts, values[rows]))
            sources = new.keys[staged.name].take(rows)
            parts.append(pa.table({"source": sources, "target": atoms, "weight": np.ones(len(rows))}))
        if quantiles_of(staged.name) in self.sizes:
            new.edges[quantiles_of(staged.name)] = pa.concat_tables(parts)

    def vector(self, attribute: Attribute) -> str:
        """SQL for a row's vector, which has to be as wide as the model's."""
        (encoder,) = self.manifest.encoders_of(self.manifest.relation(attribute.name))
        folder = attribute.reading.encoder
        trained = encoder.settings.get("encoder_files")
        if folder and trained and attribute.atoms.sentence and encoder_identity(folder) != trained:
            raise InputError(
                f"The sentence encoder in {folder} has changed since training. Restore it, or train again."
            )
        vector, width = vector_of(attribute, self.device)
        wanted = self.sizes[attribute.name]
        if width not in (0, wanted):
            raise attribute.table[attribute.column].error(f"has vectors of {width} entries. Give the model's {wanted}.")
        return vector

    def _read_pairs(self, staged: Staged, new: NewRows) -> None:
        ends = {attribute.column: attribute.atoms.parsed for attribute in attributes_of(staged)}
        source, target = (ends.get(column) or self.end(staged, column) for column in staged.table.edge or [])
        pairs = f"SELECT {source} AS source, {target} AS target, {edge_weight(staged)} AS weight FROM {staged.sql}"
        new.edges[staged.name] = self._edges(f"FROM ({pairs}) WHERE source IS NOT NULL AND target IS NOT NULL")

    def _edges(self, query: str) -> pa.Table:
        return self.workspace.connection.sql(
            f"SELECT source, target, weight::DOUBLE AS weight FROM ({query})"
        ).to_arrow_table()

    def reference(self, staged: Staged, column: str, reading: Reading) -> str:
        parent = None if reading.further else self._keys_of(f"{reading.ref}")
        return joined([referring_text(staged[name], parent) for name in (column, *reading.further)])

    def _keys_of(self, table: str) -> Cells:
        """The parent's table need not be given: the graph knows how its keys are spelt."""
        name = self.workspace.new_name("keys")
        self.workspace.connection.register(name, pa.table({"key": self.keys.get(table, pa.array([], pa.string()))}))
        return Staged(self.workspace, table, Table(), Source(table, f"FROM {name}", ["key"], []), None).columns[0]
