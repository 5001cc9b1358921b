"""ieHGCN: a mean within each relation, then attention between those means and the node's own state."""

import torch
from pydantic import Field
from torch import nn
from torch.nn.functional import elu

from hinctl.models.gnn.operators.bipartite import States
from hinctl.models.gnn.operators.dense import fast_linear
from hinctl.models.gnn.operators.layers import EdgeType, Layer
from hinctl.models.gnn.relational import Relational, RelationalSettings, firsts_by_type, linears_by_name


class IeHGCNSettings(RelationalSettings):
    dropout: float = Field(0.5, ge=0, lt=1)


class IeHGCN(Relational):
    NAME = "iehgcn"
    Settings = IeHGCNSettings

    def layer(self, edge_types: list[EdgeType], in_width: int) -> nn.Module:
        return _Layer(edge_types, in_width, self.settings.width)


class _Layer(nn.Module):
    def __init__(self, edge_types: list[EdgeType], in_width: int, width: int) -> None:
        super().__init__()
        self.maps = linears_by_name([edge_type.name for edge_type in edge_types], in_width, width)
        self.own = linears_by_name(firsts_by_type(edge_types), in_width, width, bias=True)
        # The paper's key and query maps meet nothing but its attention vector, so each folds into one vector.
        self.attention = nn.ParameterDict({name: torch.randn(2, width) / width for name in self.own})

    def forward(self, states: States, layer: Layer) -> States:
        heard = {}
        for name, relations in layer.items():
            parts = [own := fast_linear(relations[0].own(states), *self.own[relations[0].edge_type].parameters())]
            for relation in relations:
                parts.append(
                    relation.linear_of_mean(
                        states[relation.sender], self.maps[relation.edge_type].get_parameter("weight")
                    )
                )
            key, query = self.attention[relations[0].edge_type]
            shares = elu(torch.stack([part @ key for part in parts]) + own @ query).softmax(dim=0)
            first, *rest = (share[:, None] * part for share, part in zip(shares, parts, strict=True))
            heard[name] = elu(sum(rest, first))
        return heard
