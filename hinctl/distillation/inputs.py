"""A student's inputs as matrices. runtime/network.py computes the same from raw columns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from hinctl.artifacts.student_file import TowerInputs
from hinctl.data.database import places_of
from hinctl.features.inputs import Input, slots_of
from hinctl.features.novelty import always_new
from hinctl.graph.hin import Graph, scale_rows, unit_length
from hinctl.models.gnn.operators.sparse import SparseMatrix
from hinctl.tasks import RowTask

# A node type keeps vectors for this many of its keys, the most used ones.
MAX_KEYS = 250_000
ROWS_AT_ONCE = 50_000
# A value that no training row has gets a vector only if so many rows have it.
MIN_ROWS = 3


def learnable_keys(task: RowTask, inputs: list[Input]) -> dict[Input, np.ndarray]:
    """For each bag, the keys through which a student cannot learn validation or test rows by heart.

    A parent with no training row is read by its columns alone. So are all, where new rows always bring their own.
    """
    graph = task.graph
    new_keys = always_new(graph, task.train, task.valid)
    learnable = {}
    for bag in slots_of(inputs):
        matrix = bag.matrix(graph)
        size = graph.sizes[bag.end]
        is_trained = np.bincount(matrix[task.train.rows].indices, minlength=size) > 0
        if bag.steps[0].leads_to_parent:
            learnable[bag] = is_trained & (bag.steps[0] not in new_keys)
        elif graph.manifest.target.split["unseen"]:
            is_shared = np.bincount(matrix.indices, minlength=size) >= MIN_ROWS
            learnable[bag] = is_trained | (is_shared & (bag.steps[0] not in new_keys))
    return learnable


def vocabularies(graph: Graph, inputs: list[Input], learnable: Mapping[Input, np.ndarray]) -> dict[str, pa.Array]:
    """For each node type that is looked up, the keys that get a vector. Some bags may use only `learnable` ones."""
    uses: dict[str, np.ndarray] = {}
    for bag in slots_of(inputs):
        counts = np.bincount(bag.matrix(graph).indices, minlength=graph.sizes[bag.end])
        uses[bag.end] = uses.get(bag.end, 0) + counts * learnable.get(bag, True)
    kept = {name: np.sort(np.argsort(-counts, kind="stable")[:MAX_KEYS]) for name, counts in uses.items()}
    return {name: graph.keys[name].take(nodes[uses[name][nodes] > 0]).combine_chunks() for name, nodes in kept.items()}


@dataclass(frozen=True)
class Batch:
    # A row for each slot and node, slot by slot: [slots * nodes, keys].
    bags: SparseMatrix
    # [nodes, numbers], and each feature's position among its knots: [nodes, features].
    dense: torch.Tensor
    positions: torch.Tensor


class InputMatrices:
    """Of every node of one type. A key that has no vector is left out."""

    def __init__(self, graph: Graph, tower: TowerInputs, as_new: bool = False) -> None:
        count = graph.sizes[tower.node_type]
        ends = np.cumsum([0, *map(len, tower.keys.values())])
        starts = dict(zip(tower.keys, ends, strict=False))
        places = {name: places_of(graph.keys[name], keys) for name, keys in tower.keys.items()}
        slots = slots_of(tower.inputs)
        shape = count, ends[-1]
        self.bags = [sparse.csr_array(shape, dtype=np.float32) for _ in range(max(slots.values(), default=0) + 1)]
        for path, slot in slots.items():
            edges = path.matrix(graph).tocoo()
            columns = places[path.end][edges.col]
            known = columns >= 0
            bag = sparse.csr_array((edges.data[known], (edges.row[known], columns[known] + starts[path.end])), shape)
            self.bags[slot] = self.bags[slot] + scale_rows(bag, abs(bag).sum(axis=1) ** path.power)
        blocks = [unit_length(path.matrix(graph)) for path in tower.inputs if not path.is_bag]
        self.dense = np.hstack([np.empty((count, 0), np.float32), *blocks])
        parts = np.array_split(np.arange(count), 1 + count // ROWS_AT_ONCE)
        self.positions = np.vstack([tower.encoded.positions(graph, part, as_new) for part in parts])

    def batch(self, nodes: np.ndarray, device: torch.device) -> Batch:
        bags = SparseMatrix(sparse.vstack([bag[nodes] for bag in self.bags], format="csr"), device)
        return Batch(bags, *(torch.tensor(matrix[nodes], device=device) for matrix in (self.dense, self.positions)))
