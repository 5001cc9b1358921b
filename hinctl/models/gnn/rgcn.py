"""RGCN: a map of the node's own state, plus a map of its neighbours' mean under each relation."""

from torch import Tensor

from hinctl.models.gnn.operators.bipartite import Bipartite, States
from hinctl.models.gnn.operators.dense import fast_linear
from hinctl.models.gnn.operators.layers import EdgeType
from hinctl.models.gnn.relational import Relational, RelationalSettings, TypewiseLayer, firsts_by_type, linears_by_name


class _Layer(TypewiseLayer):
    def __init__(self, edge_types: list[EdgeType], in_width: int, settings: RelationalSettings) -> None:
        super().__init__()
        width = settings.width
        self.maps = linears_by_name([edge_type.name for edge_type in edge_types], in_width, width)
        self.own = linears_by_name(firsts_by_type(edge_types), in_width, width, bias=True)

    def aggregate(self, states: States, relations: list[Bipartite]) -> Tensor:
        first = relations[0]
        own = self.own[first.edge_type]
        weights = [self.maps[relation.edge_type].get_parameter("weight") for relation in relations]
        if first.own_is_mean(states):
            both = weights[0] + own.get_parameter("weight")
            total = first.linear_of_mean(states[first.sender], both).add_(own.get_parameter("bias"))
        else:
            total = fast_linear(first.own(states), *own.parameters())
            first.add_linear_of_mean(total, states[first.sender], weights[0])
        for relation, weight in zip(relations[1:], weights[1:], strict=True):
            relation.add_linear_of_mean(total, states[relation.sender], weight)
        return total


class RGCN(Relational):
    NAME = "rgcn"
    RECTIFIED = True
    LAYER = _Layer
