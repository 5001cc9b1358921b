"""RSAGE: for each relation, GraphSAGE's GCN aggregator, which averages a node with its neighbours."""

from functools import partial

import torch
from torch import Tensor, nn

from hinctl.engine.bipartite import Bipartite, States
from hinctl.engine.layers import Channel, Layer
from hinctl.teachers.relational import Relational, linear_for_each


class RSAGE(Relational):
    def layer(self, channels: list[Channel], in_width: int) -> nn.Module:
        return _Layer(channels, in_width, self.settings.width)


class _Layer(nn.Module):
    def __init__(self, channels: list[Channel], in_width: int, width: int) -> None:
        super().__init__()
        self.maps = linear_for_each([channel.name for channel in channels], in_width, width, bias=True)

    def forward(self, states: States, layer: Layer) -> States:
        heard = {}
        for name, relations in layer.items():
            first, *rest = (self.maps[each.channel](each.once(partial(_with_self, each, states))) for each in relations)
            heard[name] = (sum(rest, first) / len(relations) if rest else first).relu_()
        return heard


def _with_self(relation: Bipartite, states: States) -> Tensor:
    return torch.lerp(relation.mean(states[relation.sender]), relation.own(states), 1 / (relation.degrees + 1))
