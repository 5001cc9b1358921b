"""The baseline: a plain MLP on the selection's part of a row's own columns, with no keys and no neighbours."""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.models.gnn.inputs import SharedInput
from hinctl.models.gnn.network import Network
from hinctl.models.gnn.operators.dropout import Dropout
from hinctl.models.gnn.operators.node_inputs import Features
from hinctl.models.gnn.relational import Relational, RelationalSettings
from hinctl.tasks import Task


class MLPSettings(RelationalSettings):
    weight_decay: float = Field(5e-4, ge=0)


class MLP(Network[list[Features]]):
    NAME = "mlp"
    Settings = MLPSettings
    DEPTH = REACH = 0
    NARROW: ClassVar[dict[str, Any]] = Relational.NARROW
    CHOICES, FIRST_TRIES = Relational.CHOICES, Relational.FIRST_TRIES

    def __init__(self, task: Task, selection: Selection, settings: MLPSettings) -> None:
        super().__init__(task, selection, settings)
        graph = task.graph
        own = {origin for name in graph.targets for origin in _own_columns(graph, name)}
        self.inputs = SharedInput(
            graph, Selection(tuple(filter(own.__contains__, selection.nodes)), (), 0), settings.width
        )
        self.network = nn.Sequential(
            nn.Linear(self.inputs.width, settings.width),
            nn.ReLU(),
            Dropout(settings.dropout),
            nn.Linear(settings.width, self.head.width),
        )

    @property
    def last_layer(self) -> nn.Module:
        return self.network[-1]

    def view(self, graph: Graph, rows: np.ndarray) -> list[Features]:
        by_type = graph.by_type(rows).items()
        return [self.inputs.features(graph, name, nodes, _own_columns(graph, name)) for name, nodes in by_type]

    def forward(self, view: list[Features]) -> Tensor:
        return self.network(torch.cat([self.inputs(features) for features in view]))


def _own_columns(graph: Graph, node_type: str) -> set[str]:
    return {arc.sender for arc in graph.arcs if arc.receiver == node_type and not arc.relation.structural}
