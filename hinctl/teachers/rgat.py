"""RGAT: a map of the node's own state, plus graph attention within each relation."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from hinctl.engine.bipartite import Bipartite, States, softmax_over
from hinctl.engine.layers import Channel, Layer
from hinctl.teachers.relational import AttentionSettings, Relational, firsts_by_type, linear_for_each

SLOPE = 0.2


class RGAT(Relational):
    Settings = AttentionSettings

    def layer(self, channels: list[Channel], in_width: int) -> nn.Module:
        return _Layer(channels, in_width, self.settings.width, self.settings.heads)


class _Layer(nn.Module):
    def __init__(self, channels: list[Channel], in_width: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads, names = heads, [channel.name for channel in channels]
        self.maps = linear_for_each(names, in_width, width)
        self.own = linear_for_each(firsts_by_type(channels), in_width, width, bias=True)
        # For the sender and for the receiver.
        self.attention = nn.ParameterDict({name: torch.randn(2, heads, width // heads) / width**0.5 for name in names})

    def forward(self, states: States, layer: Layer) -> States:
        heard = {}
        for name, relations in layer.items():
            own = relations[0].own(states)
            total = self.own[relations[0].channel](own)
            for each in relations:
                total += self._attend(each, states[each.sender], own)
            heard[name] = total.relu_()
        return heard

    def _attend(self, relation: Bipartite, sent: Tensor, own: Tensor) -> Tensor:
        linear, edges = self.maps[relation.channel], relation.edges(self.heads)
        # Folded into the map, attention scores a receiver without mapping it.
        by_head = linear.get_parameter("weight").unflatten(0, (self.heads, -1))
        readers = torch.einsum("shw,hwi->sih", self.attention[relation.channel], by_head)
        (shares,) = softmax_over([edges], [leaky_relu(edges.scores(sent @ readers[0], own @ readers[1]), SLOPE)])
        return edges.summed(shares, linear(sent))
