"""A PyG `HeteroData`, its `to_dict()`, or a file of either that loads without running code."""

import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hinctl.errors import InputError, quoted
from hinctl.importers.foreign import Foreign, as_array, from_fields


def read(source: Any, target: str | None) -> Foreign:
    data = _load(source) if isinstance(source, Path) else source
    stores = data.to_dict() if hasattr(data, "to_dict") else data
    if isinstance(stores, dict) and "edge_index" in stores:
        of_edges = {key: value for key, value in stores.items() if key.startswith("edge_")}
        stores = {"node": {key: stores[key] for key in stores if key not in of_edges}, ("node", "to", "node"): of_edges}
    if not isinstance(stores, dict) or not stores or not all(isinstance(store, dict) for store in stores.values()):
        raise InputError("This is not a PyG graph. Give a HeteroData, or a file of torch.save(data.to_dict(), FILE).")

    def arrays(store: dict[str, Any]) -> dict[str, np.ndarray]:
        tensors = {key: value for key, value in store.items() if isinstance(value, torch.Tensor) and value.ndim}
        return {key: as_array(tensor) for key, tensor in tensors.items()}

    fields = {name: arrays(store) for name, store in stores.items() if isinstance(name, str) and name[:1] != "_"}
    counts = {
        name: int(stores[name].get("num_nodes") or max(map(len, of_type.values()), default=0))
        for name, of_type in fields.items()
    }
    edges = {}
    for name, store in stores.items():
        if isinstance(name, tuple):
            if "edge_index" not in store:
                raise InputError(f"The relation {quoted(name)} has no edge_index. Save it with one.")
            pairs = arrays(store)["edge_index"].T
            edges[name] = pairs, arrays(store)
            for node_type, ends in zip(name[::2], pairs.T, strict=True):
                if not fields.setdefault(node_type, {}):
                    counts[node_type] = max(counts.get(node_type, 0), int(ends.max(initial=-1)) + 1)
    fields = {
        name: {key: array for key, array in of_type.items() if len(array) == counts[name] or key.endswith("_idx")}
        for name, of_type in fields.items()
    }
    return from_fields(counts, fields, edges, target)


def _load(path: Path) -> Any:
    containers: list[Any] = []
    with suppress(ImportError):
        from torch_geometric.data import Data, HeteroData, data, storage

        # Plain holders of tensors. Torch refuses every other class, and every function.
        containers = [Data, HeteroData, storage.BaseStorage, storage.NodeStorage, storage.EdgeStorage]
        containers += [storage.GlobalStorage, data.DataEdgeAttr, data.DataTensorAttr]
    try:
        with torch.serialization.safe_globals(containers):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, IsADirectoryError, KeyError, IndexError) as error:
        raise InputError(
            f"{path} is not a file of tensors, or cannot be loaded without running code from it. "
            "Save it with torch.save(data.to_dict(), FILE), or pass the object to hinctl.import_graph."
        ) from error
