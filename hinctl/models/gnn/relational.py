"""What the networks with weights for each relation share: inputs, a stack of layers, and a linear output."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.models.gnn.inputs import SharedInput
from hinctl.models.gnn.network import Network, NetworkSettings
from hinctl.models.gnn.operators.bipartite import Bipartite, States
from hinctl.models.gnn.operators.dropout import Dropout
from hinctl.models.gnn.operators.layers import EdgeType, Layer, TypedReceptiveField, edge_types_within
from hinctl.models.gnn.operators.node_inputs import Features
from hinctl.schema.strict import invalid
from hinctl.tasks import Task

# Of one edge in one head.
ATTENTION_BYTES = 70


class RelationalSettings(NetworkSettings):
    """HG2M's defaults."""

    width: int = Field(128, ge=1, le=8192)
    dropout: float = Field(0.2, ge=0, lt=1)
    validate_every: int = Field(1, ge=1)


class AttentionSettings(RelationalSettings):
    # They share the width.
    heads: int = Field(4, ge=1, le=64)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise invalid(f"the heads share the width, so {self.heads} must divide {self.width}.", "heads")
        return self


@dataclass(frozen=True)
class View:
    features: dict[str, Features]
    layers: list[Layer]


class TypewiseLayer(nn.Module):
    """A layer that computes each node type's next states from the relations into that type alone."""

    def forward(self, states: States, layer: Layer) -> States:
        return {name: self.aggregate(states, relations) for name, relations in layer.items()}

    def aggregate(self, states: States, relations: list[Bipartite]) -> Tensor:
        raise NotImplementedError


class Relational(Network[View]):
    Settings: ClassVar[type[NetworkSettings]] = RelationalSettings
    DEPTH = 2
    NARROW: ClassVar[dict[str, Any]] = {"width": 32, "epochs": 60, "patience": 8}
    CHOICES: ClassVar[dict[str, tuple[Any, ...]]] = {
        "lr": (0.001, 0.003, 0.01, 0.03),
        "weight_decay": (0.0, 0.01, 0.1, 1.0),
        "dropout": (0.0, 0.2, 0.5, 0.7),
        "averaging": (0.0, 0.9),
    }
    FIRST_TRIES: ClassVar[list[dict[str, Any]]] = [{"lr": 0.003, "dropout": 0.7}, {"lr": 0.003, "averaging": 0.9}]
    # Made from a layer's edge types, its input's width and the settings.
    LAYER: ClassVar[type[nn.Module]]
    # Whether every type has a self-loop, as one more relation.
    LOOPS: ClassVar[bool] = False
    # Whether a layer leaves its ReLU to be done together with dropout.
    RECTIFIED: ClassVar[bool] = False

    def __init__(self, task: Task, selection: Selection, settings: RelationalSettings) -> None:
        super().__init__(task, selection, settings)
        graph = task.graph
        self.targets = graph.targets
        self.inputs = SharedInput(graph, selection, settings.width)
        widths = [self.inputs.width] + [settings.width] * selection.depth
        shapes = zip(self._edge_types_by_layer(graph), widths, strict=False)
        self.layers = nn.ModuleList(self.layer(edge_types, in_width) for edge_types, in_width in shapes)
        self.dropout = Dropout(settings.dropout)
        self.output = nn.Linear(widths[-1], self.head.width)

    def layer(self, edge_types: list[EdgeType], in_width: int) -> nn.Module:
        """A module from the states of each type, and a `Layer`, to the next states, activated unless `RECTIFIED`."""
        return self.LAYER(edge_types, in_width, self.settings)

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        field = TypedReceptiveField(graph, self.selection, rows, self.device)
        depth = self.selection.depth
        by_layer = enumerate(self._edge_types_by_layer(graph))
        layers = [field.layer(edge_types, depth - at - 1, depth - at) for at, edge_types in by_layer]
        if layers:
            for relation in chain.from_iterable(layers[0].values()):
                relation.is_fixed = self.inputs.is_fixed
        return View({name: self.inputs.features(graph, name, nodes) for name, nodes in field.nodes.items()}, layers)

    def forward(self, view: View) -> Tensor:
        states = self.convolve({name: self.inputs(features) for name, features in view.features.items()}, view.layers)
        return self.output(torch.cat([states[name] for name in self.targets]))

    def convolve(self, states: States, layers: list[Layer]) -> States:
        finish = self.dropout.after_relu if self.RECTIFIED else self.dropout
        for module, layer in zip(self.layers, layers, strict=True):
            states = {name: finish(state) for name, state in module(states, layer).items()}
        return states

    def _edge_types_by_layer(self, graph: Graph) -> list[list[EdgeType]]:
        hops = reversed(range(self.selection.depth))
        return [edge_types_within(graph, self.selection, hop, self.LOOPS) for hop in hops]


class Attentional(Relational):
    Settings: ClassVar[type[NetworkSettings]] = AttentionSettings

    @classmethod
    def edge_bytes(cls, settings: AttentionSettings, is_dense: bool) -> int:
        return ATTENTION_BYTES * settings.heads


def linears_by_name(names: list[str], in_width: int, out_width: int, bias: bool = False) -> nn.ModuleDict:
    maps = nn.ModuleDict({name: nn.Linear(in_width, out_width, bias) for name in names})
    for linear in maps.values():
        nn.init.xavier_uniform_(linear.get_parameter("weight"))
    return maps


def firsts_by_type(edge_types: list[EdgeType]) -> list[str]:
    """The first edge type into each node type. It keys that type's own weights, as a type's name may hold a dot."""
    return list({edge_type.receiver: edge_type.name for edge_type in reversed(edge_types)}.values())
