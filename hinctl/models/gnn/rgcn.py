"""RGCN: a map of the node's own state, plus a map of its neighbours' mean under each relation."""

from torch import Tensor, nn

from hinctl.models.gnn.operators.bipartite import Bipartite, States
from hinctl.models.gnn.operators.dense import mapped
from hinctl.models.gnn.operators.layers import EdgeType, Layer
from hinctl.models.gnn.relational import Relational, firsts_by_type, linear_for_each


class RGCN(Relational):
    NAME = "rgcn"
    RECTIFIED = True

    def layer(self, edge_types: list[EdgeType], in_width: int) -> nn.Module:
        return _Layer(edge_types, in_width, self.settings.width)


class _Layer(nn.Module):
    def __init__(self, edge_types: list[EdgeType], in_width: int, width: int) -> None:
        super().__init__()
        self.maps = linear_for_each([edge_type.name for edge_type in edge_types], in_width, width)
        self.own = linear_for_each(firsts_by_type(edge_types), in_width, width, bias=True)

    def forward(self, states: States, layer: Layer) -> States:
        return {name: self._hear(states, relations) for name, relations in layer.items()}

    def _hear(self, states: States, relations: list[Bipartite]) -> Tensor:
        first, own = relations[0], self.own[relations[0].edge_type]
        weights = [self.maps[each.edge_type].get_parameter("weight") for each in relations]
        if first.own_is_mean(states):
            both = weights[0] + own.get_parameter("weight")
            total = first.mapped_mean(states[first.sender], both).add_(own.get_parameter("bias"))
        else:
            total = first.add_mapped_mean(
                mapped(first.own(states), *own.parameters()), states[first.sender], weights[0]
            )
        for relation, weight in zip(relations[1:], weights[1:], strict=True):
            relation.add_mapped_mean(total, states[relation.sender], weight)
        return total
