"""The receptive field of some target rows: the only nodes and edges that can affect them."""

from dataclasses import dataclass

import numpy as np

from hinctl.graph.hin import Arc, Graph
from hinctl.graph.selection import Selection, distances

FAR = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Edges:
    """Edges in ascending order of receiver, each with its edge type: an arc, or a type's self-loop."""

    receivers: np.ndarray
    senders: np.ndarray
    weights: np.ndarray
    edge_types: np.ndarray


class EdgeTypes:
    """The arcs that a selection keeps, followed by one self-loop for each type within reach."""

    def __init__(self, graph: Graph, selection: Selection) -> None:
        hops = distances(graph.manifest, selection.edges)
        self.types = [name for name in graph.sizes if hops.get(name, FAR) <= selection.depth]
        self.arcs = [
            arc
            for arc in graph.arcs
            if arc.relation.name in selection.edges and hops.get(arc.receiver, FAR) < selection.depth
        ]
        self.receivers = [self.types.index(arc.receiver) for arc in self.arcs] + list(range(len(self.types)))


class ReceptiveField:
    """Nodes are numbered by their distance from the rows, so each layer computes a prefix of the one before."""

    def __init__(self, graph: Graph, selection: Selection, rows: np.ndarray) -> None:
        self.edge_types = EdgeTypes(graph, selection)
        hops = {name: np.full(graph.sizes[name], FAR, np.int32) for name in self.edge_types.types}
        for name, nodes in graph.by_type(rows).items():
            hops[name][nodes] = 0
        for hop in range(selection.depth):
            for arc in self.edge_types.arcs:
                receiving = np.flatnonzero(hops[arc.receiver] == hop)
                if len(receiving):
                    senders = slice(None) if arc.is_dense else arc.weights[receiving].indices
                    hops[arc.sender][senders] = np.minimum(hops[arc.sender][senders], hop + 1)

        # The nodes of each type that are in the field at all.
        self.members = {name: np.flatnonzero(of_type < FAR) for name, of_type in hops.items()}
        by_type = np.concatenate([hops[name][members] for name, members in self.members.items()])
        # For each number, the node's place when the members are listed type by type.
        self.places = np.argsort(by_type, kind="stable")
        # How many nodes lie within 0, 1, ..., depth hops.
        self.within: list[int] = np.cumsum(np.bincount(by_type, minlength=selection.depth + 1)).tolist()
        # Each node's number; FAR outside the field.
        self.numbers = hops
        numbers = np.split(np.argsort(self.places), np.cumsum([len(members) for members in self.members.values()]))
        for (name, members), of_members in zip(self.members.items(), numbers, strict=False):
            self.numbers[name][members] = of_members

    def nodes_below(self, node_type: str, count: int) -> np.ndarray:
        return np.flatnonzero(self.numbers[node_type] < count)

    def sparse_edges(self, count: int) -> Edges:
        """Every edge into the first `count` nodes, but for those of dense blocks."""
        arcs, types = self.edge_types.arcs, self.edge_types.types
        parts = [self._arc_edges(arc, edge_type, count) for edge_type, arc in enumerate(arcs) if not arc.is_dense]
        for edge_type, name in enumerate(types, len(arcs)):
            own = self.numbers[name][self.nodes_below(name, count)]
            parts.append((own, own, np.ones(len(own), np.float32), np.full(len(own), edge_type, np.int32)))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return Edges(*(column[order] for column in columns))

    def _arc_edges(self, arc: Arc, edge_type: int, count: int) -> tuple[np.ndarray, ...]:
        receiving = self.nodes_below(arc.receiver, count)
        edges = arc.mean[receiving].tocoo()
        receivers = self.numbers[arc.receiver][receiving[edges.row]]
        senders = self.numbers[arc.sender][edges.col]
        return receivers, senders, edges.data, np.full(edges.nnz, edge_type, np.int32)
