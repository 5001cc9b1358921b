"""Each column's importance to a student: how much worse it does on validation rows that lack the column."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import sparse

from hinctl.data.manifest import quantiles_of
from hinctl.distillation.student import Student
from hinctl.graph.hin import Graph
from hinctl.progress import progress

# A relation, and the keys of those of its targets that a column makes; None for all.
Part = tuple[str, list[str] | None]


def column_importance(student: Student) -> dict[str, float]:
    """The rise as a share of the loss, the greatest first."""
    task = student.task
    rows = np.arange(task.graph.target_count)

    def loss(graph: Graph) -> float:
        return task.validation_loss(student.predict(graph, rows), student.bilinear_forms)

    columns = _columns(student)
    whole = loss(task.graph)
    rises = {}
    with progress("columns", len(columns)) as advance:
        for name, parts in columns.items():
            rises[name] = (loss(_without(task.graph, dict(parts))) - whole) / max(whole, 1e-9)
            advance(name)
    return dict(sorted(rises.items(), key=lambda rise: -rise[1]))


def _columns(student: Student) -> dict[str, list[Part]]:
    features = student.towers[0].reads.encoded.features
    steps = [step for tower in student.towers for path in tower.reads.inputs for step in path.steps]
    steps += [step for feature in features for step in (*feature.path.steps, *(cell.step for cell in feature.cells))]
    relations = {step.name: step.relation for step in steps}
    joins = {
        name: relation for name, relation in relations.items() if relation.is_foreign_key or relation.is_edge_table
    }
    columns = defaultdict[str, list[Part]](list)
    for encoder in student.task.graph.manifest.encoders:
        if encoder.relation in relations.keys() - joins.keys():
            parts = columns[f"{encoder.table}.{encoder.column}"]
            if relations[encoder.relation].holds_numbers:
                parts += [(encoder.relation, [encoder.column]), (quantiles_of(encoder.table), encoder.quantile_keys)]
            else:
                parts.append((encoder.relation, None))
    children = {step.name: step.sender for step in steps if step.leads_to_children}
    for name, relation in joins.items():
        table = children[name] if list(children.values()).count(children.get(name, "")) == 1 else name
        columns[f"{table} (all rows)" if name in children or relation.is_edge_table else name] = [(name, None)]
    return columns


def _without(graph: Graph, parts: dict[str, list[str] | None]) -> Graph:
    cells = dict(graph.database.cells)
    for relation in (relation for relation in graph.manifest.relations if relation.name in parts):
        keys = parts[relation.name]
        goes = (
            np.ones(graph.sizes[relation.target], bool) if keys is None else np.isin(graph.keys[relation.target], keys)
        )
        if relation.is_dense:
            cells[relation.name] = np.where(goes, np.nan if relation.holds_numbers else 0, cells[relation.name])
        else:
            cells[relation.name] = sparse.csr_array(cells[relation.name] * ~goes)
            cells[relation.name].eliminate_zeros()
    return Graph.of(replace(graph.database, cells=cells))
