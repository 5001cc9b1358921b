"""A graph for other libraries: Parquet tables, a DGL file or a PyG file."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import torch

from hinctl.graph.hin import Arc
from hinctl.graph.selection import Selection
from hinctl.importers.dgl import import_dgl
from hinctl.runtime.predictor import as_column
from hinctl.tasks import Task

INDEX_FILE = "graph.json"
Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class Portable:
    """Dense blocks are the feature `x` of their table's nodes, and not nodes of their own."""

    keys: dict[str, pa.ChunkedArray]
    nodes: dict[str, Fields]
    # By source type, relation and target type. Each relation is there in both directions.
    edges: dict[tuple[str, str, str], Fields]

    @classmethod
    def of(cls, task: Task, selection: Selection) -> Self:
        """The relations that carry messages, and the columns whose node type is on."""
        graph = task.graph

        def is_kept(arc: Arc) -> bool:
            is_column = arc.relation.kind in ("attribute", "dense") or not arc.relation.structural
            return arc.relation.name in selection.edges or (is_column and arc.relation.target in selection.nodes)

        arcs = [arc for arc in graph.arcs if is_kept(arc)]
        names = {*graph.targets, *selection.nodes, *(arc.receiver for arc in arcs)} - graph.dense_types
        nodes: dict[str, Fields] = {name: {} for name in graph.sizes if name in names}
        edges = {}
        for arc in arcs:
            if arc.is_dense and arc.to_source:
                earlier = nodes[arc.receiver].get("x", arc.weights[:, :0])
                nodes[arc.receiver]["x"] = np.hstack([earlier, arc.weights])
            elif not arc.is_dense:
                pairs = arc.weights.tocoo()
                name = arc.relation.name if arc.to_source else f"rev_{arc.relation.name}"
                ends = {"source": pairs.row.astype(np.int64), "target": pairs.col.astype(np.int64)}
                edges[arc.receiver, name, arc.sender] = ends | {"weight": pairs.data}
        nodes[graph.target] |= task.node_fields()
        return cls({name: graph.keys[name] for name in nodes}, nodes, edges)


def write_parquet(graph: Portable, folder: Path) -> None:
    folder.mkdir()
    index: dict[str, list[dict[str, str]]] = {"nodes": [], "edges": []}

    def write(part: str, names: dict[str, str], columns: dict[str, Any]) -> None:
        # A type's name may hold anything, so files are numbered.
        index[part].append(names | {"file": f"{part}_{len(index[part])}.parquet"})
        pyarrow.parquet.write_table(pa.table(columns), folder / index[part][-1]["file"])

    for name, fields in graph.nodes.items():
        keys = {"id": np.arange(len(graph.keys[name])), "key": graph.keys[name]}
        write("nodes", {"type": name}, keys | {field: as_column(values) for field, values in fields.items()})
    for ends, fields in graph.edges.items():
        write("edges", dict(zip(("source", "relation", "target"), ends, strict=True)), fields)
    (folder / INDEX_FILE).write_text(json.dumps(index, indent=1) + "\n", encoding="utf-8")


def files_in(folder: Path) -> set[str]:
    """Those of an earlier export."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        index = json.loads((folder / INDEX_FILE).read_bytes())
        return {INDEX_FILE, *(entry["file"] for entry in [*index["nodes"], *index["edges"]])}
    return set()


def write_pyg(graph: Portable, path: Path) -> None:
    """What HeteroData.from_dict takes. It holds tensors and texts alone, so torch.load needs no trust in it."""
    stores: dict[Any, dict[str, Any]] = {"_global_store": {"generator": "hinctl"}}
    for name, fields in graph.nodes.items():
        stores[name] = {"num_nodes": len(graph.keys[name]), "key": graph.keys[name].to_pylist(), **_tensors(fields)}
    for ends, fields in graph.edges.items():
        index = np.stack([fields["source"], fields["target"]])
        stores[ends] = _tensors({"edge_index": index, "edge_weight": fields["weight"]})
    torch.save(stores, path)


def write_dgl(graph: Portable, path: Path) -> None:
    dgl = import_dgl("--format dgl")
    edges = {ends: _tensors(fields) for ends, fields in graph.edges.items()}
    # DGL has no graph without a relation.
    pairs: dict[Any, Any] = {ends: (tensors["source"], tensors["target"]) for ends, tensors in edges.items()}
    first = next(iter(graph.keys))
    whole = dgl.heterograph(
        pairs or {(first, "none", first): (torch.zeros(0).long(),) * 2},
        {name: len(keys) for name, keys in graph.keys.items()},
    )
    for name, fields in graph.nodes.items():
        whole.nodes[name].data.update(
            _tensors({key: array.astype(np.uint8) if array.dtype == bool else array for key, array in fields.items()})
        )
    for ends, tensors in edges.items():
        whole.edges[ends].data["weight"] = tensors["weight"]
    # It stores no texts either, so each type's keys are the bytes of a JSON list.
    keys = {name: np.frombuffer(json.dumps(texts.to_pylist()).encode(), np.uint8) for name, texts in graph.keys.items()}
    dgl.save_graphs(str(path), [whole], _tensors(keys))


def _tensors(fields: Fields) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(values) for name, values in fields.items()}


WRITERS: dict[str, Callable[[Portable, Path], None]] = {"parquet": write_parquet, "dgl": write_dgl, "pyg": write_pyg}


def write_graph(task: Task, selection: Selection, kind: str, path: Path) -> dict[str, Any]:
    graph = Portable.of(task, selection)
    WRITERS[kind](graph, path)
    edges = {name: len(fields["weight"]) for (_, name, _), fields in graph.edges.items()}
    return {"nodes": {name: len(keys) for name, keys in graph.keys.items()}, "edges": edges}
