"""SimpleHGN: one attention over all of a node's edges, which sees each edge's relation, with residuals."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import elu, leaky_relu

from hinctl.graph.receptive_field import EdgeTypes
from hinctl.graph.selection import Selection
from hinctl.models.gnn.operators.bipartite import States, softmax_over
from hinctl.models.gnn.operators.dropout import Dropout
from hinctl.models.gnn.operators.layers import EdgeType, Layer
from hinctl.models.gnn.relational import Attentional, AttentionSettings
from hinctl.tasks import Task

SLOPE = 0.05
# The share of an edge's attention that comes from the layer before.
CARRIED = 0.05


class SimpleHGNSettings(AttentionSettings):
    dropout: float = Field(0.5, ge=0, lt=1)


class SimpleHGN(Attentional):
    NAME = "simplehgn"
    Settings = SimpleHGNSettings
    LOOPS = True

    def __init__(self, task: Task, selection: Selection, settings: SimpleHGNSettings) -> None:
        super().__init__(task, selection, settings)
        graph = task.graph
        types = EdgeTypes(graph, selection).types if selection.depth else []
        self.first = nn.ModuleList(nn.Linear(self.inputs.width, settings.width) for _ in types)

    def layer(self, edge_types: list[EdgeType], in_width: int) -> nn.Module:
        return _Layer(edge_types, self.settings)

    def convolve(self, states: States, layers: list[Layer]) -> States:
        if layers:
            states = {name: linear(state) for linear, (name, state) in zip(self.first, states.items(), strict=True)}
        shares: dict[str, Tensor] = {}
        for module, layer in zip(self.layers, layers, strict=True):
            states, shares = module({name: self.dropout(state) for name, state in states.items()}, layer, shares)
        return states


class _Layer(nn.Module):
    def __init__(self, edge_types: list[EdgeType], settings: SimpleHGNSettings) -> None:
        super().__init__()
        width = settings.width
        self.heads = settings.heads
        self.map = nn.Linear(width, width, bias=False)
        self.dropout = Dropout(settings.dropout)
        self.attention = nn.Parameter(torch.randn(2, self.heads, width // self.heads) / width**0.5)
        # The paper's product of a relation's embedding, a map and a vector is one number for each head.
        self.relations = nn.ParameterDict({edge_type.name: torch.zeros(self.heads) for edge_type in edge_types})

    def forward(self, states: States, layer: Layer, earlier: dict[str, Tensor]) -> tuple[States, dict[str, Tensor]]:
        projected = {name: self.map(state) for name, state in states.items()}
        scores = {
            name: torch.einsum("shw,nhw->snh", self.attention, state.unflatten(1, (self.heads, -1)))
            for name, state in projected.items()
        }
        updated = {}
        kept = {}
        for name, relations in layer.items():
            edges = [relation.edges(self.heads) for relation in relations]
            as_receiver = scores[name][1, : relations[0].count]
            logits = []
            for relation, its_edges in zip(relations, edges, strict=True):
                of_receivers = as_receiver + self.relations[relation.edge_type]
                logits.append(leaky_relu(its_edges.scores(scores[relation.sender][0], of_receivers), SLOPE))
            # The first layer has no residual.
            total = relations[0].own(states) * (1.0 if earlier else 0.0)
            for relation, its_edges, shares in zip(relations, edges, softmax_over(edges, logits), strict=True):
                shares = self.dropout(shares)
                # A layer's edges are the first ones of the layer before.
                shares = shares.lerp(earlier[relation.edge_type][: len(shares)], CARRIED) if earlier else shares
                total = total + its_edges.summed(shares, projected[relation.sender])
                kept[relation.edge_type] = shares.detach()
            updated[name] = elu(total)
        return updated, kept
