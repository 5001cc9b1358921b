"""RGCN: a map of the node's own state, plus a map of its neighbours' mean under each relation."""

from torch import nn

from hinctl.engine.bipartite import States
from hinctl.engine.layers import Channel, Layer
from hinctl.teachers.relational import Relational, firsts_by_type, linear_for_each


class RGCN(Relational):
    def layer(self, channels: list[Channel], in_width: int) -> nn.Module:
        return _Layer(channels, in_width, self.settings.width)


class _Layer(nn.Module):
    def __init__(self, channels: list[Channel], in_width: int, width: int) -> None:
        super().__init__()
        self.maps = linear_for_each([channel.name for channel in channels], in_width, width)
        self.own = linear_for_each(firsts_by_type(channels), in_width, width, bias=True)

    def forward(self, states: States, layer: Layer) -> States:
        heard = {}
        for name, relations in layer.items():
            total = self.own[relations[0].channel](relations[0].own(states))
            for each in relations:
                total += each.mapped_mean(states[each.sender], self.maps[each.channel])
            heard[name] = total.relu_()
        return heard
