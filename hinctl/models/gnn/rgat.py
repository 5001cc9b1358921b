"""RGAT: a map of the node's own state, plus graph attention within each relation."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear

from hinctl.models.gnn.operators.bipartite import Bipartite, States, softmax_over
from hinctl.models.gnn.operators.dense import fast_linear
from hinctl.models.gnn.operators.layers import EdgeType
from hinctl.models.gnn.relational import Attentional, AttentionSettings, TypewiseLayer, firsts_by_type, linears_by_name

SLOPE = 0.2


class _Layer(TypewiseLayer):
    def __init__(self, edge_types: list[EdgeType], in_width: int, settings: AttentionSettings) -> None:
        super().__init__()
        width = settings.width
        self.heads = heads = settings.heads
        names = [edge_type.name for edge_type in edge_types]
        self.maps = linears_by_name(names, in_width, width)
        self.own = linears_by_name(firsts_by_type(edge_types), in_width, width, bias=True)
        # For the sender and for the receiver.
        self.attention = nn.ParameterDict({name: torch.randn(2, heads, width // heads) / width**0.5 for name in names})

    def aggregate(self, states: States, relations: list[Bipartite]) -> Tensor:
        first = relations[0]
        own = self.own[first.edge_type]
        # Folded into the map, attention scores a receiver without mapping it. One product gives those scores and its
        # own state, as a product with only a few columns is slow.
        readers = [self._reader(relation.edge_type) for relation in relations]
        both = torch.cat([own.get_parameter("weight"), *readers])
        is_mean = first.own_is_mean(states)
        product = first.linear_of_mean(states[first.sender], both) if is_mean else fast_linear(first.own(states), both)
        total, *of_receivers = product.split([own.get_parameter("bias").numel(), *map(len, readers)], dim=1)
        total = total + own.get_parameter("bias")
        for relation, scores in zip(relations, of_receivers, strict=True):
            total += self._attend(relation, states[relation.sender], scores)
        return total

    def _reader(self, edge_type: str) -> Tensor:
        """The map from a receiver's state to each head's score."""
        by_head = self.maps[edge_type].get_parameter("weight").unflatten(0, (self.heads, -1))
        return torch.einsum("hw,hwi->hi", self.attention[edge_type][1], by_head)

    def _attend(self, relation: Bipartite, sent: Tensor, of_receivers: Tensor) -> Tensor:
        edges = relation.edges(self.heads)
        messages = fast_linear(sent, self.maps[relation.edge_type].get_parameter("weight"))
        of_senders = linear(messages, torch.block_diag(*self.attention[relation.edge_type][0]))
        (shares,) = softmax_over([edges], [leaky_relu(edges.scores(of_senders, of_receivers), SLOPE)])
        return edges.summed(shares, messages)


class RGAT(Attentional):
    NAME = "rgat"
    RECTIFIED = True
    LAYER = _Layer
