"""Putting rows that are to be scored into a graph, by their keys and values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from hinctl.data.database import Database, NewCells, as_cells, belongs_to, places_of
from hinctl.data.manifest import Manifest
from hinctl.graph.hin import Graph

Ends = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass
class NewRows:
    """Rows of the target table, and of the tables that descend from it."""

    # For each table of nodes: its rows' keys.
    keys: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    # For each sparse relation of these tables: the keys `source` and `target`, and a `weight`.
    edges: dict[str, pa.Table] = field(default_factory=dict)
    # For each dense one: the raw values, NaN where missing, in the order of `keys`.
    blocks: dict[str, np.ndarray] = field(default_factory=dict)


def attach(database: Database, new: NewRows) -> tuple[Graph, np.ndarray, dict[str, int]]:
    """The graph with these rows, each new row's number in the first table, and each relation's count of unknown keys.

    A row whose key the database has takes that node's place, and the rows that descended from the old one are cut off.
    """
    manifest = database.manifest
    keys = dict(database.keys)
    for name, given in [*new.keys.items(), *_values_named(manifest, new)]:
        added = given.filter(pa.array(places_of(given, keys[name]) < 0)).unique()
        keys[name] = pa.chunked_array([*keys[name].chunks, added], pa.string())
    numbers = {name: places_of(given, keys[name]) for name, given in new.keys.items()}
    ends: Ends = {}
    for relation in manifest.relations:
        if (edges := new.edges.get(relation.name)) is not None:
            sources = places_of(edges["source"], keys[relation.source])
            ends[relation.name] = sources, places_of(edges["target"], keys[relation.target])
    table = next(iter(new.keys))
    replaced = {name: np.zeros(len(of_type), bool) for name, of_type in keys.items()}
    replaced[table][numbers[table]] = True
    _mark_descendants(database, table, ends, replaced)

    cells = NewCells()
    unknown = Counter[str]()
    for relation in manifest.relations:
        name = relation.name
        if name in new.blocks:
            is_wanted = replaced[relation.source][numbers[relation.source]]
            block = as_cells(manifest, relation, new.blocks[name][is_wanted])
            cells.blocks[name] = numbers[relation.source][is_wanted], block
        elif name in ends:
            sources, targets = ends[name]
            is_wanted = belongs_to(relation, sources, targets, replaced)
            kept = is_wanted & (sources >= 0) & (targets >= 0)
            cells.add_edges(name, True, sources[kept], targets[kept], new.edges[name]["weight"].to_numpy()[kept])
            unknown[name] = int((is_wanted & ~kept).sum())
            for end, places in ((relation.source, sources), (relation.target, targets)):
                if end not in new.keys:
                    unknown[name] += int((is_wanted & (places >= len(database.keys[end]))).sum())
    return Graph.of(database.with_rows(keys, cells, replaced), replaced), numbers[table], dict(+unknown)


def open_vocabularies(manifest: Manifest) -> set[str]:
    """The relations in which an unknown value becomes a node with no identity.

    It passes its row's message back, as a value that one training row had did. A word of one row was never a node.
    """
    values = {kind.name for kind in manifest.node_types if kind.kind == "values" and kind.role != "derived"}
    words = {encoder.relation for encoder in manifest.encoders if encoder.type == "text"}
    return {relation.name for relation in manifest.relations if {relation.source, relation.target} & values} - words


def _values_named(manifest: Manifest, new: NewRows) -> Iterator[tuple[str, pa.ChunkedArray]]:
    names = open_vocabularies(manifest) & new.edges.keys()
    values = {node_type.name for node_type in manifest.node_types if node_type.kind == "values"}
    for relation in manifest.relations:
        for end, node_type in (("source", relation.source), ("target", relation.target)):
            if relation.name in names and node_type in values:
                yield node_type, new.edges[relation.name][end]


def _mark_descendants(database: Database, table: str, ends: Ends, marked: dict[str, np.ndarray]) -> None:
    """Mark every row of another table, old or new, that descends from a marked one."""
    descents = [
        (relation, children, parents)
        for relation in database.manifest.relations
        if relation.is_foreign_key and relation.name in ends and relation.source != table
        for children, parents in (database.cells[relation.name].nonzero(), ends[relation.name])
    ]
    has_grown = True
    while has_grown:
        has_grown = False
        for relation, children, parents in descents:
            reached = children[np.append(marked[relation.target], False)[parents]]
            has_grown |= not marked[relation.source][reached].all()
            marked[relation.source][reached] = True
