"""Writing a foreign graph as Parquet tables and a schema."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from hinctl.importers.foreign import Edges, Foreign, Nodes
from hinctl.schema.yaml_file import inline

# Features that are mostly zero, or only zero and one, are bags, as of words: a node each, and an edge an entry.
DENSE_SHARE = 0.5
# A dense block up to this wide is taken for separate measurements, and a wider one for an embedding.
MAX_NUMBERS = 32


def write_tables(graph: Foreign, folder: Path) -> dict[str, int]:
    """Returns each table's number of rows."""
    output = _Output(folder, set(graph.nodes))
    for name, nodes in graph.nodes.items():
        output.add_nodes(name, nodes, graph)
    predicted = []
    for edges in _without_reverses(graph.edges):
        name = output.add_edges(edges)
        if edges.parts is not None:
            predicted.append(name)
    if labels := graph.labels:
        task: dict[str, Any] = {"predict": f"{labels.node_type}.label"} | ({"kind": labels.kind} if labels.kind else {})
        if labels.parts:
            task["split"] = {"column": "split", "unseen": 0}
    else:
        task = {"link": predicted, "label": "label", "negatives": graph.negatives, "split": {"column": "split"}}
    (folder / "schema.yaml").write_text(_yaml({"tables": output.tables, "task": task}), encoding="utf-8")
    return output.rows


class _Output:
    def __init__(self, folder: Path, node_types: set[str]) -> None:
        self.folder = folder
        self.tables: dict[str, dict[str, Any]] = {}
        self.rows: dict[str, int] = {}
        self._names = set(node_types)
        self._files = {"schema"}

    def add_nodes(self, name: str, nodes: Nodes, graph: Foreign) -> None:
        cells: dict[str, Any] = {"id": np.arange(nodes.count)}
        cells |= {note: values for note, values in nodes.notes.items() if any(values)}
        columns: dict[str, Any] = dict.fromkeys(list(cells)[1:], "ignore")
        if graph.labels and graph.labels.node_type == name:
            cells |= {"label": graph.labels.values} | ({"split": graph.labels.parts} if graph.labels.parts else {})
        bags = {}
        taken = {*cells, "label", "split"}
        for field, features in nodes.features.items():
            field = _unused(field, taken)
            matrix = sparse.csc_array(features.astype(np.float64, copy=False))
            filled = np.diff(matrix.indptr)
            ones = (matrix == 1).sum(axis=0)
            is_dense = ((filled > DENSE_SHARE * nodes.count) & (ones < filled)) | (matrix.shape[1] == 1)
            dense = matrix[:, np.flatnonzero(is_dense)].toarray()
            if dense.shape[1] > MAX_NUMBERS:
                flat = dense.astype(np.float32).ravel()
                cells[field] = pa.FixedSizeListArray.from_arrays(flat, dense.shape[1])
                columns[field] = "vector"
            else:
                for index, values in zip(np.flatnonzero(is_dense), dense.T, strict=True):
                    column = field if matrix.shape[1] == 1 else _unused(f"{field}_{index}", taken)
                    cells[column] = values
                    columns[column] = "number"
            bags[field] = sparse.coo_array(matrix * ~is_dense)
        self._write(name, cells, {"key": "id", "columns": columns})
        for field, bag in bags.items():
            bag.eliminate_zeros()
            if bag.nnz:
                columns = {
                    "node": {"ref": name},
                    "index": {"type": "category", "as": f"{name}_{field}", "entity": False},
                }
                self._write_pairs(f"{name}_{field}", {"node": bag.row, "index": bag.col}, bag.data, columns)

    def add_edges(self, edges: Edges) -> str:
        cells: dict[str, Any] = {"source": edges.pairs[:, 0], "target": edges.pairs[:, 1]}
        if edges.parts is not None:
            cells |= {"split": edges.parts, "label": edges.labels}
        columns = {"source": {"ref": edges.source}, "target": {"ref": edges.target}}
        return self._write_pairs(edges.name, cells, edges.weights, columns)

    def _write_pairs(
        self, name: str, cells: dict[str, Any], weights: np.ndarray | None, columns: dict[str, Any]
    ) -> str:
        name = _unused(name, self._names)
        settings = dict[str, Any](edge=list(columns))
        if weights is not None and (weights != 1).any():
            cells["weight"] = weights
            settings["weight"] = "weight"
        self._write(name, cells, settings | {"columns": columns})
        return name

    def _write(self, name: str, cells: dict[str, Any], settings: dict[str, Any]) -> None:
        # A name from the source must not lead out of the folder.
        file = _unused(re.sub(r"\W+", "_", name).lower()[:100], self._files) + ".parquet"
        table = pa.table(cells)
        pq.write_table(table, self.folder / file)
        self.tables[name] = {"source": file, **settings}
        self.rows[name] = len(table)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _without_reverses(relations: list[Edges]) -> list[Edges]:
    """hinctl passes messages both ways by itself, so a relation that only mirrors another is left out."""

    def entries(edges: Edges, step: int) -> np.ndarray:
        weights = np.ones(len(edges.pairs)) if edges.weights is None else edges.weights
        rows = np.column_stack([edges.pairs[:, ::step], weights])
        return rows[np.lexsort(rows.T)]

    def mirrors(one: Edges, other: Edges) -> bool:
        fits = (one.source, one.target, len(one.pairs)) == (other.target, other.source, len(other.pairs))
        return fits and np.array_equal(entries(one, 1), entries(other, -1))

    kept: list[Edges] = []
    for edges in relations:
        if edges.parts is not None or not any(mirrors(edges, other) for other in kept):
            kept.append(edges)
    return kept


def _yaml(content: dict[str, Any], path: tuple[str, ...] = ()) -> str:
    """Tables and their columns as blocks; everything else on one line."""
    text = ""
    for name, value in content.items():
        is_block = not path or path == ("tables",) or (len(path) == 2 and name == "columns" and value)
        below = "\n" + _yaml(value, (*path, name)) if is_block else f" {inline(value)}\n"
        text += f"{'  ' * len(path)}{inline(name)}:{below}"
    return text
