"""A receptive field as typed layers, for networks that keep each relation apart."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from hinctl.graph.hin import Arc, Graph
from hinctl.graph.receptive_field import EdgeTypes, ReceptiveField
from hinctl.graph.selection import Selection, distances
from hinctl.models.gnn.operators.bipartite import Bipartite

# For each type that a layer computes, the relations that enter it.
Layer = dict[str, list[Bipartite]]


@dataclass(frozen=True)
class EdgeType:
    # Its key among a layer's weights.
    name: str
    receiver: str
    # None for a self-loop.
    arc: Arc | None


def edge_types_within(graph: Graph, selection: Selection, hops: int, loops: bool) -> list[EdgeType]:
    """Those into the types within `hops` of the target. A type has a self-loop if `loops`, or if nothing enters it."""
    everything = EdgeTypes(graph, selection)
    near = distances(graph.manifest, selection.edges)
    edge_types = [EdgeType(str(index), arc.receiver, arc) for index, arc in enumerate(everything.arcs)]
    receivers = {edge_type.receiver for edge_type in edge_types}
    types = enumerate(everything.types, len(edge_types))
    edge_types += [EdgeType(str(index), name, None) for index, name in types if loops or name not in receivers]
    return [edge_type for edge_type in edge_types if near[edge_type.receiver] <= hops]


class TypedReceptiveField:
    """Each type's nodes, nearest first, so that a layer computes the first rows of the one before."""

    def __init__(self, graph: Graph, selection: Selection, rows: np.ndarray, device: torch.device) -> None:
        self._field = ReceptiveField(graph, selection, rows)
        self._device = device
        numbers = self._field.numbers
        self.nodes = {
            name: members[np.argsort(numbers[name][members])] for name, members in self._field.members.items()
        }

    def count(self, node_type: str, hops: int) -> int:
        numbers = self._field.numbers[node_type][self.nodes[node_type]]
        return int(np.searchsorted(numbers, self._field.within[hops]))

    def layer(self, edge_types: list[EdgeType], hops: int, sender_hops: int) -> Layer:
        """The edges into the nodes within `hops`, from those within `sender_hops`."""
        layer: Layer = {}
        for edge_type in edge_types:
            receiver, arc = edge_type.receiver, edge_type.arc
            sender = arc.sender if arc else receiver
            count = self.count(receiver, hops)
            senders = self.nodes[sender][: self.count(sender, sender_hops)]
            if arc:
                weights = arc.mean[self.nodes[receiver][:count]][:, senders]
            else:
                weights = sparse.eye_array(count, len(senders), dtype=np.float32, format="csr")
            layer.setdefault(receiver, []).append(Bipartite(edge_type.name, receiver, sender, weights, self._device))
        return layer
