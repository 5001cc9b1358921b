"""What each column is worth to a student: how much worse it does on validation rows that lack the column."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import sparse

from hinctl.compiler.blocks import quantile_keys
from hinctl.distillation.student import Student
from hinctl.graph.hin import Graph, both_ways
from hinctl.progress import progress
from hinctl.tasks.losses import held_out_loss

# A relation, and the keys of those of its targets that a column makes; None for all.
Part = tuple[str, list[str] | None]


def column_importance(student: Student, graph: Graph) -> dict[str, float]:
    """The rise as a share of the loss, the greatest first."""
    columns, loss, rises = _columns(student, graph), held_out_loss(student, graph, graph.valid), {}
    with progress("columns", len(columns)) as advance:
        for name, parts in columns.items():
            rises[name] = (held_out_loss(student, _without(graph, dict(parts)), graph.valid) - loss) / max(loss, 1e-9)
            advance(name)
    return dict(sorted(rises.items(), key=lambda each: -each[1]))


def _columns(student: Student, graph: Graph) -> dict[str, list[Part]]:
    reads = [read for tower in student.by_type for read in tower.reads]
    relations = {each.name: each for read in reads for each in (read.relation, read.via) if each}
    columns = defaultdict[str, list[Part]](list)
    for each in graph.manifest.encoders:
        if each.relation in relations and relations[each.relation].kind not in ("link", "pair"):
            parts = columns[f"{each.table}.{each.column}"]
            if each.relation == f"{each.table}/numbers":
                parts += [(each.relation, [each.column])]
                parts += [(f"{each.table}/quantiles", quantile_keys(each.column, each.cuts))]
            else:
                parts += [(each.relation, None)]
    children = {read.via.name: read.via.source for read in reads if read.via}
    for name, relation in relations.items():
        if relation.kind in ("link", "pair"):
            table = children.get(name, name)
            table = table if list(children.values()).count(table) == 1 else name
            columns[f"{table} (all rows)" if name in children or relation.kind == "pair" else name] = [(name, None)]
    return columns


def _without(graph: Graph, parts: dict[str, list[str] | None]) -> Graph:
    arcs = [arc for arc in graph.arcs if arc.relation.name not in parts]
    for arc in graph.arcs:
        if arc.to_source and arc.relation.name in parts:
            keys = parts[arc.relation.name]
            stays = np.zeros(arc.weights.shape[1], bool) if keys is None else ~np.isin(graph.keys[arc.sender], keys)
            weights = arc.weights * stays
            if not arc.is_dense:
                weights = sparse.csr_array(weights)
                weights.eliminate_zeros()
            arcs += both_ways(arc.relation, weights)
    return replace(graph, arcs=arcs, spread={})
