"""Putting rows that are to be scored into a graph, by their keys and values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hinctl.data.database import Database, Masks, NewCells, Rewritten, as_cells, places_of
from hinctl.data.manifest import Manifest
from hinctl.data.spelling.keys import other_spellings, spelling_of
from hinctl.graph.hin import Graph

Ends = dict[str, tuple[np.ndarray, np.ndarray]]


class Reach(NamedTuple):
    """Each of `starts`, a row of the table `start` or -1, leads to the row beside it in `ends`."""

    start: str
    starts: np.ndarray
    end: str
    ends: np.ndarray


@dataclass
class NewRows:
    """Rows of the target table, of the tables that descend from it, and of any others that were given."""

    # The names of the target and of its descendants.
    family: list[str]
    # For each table of nodes: its rows' keys.
    keys: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    # For each sparse relation of these tables: the keys `source` and `target`, and a `weight`.
    edges: dict[str, pa.Table] = field(default_factory=dict)
    # For each dense one: the raw values, NaN where missing, in the order of `keys`.
    blocks: dict[str, np.ndarray] = field(default_factory=dict)
    # Node types, each with further keys that are to be nodes although they have no row.
    named: list[tuple[str, pa.ChunkedArray]] = field(default_factory=list)


def attach(database: Database, new: NewRows) -> tuple[Graph, np.ndarray, dict[str, int]]:
    """The graph with these rows, each new row's number in the first table, and each relation's count of unknown keys.

    A row whose key the database has takes that node's place, and the rows that descended from the old one are cut off.
    A known parent takes its given columns and keeps its children. A new one brings the children that are given.
    """
    keys, numbers, ends = _numbered(database, new)
    table = new.family[0]
    replaced = {name: np.zeros(len(of_type), bool) for name, of_type in keys.items()}
    replaced[table][numbers[table]] = True
    _spread(_descents(database, new.family, ends), replaced)
    written = _with_parents(database, new.family, numbers, ends, replaced)
    cells, unknown = _new_cells(database, new, numbers, ends, written)
    return Graph.of(database.with_rows(keys, cells, written), replaced), numbers[table], dict(+unknown)


def with_given_rows(database: Database, new: NewRows) -> tuple[Database, Counter[str]]:
    """For links: every given row takes its key's place, and the rows of edge tables add to those that are there."""
    keys, numbers, ends = _numbered(database, new)
    given = {name: np.isin(np.arange(len(of_type)), numbers.get(name, [])) for name, of_type in keys.items()}
    every = {name: np.ones_like(marked) for name, marked in given.items()}
    cells, unknown = _new_cells(database, new, numbers, ends, Rewritten(given, every))
    for relation in database.manifest.relations:
        if not len(database.keys[relation.target]):
            # The model kept none of these values, and does not read them.
            del unknown[relation.name]
        elif relation.is_edge_table and relation.name in cells.edges:
            ((sources, targets, weights),) = cells.edges[relation.name]
            unknown[relation.name] = len(new.edges[relation.name]) - len(sources)
            width = len(keys[relation.target])
            old = database.cells[relation.name].tocoo()
            is_new = ~np.isin(sources * width + targets, old.row.astype(np.int64) * width + old.col)
            cells.edges[relation.name] = [(sources[is_new], targets[is_new], weights[is_new])]
    return database.with_rows(keys, cells, Rewritten(given, {name: ~marked for name, marked in every.items()})), unknown


def _numbered(database: Database, new: NewRows) -> tuple[dict[str, pa.ChunkedArray], dict[str, np.ndarray], Ends]:
    """All keys, the old ones first; the numbers of the given rows; and the ends of the given edges."""
    manifest = database.manifest
    edges_by_key = {name: _respelt(database, name, edges) for name, edges in new.edges.items()}
    keys = dict(database.keys)
    for name, given in [*new.keys.items(), *new.named, *_values_named(manifest, edges_by_key)]:
        added = given.filter(pa.array(places_of(given, keys[name]) < 0, pa.bool_())).unique().drop_null()
        keys[name] = pa.chunked_array([*keys[name].chunks, added], pa.string())
    ends: Ends = {}
    for relation in manifest.relations:
        if (edges := edges_by_key.get(relation.name)) is not None:
            sources = places_of(edges["source"], keys[relation.source])
            ends[relation.name] = sources, places_of(edges["target"], keys[relation.target])
    return keys, {name: places_of(given, keys[name]) for name, given in new.keys.items()}, ends


def _new_cells(
    database: Database, new: NewRows, numbers: dict[str, np.ndarray], ends: Ends, written: Rewritten
) -> tuple[NewCells, Counter[str]]:
    """With each relation's count of unknown keys."""
    manifest = database.manifest
    cells = NewCells()
    unknown = Counter[str]()
    for relation in manifest.relations:
        name = relation.name
        if name in new.blocks:
            is_wanted = written.rows[relation.source][numbers[relation.source]]
            block = as_cells(manifest, relation, new.blocks[name][is_wanted])
            cells.blocks[name] = numbers[relation.source][is_wanted], block
        elif name in ends:
            sources, targets = ends[name]
            is_wanted = written.holds(relation, sources, targets)
            kept = is_wanted & (sources >= 0) & (targets >= 0)
            cells.add_edges(name, True, sources[kept], targets[kept], new.edges[name]["weight"].to_numpy()[kept])
            unknown[name] = int((is_wanted & ~kept).sum())
            for end, places in ((relation.source, sources), (relation.target, targets)):
                if end not in new.keys:
                    unknown[name] += int((is_wanted & (places >= len(database.keys[end]))).sum())
    return cells, unknown


def open_vocabularies(manifest: Manifest) -> set[str]:
    """The relations in which an unknown value becomes a node with no identity.

    It passes its row's message back, as a value that one training row had did. A word of one row was never a node.
    """
    values = {kind.name for kind in manifest.node_types if kind.kind == "values" and kind.role != "derived"}
    words = {encoder.relation for encoder in manifest.encoders if encoder.type == "text"}
    return {relation.name for relation in manifest.relations if {relation.source, relation.target} & values} - words


def _respelt(database: Database, name: str, edges: pa.Table) -> pa.Table:
    """With each value in the spelling that the database has it in."""
    relation = database.manifest.relation(name)
    if any(encoder.type == "text" for encoder in database.manifest.encoders_of(relation)):
        return edges
    for place, node_type in enumerate((relation.source, relation.target)):
        edges = edges.set_column(place, edges.column_names[place], as_spelt(database, node_type, edges[place]))
    return edges


def as_spelt(database: Database, node_type: str, keys: pa.ChunkedArray) -> pa.ChunkedArray:
    """Values in the database's own spelling, as 5 for 5.0."""
    known = database.keys[node_type]
    if database.manifest.node_type(node_type).kind != "values" or (places_of(keys.drop_null(), known) >= 0).all():
        return keys
    spelling = spelling_of(known)
    own = dict(zip(known.to_pylist(), known.to_pylist(), strict=True))
    key_of = {other: key for key in own for other in other_spellings(key, spelling)} | own
    found = pc.index_in(keys, value_set=pa.array(list(key_of), pa.string()))
    return pc.coalesce(pa.array(list(key_of.values()), pa.string()).take(found), keys)


def _values_named(manifest: Manifest, edges: dict[str, pa.Table]) -> Iterator[tuple[str, pa.ChunkedArray]]:
    names = open_vocabularies(manifest) & edges.keys()
    values = {node_type.name for node_type in manifest.node_types if node_type.kind == "values"}
    for relation in manifest.relations:
        for end, node_type in (("source", relation.source), ("target", relation.target)):
            if relation.name in names and node_type in values:
                yield node_type, edges[relation.name][end]


def _descents(database: Database, family: list[str], ends: Ends) -> list[Reach]:
    """From a row to its children, old and new, in the tables that descend from the target."""
    return [
        Reach(relation.target, parents, relation.source, children)
        for relation in database.manifest.relations
        if relation.is_foreign_key and relation.name in ends and relation.source in family[1:]
        if relation.target in family
        for children, parents in (database.cells[relation.name].nonzero(), ends[relation.name])
    ]


def _with_parents(
    database: Database, family: list[str], numbers: dict[str, np.ndarray], ends: Ends, replaced: Masks
) -> Rewritten:
    """The `replaced` rows, the given rows that they lead to, and the given children of those that are new."""
    rows = {name: marked.copy() for name, marked in replaced.items()}
    is_new = {name: np.arange(len(marked)) >= len(database.keys[name]) for name, marked in rows.items()}
    others = {name: np.isin(np.arange(len(rows[name])), numbers[name]) for name in numbers if name not in family}
    joins = [relation for relation in database.manifest.relations if relation.name in ends]
    reaches = []
    for relation in (relation for relation in joins if relation.is_foreign_key or relation.is_edge_table):
        sides = list(zip((relation.source, relation.target), ends[relation.name], strict=True))
        for (start, starts), (end, reached) in (sides, sides[::-1]):
            if end in others:
                is_open = np.append(others[end], False)[reached]
                if relation.is_edge_table or starts is not sides[0][1]:
                    is_open &= np.append(is_new[start] | replaced[start], False)[starts]
                reaches.append(Reach(start, starts[is_open], end, reached[is_open]))
    _spread(reaches, rows)
    return Rewritten(rows, {name: rows[name] & (is_new[name] | replaced[name]) for name in rows})


def _spread(reaches: list[Reach], marked: Masks) -> None:
    """Mark every row that a marked one leads to."""
    has_grown = True
    while has_grown:
        has_grown = False
        for reach in reaches:
            reached = reach.ends[np.append(marked[reach.start], False)[reach.starts]]
            has_grown |= not marked[reach.end][reached].all()
            marked[reach.end][reached] = True
