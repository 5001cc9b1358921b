"""RSAGE: for each relation, GraphSAGE's GCN aggregator, which averages a node with its neighbours."""

from torch import Tensor

from hinctl.models.gnn.operators.bipartite import Bipartite, States
from hinctl.models.gnn.operators.dense import add_linear, fast_linear
from hinctl.models.gnn.operators.layers import EdgeType
from hinctl.models.gnn.relational import Relational, RelationalSettings, TypewiseLayer, linears_by_name


class _Layer(TypewiseLayer):
    def __init__(self, edge_types: list[EdgeType], in_width: int, settings: RelationalSettings) -> None:
        super().__init__()
        self.maps = linears_by_name([edge_type.name for edge_type in edge_types], in_width, settings.width, bias=True)

    def aggregate(self, states: States, relations: list[Bipartite]) -> Tensor:
        # The mean over relations is taken of the weights, which are far smaller than the states.
        weights, biases = (
            [self.maps[relation.edge_type].get_parameter(part) / len(relations) for relation in relations]
            for part in ("weight", "bias")
        )
        first = relations[0]
        own = first.own(states)

        def with_own(relation: Bipartite) -> Tensor:
            return relation.once(lambda: relation.mean_with_own(states[relation.sender], own))

        if first.own_is_mean(states):
            total = first.linear_of_mean(states[first.sender], weights[0]).add_(sum(biases))
        else:
            total = fast_linear(with_own(first), weights[0], sum(biases[1:], biases[0]))
        for relation, weight in zip(relations[1:], weights[1:], strict=True):
            add_linear(total, with_own(relation), weight)
        return total


class RSAGE(Relational):
    NAME = "rsage"
    RECTIFIED = True
    LAYER = _Layer
