"""A DGL graph, or the file that `dgl.save_graphs` wrote for one. That format holds no code."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from hinctl.errors import InputError, missing_extra
from hinctl.importers.foreign import Foreign, as_array, from_fields


def read(source: Any, target: str | None) -> Foreign:
    graph = _load(source) if isinstance(source, Path) else source
    if not hasattr(graph, "canonical_etypes"):
        raise InputError(f"A {type(graph).__name__} is not a DGL graph. Give a DGLGraph, or the path of a saved one.")

    def arrays(data: Any) -> dict[str, np.ndarray]:
        return {key: as_array(tensor) for key, tensor in data.items()}

    # A graph of one type has the placeholder names _N and _E.
    names = {name: "node" if name == "_N" else name for name in graph.ntypes}
    edges = {
        (names[start], "to" if name == "_E" else name, names[end]): (
            np.column_stack([ends.numpy(force=True) for ends in graph.edges(etype=(start, name, end))]),
            arrays(graph.edges[start, name, end].data),
        )
        for start, name, end in graph.canonical_etypes
    }
    counts = {names[name]: graph.num_nodes(name) for name in names}
    return from_fields(counts, {names[name]: arrays(graph.nodes[name].data) for name in names}, edges, target)


def import_dgl(needed_by: str) -> Any:
    # Unset, DGL would print a notice on stdout and write a settings file.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    try:
        import dgl
    except ImportError as error:
        raise missing_extra(needed_by, "dgl") from error
    return dgl


def _load(path: Path) -> Any:
    dgl = import_dgl("'import dgl'")
    try:
        graphs, _ = dgl.load_graphs(str(path))
    except dgl.DGLError as error:
        raise InputError(f"{path} is not a saved DGL graph. Write it with dgl.save_graphs.") from error
    if len(graphs) != 1:
        raise InputError(f"{path} holds {len(graphs)} graphs. Save the one to import by itself.")
    return graphs[0]
