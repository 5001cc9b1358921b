"""A receptive field as typed layers, for networks that keep each relation apart."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from hinctl.engine.bipartite import Bipartite
from hinctl.graph.field import Channels, Field
from hinctl.graph.hin import Arc, Graph
from hinctl.graph.selection import Selection, distances

# For each type that a layer computes, the relations that enter it.
Layer = dict[str, list[Bipartite]]


@dataclass(frozen=True)
class Channel:
    # Its key among a layer's weights.
    name: str
    receiver: str
    # None for a self-loop.
    arc: Arc | None


def channels_within(graph: Graph, selection: Selection, hops: int, loops: bool) -> list[Channel]:
    """Those into the types within `hops` of the target. A type has a self-loop if `loops`, or if nothing enters it."""
    everything, near = Channels(graph, selection), distances(graph.manifest, selection.edges)
    channels = [Channel(str(index), arc.receiver, arc) for index, arc in enumerate(everything.arcs)]
    heard = {channel.receiver for channel in channels}
    types = enumerate(everything.types, len(channels))
    channels += [Channel(str(index), name, None) for index, name in types if loops or name not in heard]
    return [channel for channel in channels if near[channel.receiver] <= hops]


class TypedField:
    """Each type's nodes, nearest first, so that a layer computes the first rows of the one before."""

    def __init__(self, graph: Graph, selection: Selection, rows: np.ndarray, device: torch.device) -> None:
        self._field, self._device = Field(graph, selection, rows), device
        numbers = self._field.numbers
        self.nodes = {name: each[np.argsort(numbers[name][each])] for name, each in self._field.members.items()}

    def count(self, node_type: str, hops: int) -> int:
        numbers = self._field.numbers[node_type][self.nodes[node_type]]
        return int(np.searchsorted(numbers, self._field.within[hops]))

    def layer(self, channels: list[Channel], hops: int, sender_hops: int) -> Layer:
        """The edges into the nodes within `hops`, from those within `sender_hops`."""
        layer: Layer = {}
        for channel in channels:
            receiver, arc = channel.receiver, channel.arc
            sender, count = arc.sender if arc else receiver, self.count(receiver, hops)
            senders = self.nodes[sender][: self.count(sender, sender_hops)]
            if arc:
                weights = arc.mean[self.nodes[receiver][:count]][:, senders]
            else:
                weights = sparse.eye_array(count, len(senders), dtype=np.float32, format="csr")
            layer.setdefault(receiver, []).append(Bipartite(channel.name, receiver, sender, weights, self._device))
        return layer
