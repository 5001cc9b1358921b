"""First states that mean the same for every type of node, as HG2M's teachers have them."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from hinctl.data.database import Matrix
from hinctl.graph.hin import Graph
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import Selection
from hinctl.models.gnn.operators.node_inputs import Features

DEVIATION = 0.05


class SharedInput(nn.Module):
    """A node's numbers and vectors as they are, beside the sum of its identities' embeddings.

    A type that has none of its own takes the mean of its neighbours'.
    """

    def __init__(self, graph: Graph, selection: Selection, width: int) -> None:
        super().__init__()
        self.origins = selection.nodes
        dense, identities = graph.input_widths(self.origins)
        self.is_fixed = bool(dense) and not identities
        self.embeddings = nn.Parameter(torch.empty(identities, 0 if self.is_fixed else width).normal_(std=DEVIATION))
        self.width = dense + self.embeddings.shape[1]

    def features(self, graph: Graph, node_type: str, nodes: np.ndarray, only: set[str] | None = None) -> Features:
        def block(origin: str) -> Matrix:
            if (only is None or origin in only) and node_type in (propagated := prepropagate(graph, origin, mean=True)):
                return propagated[node_type]
            shape = graph.sizes[node_type], graph.seen[origin]
            return np.broadcast_to(np.float32(0), shape) if origin in graph.dense_types else sparse.csr_array(shape)

        return Features([block(origin) for origin in self.origins], nodes, self.embeddings.device)

    def forward(self, features: Features) -> Tensor:
        if self.is_fixed:
            return features.dense
        embedded = features.sparse @ self.embeddings
        return torch.cat([features.dense, embedded], dim=1) if features.dense.shape[1] else embedded
