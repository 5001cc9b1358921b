"""ieHGCN: a mean within each relation, then attention between those means and the node's own state."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import elu

from hinctl.models.gnn.operators.bipartite import Bipartite, States
from hinctl.models.gnn.operators.dense import fast_linear
from hinctl.models.gnn.operators.layers import EdgeType
from hinctl.models.gnn.relational import Relational, RelationalSettings, TypewiseLayer, firsts_by_type, linears_by_name


class IeHGCNSettings(RelationalSettings):
    dropout: float = Field(0.5, ge=0, lt=1)


class _Layer(TypewiseLayer):
    def __init__(self, edge_types: list[EdgeType], in_width: int, settings: IeHGCNSettings) -> None:
        super().__init__()
        width = settings.width
        self.maps = linears_by_name([edge_type.name for edge_type in edge_types], in_width, width)
        self.own = linears_by_name(firsts_by_type(edge_types), in_width, width, bias=True)
        # The paper's key and query maps meet nothing but its attention vector, so each folds into one vector.
        self.attention = nn.ParameterDict({name: torch.randn(2, width) / width for name in self.own})

    def aggregate(self, states: States, relations: list[Bipartite]) -> Tensor:
        first = relations[0]
        own = fast_linear(first.own(states), *self.own[first.edge_type].parameters())
        parts = [own]
        for relation in relations:
            weight = self.maps[relation.edge_type].get_parameter("weight")
            parts.append(relation.linear_of_mean(states[relation.sender], weight))
        key, query = self.attention[first.edge_type]
        shares = elu(torch.stack([part @ key for part in parts]) + own @ query).softmax(dim=0)
        of_own, *of_relations = (share[:, None] * part for share, part in zip(shares, parts, strict=True))
        return elu(sum(of_relations, of_own))


class IeHGCN(Relational):
    NAME = "iehgcn"
    Settings = IeHGCNSettings
    LAYER = _Layer
