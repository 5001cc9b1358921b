"""Reading what a model of links is given: pairs to score, a list of sources, or tables with new rows and links."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from hinctl.compiler.new_rows import RowReader, explained
from hinctl.compiler.pairs import is_link
from hinctl.data.database import Database, places_of
from hinctl.data.loading import rows_meeting, users_sql
from hinctl.data.manifest import Relation
from hinctl.data.staging import Staged
from hinctl.errors import InputError, listed, quoted
from hinctl.graph.attach import NewRows, as_spelt
from hinctl.progress import log
from hinctl.schema.models import Schema, Table


class NewLinks:
    """Its results are by the predicted relation's number."""

    def __init__(self, reader: RowReader, known: Database) -> None:
        self.reader = reader
        self.known = known
        self.tables = reader.tables
        self.schema = reader.schema
        self.predicted = reader.manifest.predicted

    def pairs(self) -> dict[int, np.ndarray]:
        remedy = "Only --top takes new ones, in a folder."
        return {
            index: np.column_stack([self._nodes(staged, *end, remedy) for end in self._ends(index, columns)])
            for index, (staged, columns) in self._staged(lists_sources=False).items()
        }

    def known_sources(self) -> dict[int, np.ndarray]:
        """From one file, each once."""
        remedy = "For new ones give a folder that holds their links, their columns, or both."
        found = {}
        for index, (staged, columns) in self._staged(lists_sources=True).items():
            nodes = self._nodes(staged, *self._ends(index, columns)[0], remedy)
            found[index] = nodes[np.sort(np.unique(nodes, return_index=True)[1])]
        return found

    def rows(self) -> NewRows:
        """Those of every given table but the predicted ones."""
        with explained():
            return self.reader.given_rows([name for name in self.schema.tables if name not in self.schema.task.link])

    def links(self, time_of: Callable[[Staged], str]) -> dict[int, pa.Table]:
        """The `source` and `target` keys and the `time` of each given row. One with no target only names its source."""
        found = {}
        for index, relation in enumerate(self.predicted):
            described = self._described(relation)
            source, target = described.edge or []
            read = described.model_copy(
                update={"columns": None, "weight": None, "edge": None, "where": None, "key": []}
            )
            if not (staged := self.tables.stage_if_given(relation.name, read)):
                continue
            staged.table = described.model_copy(update={"source": staged.table.source})
            sources = self.reader.end(staged, source, self._source_column(staged, relation))
            targets = "NULL::VARCHAR"
            if len(staged.columns) > 1 or staged.has(target):
                targets = f"CASE WHEN {self._counts_as_link(staged)} THEN {self.reader.end(staged, target)} END"
            columns = f"{sources} AS source, {targets} AS target, ({time_of(staged)})::BIGINT AS time"
            given = self.reader.select(staged, columns)
            ends = {"source": relation.source, "target": relation.target}
            spelt = {end: as_spelt(self.known, node_type, given[end]) for end, node_type in ends.items()}
            found[index] = pa.table(spelt | {"time": given["time"]})
        return found

    def sources(self, new: NewRows, links: dict[int, pa.Table]) -> dict[int, pa.Array]:
        """The keys in the sources' own table, and then those that only links name."""
        found = {}
        for index, relation in enumerate(self.predicted):
            listed_keys = [new.keys[relation.source]] if relation.source in new.keys else []
            listed_keys += [links[index]["source"]] if index in links else []
            if listed_keys:
                chunks = [chunk for keys in listed_keys for chunk in keys.chunks]
                found[index] = pa.chunked_array(chunks, pa.string()).unique().drop_null()
        if not found:
            names = [name for one in self.predicted for name in (one.name, one.source) if name in self.schema.tables]
            remedy = f"Add one of the tables {listed(dict.fromkeys(names))}; keys alone will do."
            raise InputError(f"{self.tables.rows} names no source to recommend for. {remedy}")
        return found

    def _described(self, relation: Relation) -> Table:
        """As the user wrote it."""
        timing = self.reader.manifest.target.link_timing
        return (Schema.model_validate(timing.settings) if timing else self.schema).tables[relation.name]

    def _counts_as_link(self, staged: Staged) -> str:
        task = self.schema.task
        is_marked = is_link(staged, task) if task.label and staged.has(task.label) else "true"
        if not staged.table.where:
            return is_marked
        with users_sql(staged.name, "where"):
            kept = staged.workspace.new_name("kept")
            staged.workspace.run(f"CREATE TEMP TABLE {kept} AS {rows_meeting(staged, staged.table.where)}")
        return f"{is_marked} AND rowid IN (FROM {kept})"

    def _staged(self, lists_sources: bool) -> dict[int, tuple[Staged, list[str]]]:
        """The rows as each relation's whose columns they have, and those columns."""
        given = {}
        refusals = {}
        for index, relation in enumerate(self.predicted):
            described = self._described(relation)
            columns = described.edge or []
            plain = described.reader_settings(described.source) if described.source else Table()
            try:
                staged = self.tables.stage(
                    relation.name, plain, [] if lists_sources else columns, is_scored=not lists_sources
                )
                given[index] = staged, [self._source_column(staged, relation)] if lists_sources else columns
            except InputError as error:
                refusals[relation.name] = error
        if not given:
            refusal = next(iter(refusals.values()))
            raise (
                refusal
                if lists_sources
                else InputError(
                    f"{refusal}\nThese rows are read as pairs. For each source's best targets, add --top K."
                )
            )
        for name, reason in refusals.items():
            log.info("%s is left out. %s", name, reason)
        return given

    def _source_column(self, staged: Staged, relation: Relation) -> str:
        """The edge table's first end, or else the key of the sources' table."""
        first = (self.schema.tables[relation.name].edge or [])[0]
        key = self.schema.tables[relation.source].key if relation.source in self.schema.tables else []
        return next((name for name in (first, *key) if staged.has(name)), None) or staged[first].name

    def _ends(self, index: int, columns: list[str]) -> list[tuple[str, str, str]]:
        """Each column, the end that it stands for, and that end's node type."""
        relation = self.predicted[index]
        ends = self.schema.tables[relation.name].edge or []
        return list(zip(columns, ends, (relation.source, relation.target), strict=False))

    def _nodes(self, staged: Staged, column: str, end: str, node_type: str, remedy: str) -> np.ndarray:
        keys = self.reader.select(staged, self.reader.end(staged, end, column))[0]
        nodes = places_of(as_spelt(self.known, node_type, keys), self.known.keys[node_type])
        if len(missing := np.flatnonzero(nodes < 0)):
            value = f"{quoted(keys[missing[0]].as_py() or '')} (data row {missing[0] + 1})"
            raise staged[column].error(f"{value} is no {node_type} that the model knows. {remedy}")
        return nodes
