"""Putting rows that are to be scored into a graph, by their keys and values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hinctl.data.manifest import Relation
from hinctl.graph.hin import Arc, Graph, Matrix, both_ways
from hinctl.graph.load import standardised
from hinctl.graph.newcomers import echoing_relations, with_steady_hubs


@dataclass
class NewRows:
    """Rows of the target table, and of the tables that descend from it."""

    # For each table of nodes: its rows' keys.
    keys: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    # For each sparse relation of these tables: the keys `source` and `target`, and a `weight`.
    edges: dict[str, pa.Table] = field(default_factory=dict)
    # For each dense one: the raw values, NaN where missing, in the order of `keys`.
    blocks: dict[str, np.ndarray] = field(default_factory=dict)


def attach(graph: Graph, new: NewRows) -> tuple[Graph, np.ndarray, dict[str, int]]:
    """The graph with these rows, each new target row's number in it, and each relation's count of unknown keys.

    A row whose key the graph has takes that node's place, and the rows that descended from the old one are cut off.
    """
    keys = dict(graph.keys)
    for name, given in [*new.keys.items(), *_values_named(graph, new)]:
        added = given.filter(pa.array(places_of(given, keys[name]) < 0)).unique()
        keys[name] = pa.chunked_array([*keys[name].chunks, added], pa.string())
    numbers = {name: places_of(given, keys[name]) for name, given in new.keys.items()}
    relations = {arc.relation.name: arc for arc in graph.arcs if arc.to_source}
    ends = {
        name: (places_of(edges["source"], keys[relation.source]), places_of(edges["target"], keys[relation.target]))
        for name, edges in new.edges.items()
        for relation in [relations[name].relation]
    }
    # For each type, the nodes whose edges come from `new` alone.
    renewed = {name: np.zeros(len(each), bool) for name, each in keys.items()}
    renewed[graph.target][numbers[graph.target]] = True
    descents = [
        (arc, children, parents)
        for name, arc in relations.items()
        if arc.relation.kind == "link" and name in ends and arc.receiver != graph.target
        for children, parents in (arc.weights.nonzero(), ends[name])
    ]
    count = 0
    while count < (count := sum(map(np.count_nonzero, renewed.values()))):
        for arc, children, parents in descents:
            renewed[arc.receiver][children[np.append(renewed[arc.sender], False)[parents]]] = True

    arcs, unknown = [], Counter[str]()
    for name, arc in relations.items():
        relation, shape = arc.relation, (len(keys[arc.receiver]), len(keys[arc.sender]))
        weights: Matrix
        if arc.is_dense:
            weights = np.pad(arc.weights, ((0, shape[0] - len(arc.weights)), (0, 0)))
            if name in new.blocks:
                weights[renewed[relation.source]] = 0
                wanted = renewed[relation.source][numbers[relation.source]]
                weights[numbers[relation.source][wanted]] = standardised(graph.manifest, name, new.blocks[name][wanted])
        elif name in ends:
            weights, unknown[name] = _merged(arc, *ends[name], new.edges[name]["weight"].to_numpy(), renewed, shape)
            for end, places in zip((relation.source, relation.target), ends[name], strict=True):
                if end not in new.keys:
                    is_wanted = _is_renewed(relation, *ends[name], renewed)
                    unknown[name] += int((is_wanted & (places >= graph.sizes[end])).sum())
        else:
            weights = sparse.csr_array((arc.weights.tocoo().data, arc.weights.tocoo().coords), shape)
        arcs += both_ways(relation, weights)
    return with_steady_hubs(replace(graph, keys=keys, arcs=arcs), renewed), numbers[graph.target], dict(+unknown)


def _values_named(graph: Graph, new: NewRows) -> Iterator[tuple[str, pa.ChunkedArray]]:
    names = echoing_relations(graph.manifest) & new.edges.keys()
    values = {each.name for each in graph.manifest.node_types if each.kind == "values"}
    for relation in filter(lambda each: each.name in names, graph.manifest.relations):
        ends = {"source": relation.source, "target": relation.target}
        yield from ((name, new.edges[relation.name][end]) for end, name in ends.items() if name in values)


def _merged(
    arc: Arc,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    renewed: dict[str, np.ndarray],
    shape: tuple[int, int],
) -> tuple[sparse.csr_array, int]:
    old = arc.weights.tocoo()
    stays = ~_is_renewed(arc.relation, old.row, old.col, renewed)
    is_wanted, is_known = _is_renewed(arc.relation, sources, targets, renewed), (sources >= 0) & (targets >= 0)
    data, rows, columns = (
        np.concatenate([before[stays], after[is_wanted & is_known]])
        for before, after in ((old.data, weights), (old.row, sources), (old.col, targets))
    )
    merged = sparse.csr_array((data, (rows, columns)), shape).astype(np.float32)
    merged.eliminate_zeros()
    return merged, int((is_wanted & ~is_known).sum())


def _is_renewed(
    relation: Relation, sources: np.ndarray, targets: np.ndarray, renewed: dict[str, np.ndarray]
) -> np.ndarray:
    """A column belongs to its row; a row of an edge table belongs to both of its ends."""
    # The place after the last is where an unknown key's -1 leads.
    of_source, of_target = (np.append(renewed[name], False) for name in (relation.source, relation.target))
    return of_source[sources] | (of_target[targets] & (relation.kind == "pair"))


def places_of(keys: pa.ChunkedArray, among: pa.ChunkedArray) -> np.ndarray:
    """Each key's place, or -1."""
    return pc.index_in(keys, value_set=among.combine_chunks()).fill_null(-1).to_numpy().astype(np.int64)
