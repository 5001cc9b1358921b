"""A graph from elsewhere, in the one form that every importer produces. Nodes are numbered from 0 within a type."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from hinctl.errors import InputError, listed, quoted

LABEL_FIELDS = ("y", "label", "labels")
# Followed by _mask or _idx.
SPLIT_FIELDS = {"train": "train", "val": "valid", "valid": "valid", "test": "test"}
WEIGHT_FIELDS = ("edge_weight", "weight", "w")
# Bookkeeping of the libraries, and copies of labels: never features.
IGNORED_FIELDS = ("_ID", "_TYPE", "n_id", "node_id", "num_nodes", "batch", "ptr")


@dataclass
class Nodes:
    count: int
    features: dict[str, np.ndarray | sparse.csr_array] = field(default_factory=dict)
    # Columns that are kept for people, and that the schema ignores.
    notes: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Edges:
    name: str
    source: str
    target: str
    # One row for each edge: its source and its target.
    pairs: np.ndarray
    weights: np.ndarray | None = None
    # For a relation to predict: each edge's part, and 0 for a fixed negative pair or else 1.
    parts: np.ndarray | None = None
    labels: np.ndarray | None = None


@dataclass
class Labels:
    node_type: str
    kind: str | None
    # For each node: a text, a list of texts, a number, or None.
    values: list[Any]
    # For each node: train, valid, test or None. With none at all, the split is random.
    parts: list[str | None] | None


@dataclass
class Foreign:
    nodes: dict[str, Nodes]
    edges: list[Edges]
    # None for a link task.
    labels: Labels | None
    negatives: str = "all"


def from_fields(
    counts: dict[str, int],
    fields: dict[str, dict[str, np.ndarray]],
    edges: dict[tuple[str, str, str], tuple[np.ndarray, dict[str, np.ndarray]]],
    target: str | None,
) -> Foreign:
    """From the named arrays that DGL and PyG hang on node types and relations."""
    everything = {f"{name}.{key}": (name, key) for name, arrays in fields.items() for key in arrays}
    found = [path for path, (_, key) in everything.items() if (path == target if target else key in LABEL_FIELDS)]
    if len(found) != 1:
        unclear = "It is not plain which field holds the labels"
        problem = f"--target {quoted(target)} is not in the graph" if target else unclear
        raise InputError(f"{problem}. Give --target TYPE.FIELD, one of: {listed(everything) or 'none'}.")
    node_type, label = everything[found[0]]
    nodes = {}
    for name, count in counts.items():
        skipped = (*LABEL_FIELDS, *IGNORED_FIELDS, label if name == node_type else "")
        kept = {
            key: array
            for key, array in fields[name].items()
            if key not in skipped and not key.endswith(("_mask", "_idx"))
        }
        nodes[name] = Nodes(count, {key: array.reshape(count, -1) for key, array in kept.items() if count})
    relations = []
    for (source, name, end), (pairs, arrays) in edges.items():
        weights = [arrays[key].ravel() for key in WEIGHT_FIELDS if key in arrays and arrays[key].size == len(pairs)]
        relations.append(Edges(f"{source}_{name}_{end}", source, end, pairs, weights[0] if weights else None))
    return Foreign(nodes, relations, _labels(node_type, fields[node_type][label], fields[node_type]))


def _labels(node_type: str, array: np.ndarray, fields: dict[str, np.ndarray]) -> Labels:
    array = array.reshape(len(array), -1)
    known = np.isfinite(array).all(axis=1)
    values: list[Any]
    kind: str | None
    if array.shape[1] > 1:
        if not np.isin(array[known], (0, 1)).all():
            raise InputError(f"The labels of {quoted(node_type)} have several columns that are not 0 or 1. Keep one.")
        kind = "multilabel" if (array[known].sum(axis=1) > 1).any() else "classify"
        lists = [[str(column) for column in np.flatnonzero(row == 1)] for row in array]
        values = lists if kind == "multilabel" else [classes[0] if classes else None for classes in lists]
    elif array.dtype.kind != "f":
        # Both libraries mark a node with no label by a negative class.
        kind, values = "classify", [str(int(value)) if value >= 0 else None for value in array[:, 0].tolist()]
    else:
        # Floats may be classes or a quantity. The compiler tells which, from the training and validation rows.
        kind, values = None, array[:, 0].tolist()
    values = [value if is_known else None for value, is_known in zip(values, known, strict=True)]
    parts = np.full(len(array), None, object)
    for stem, part in SPLIT_FIELDS.items():
        if f"{stem}_mask" in fields:
            # Of several splits side by side, the first.
            parts[fields[f"{stem}_mask"].reshape(len(array), -1)[:, 0].astype(bool)] = part
        elif f"{stem}_idx" in fields:
            parts[fields[f"{stem}_idx"]] = part
    return Labels(node_type, kind, values, parts.tolist() if "train" in parts else None)


def as_array(tensor: Any) -> np.ndarray:
    """NumPy has neither sparse tensors nor bfloat16."""
    tensor = tensor.to_dense()
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy(force=True)
