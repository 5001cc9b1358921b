"""A student's inputs as matrices. deploy/network.py computes the same from raw columns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from hinctl.graph.attach import places_of
from hinctl.graph.flat import read_matrix
from hinctl.graph.hin import Graph, scale_rows, unit_length
from hinctl.graph.reads import Read, slots_of
from hinctl.models.gnn.operators.sparse import SparseMatrix

# A node type keeps vectors for this many of its keys, the most used ones.
MAX_KEYS = 250_000


def vocabularies(graph: Graph, reads: list[Read]) -> dict[str, pa.Array]:
    """For each node type that is looked up, the keys that get a vector."""
    uses: dict[str, np.ndarray] = {}
    for read in filter(lambda each: each.is_bag, reads):
        counts = np.bincount(read_matrix(graph, read).indices, minlength=graph.sizes[read.sender])
        uses[read.sender] = uses.get(read.sender, 0) + counts
    kept = {name: np.sort(np.argsort(-each, kind="stable")[:MAX_KEYS]) for name, each in uses.items()}
    return {name: graph.keys[name].take(nodes[uses[name][nodes] > 0]).combine_chunks() for name, nodes in kept.items()}


@dataclass(frozen=True)
class Batch:
    # A row for each slot and node, slot by slot.
    bags: SparseMatrix
    dense: torch.Tensor


class Inputs:
    """Of every node of one type. A key that has no vector is left out."""

    def __init__(self, graph: Graph, node_type: str, reads: list[Read], keys: dict[str, pa.Array]) -> None:
        count, starts = graph.sizes[node_type], np.cumsum([0, *map(len, keys.values())])
        places = {
            name: (places_of(graph.keys[name], pa.chunked_array([kept])), start)
            for (name, kept), start in zip(keys.items(), starts, strict=False)
        }
        bags, slots = [read for read in reads if read.is_bag], slots_of(reads)
        self.bags = [sparse.csr_array((count, starts[-1]), dtype=np.float32) for _ in range(max(slots, default=0) + 1)]
        for read, slot in zip(bags, slots, strict=True):
            edges, (columns, start) = read_matrix(graph, read).tocoo(), places[read.sender]
            known = columns[edges.col] >= 0
            entries = edges.data[known], (edges.row[known], columns[edges.col[known]] + start)
            bag = sparse.csr_array(entries, self.bags[slot].shape)
            self.bags[slot] = self.bags[slot] + scale_rows(bag, abs(bag).sum(axis=1) ** read.power)
        blocks = [unit_length(read_matrix(graph, read)) for read in reads if not read.is_bag]
        self.dense = np.hstack([np.empty((count, 0), np.float32), *blocks])

    def batch(self, nodes: np.ndarray, device: torch.device) -> Batch:
        bags = sparse.vstack([bag[nodes] for bag in self.bags], format="csr")
        return Batch(SparseMatrix(bags, device), torch.tensor(self.dense[nodes], device=device))
