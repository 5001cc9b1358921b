"""A student's inputs as matrices. runtime/network.py computes the same from raw columns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from hinctl.artifacts.student_file import TowerInputs
from hinctl.data.database import places_of
from hinctl.features.inputs import Input, slots_of
from hinctl.graph.hin import Graph, scale_rows, unit_length
from hinctl.models.gnn.operators.sparse import SparseMatrix

# A node type keeps vectors for this many of its keys, the most used ones.
MAX_KEYS = 250_000
ROWS_AT_ONCE = 50_000


def vocabularies(graph: Graph, inputs: list[Input]) -> dict[str, pa.Array]:
    """For each node type that is looked up, the keys that get a vector."""
    uses: dict[str, np.ndarray] = {}
    for bag in slots_of(inputs):
        uses[bag.end] = uses.get(bag.end, 0) + np.bincount(bag.matrix(graph).indices, minlength=graph.sizes[bag.end])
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

    def __init__(self, graph: Graph, tower: TowerInputs) -> None:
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
        self.positions = np.vstack([tower.encoded.positions(graph, part) for part in parts])

    def batch(self, nodes: np.ndarray, device: torch.device) -> Batch:
        bags = SparseMatrix(sparse.vstack([bag[nodes] for bag in self.bags], format="csr"), device)
        return Batch(bags, *(torch.tensor(matrix[nodes], device=device) for matrix in (self.dense, self.positions)))
