"""sRGCN: a relational graph network whose layers hold one scalar for each relation and head, and nothing else."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import elu

from hinctl.errors import InputError
from hinctl.graph.hin import Graph
from hinctl.graph.prepropagation import input_blocks
from hinctl.graph.receptive_field import EdgeTypes, ReceptiveField
from hinctl.graph.selection import Selection
from hinctl.models.gnn.network import Network, NetworkSettings
from hinctl.models.gnn.operators.dropout import Dropout, DropoutMasks
from hinctl.models.gnn.operators.mixing import Messages, layers_of, mix
from hinctl.models.gnn.operators.node_inputs import FeatureMap, Features, widths
from hinctl.tasks import Task

INPUT_DEVIATION = 0.025


class SRGCNSettings(NetworkSettings):
    lr: float = Field(0.005, gt=0)
    patience: int = Field(16, ge=1)
    averaging: float = Field(0.9, ge=0, lt=1)
    # The width of one head.
    width: int = Field(128, ge=2, le=4096)
    heads: int = Field(1, ge=1, le=64)
    output_layers: int = Field(2, ge=0, le=16)
    output_width: int = Field(256, ge=2, le=4096)
    activation: Literal["identity", "elu"] = "identity"
    dropout: float = Field(0.7, ge=0, lt=1)
    edge_dropout: float = Field(0.3, ge=0, lt=1)
    identity_dropout: float = Field(0.5, ge=0, lt=1)


@dataclass(frozen=True)
class View:
    """What some target rows need: the input of each type, and the edges of each layer."""

    features: list[Features]
    layers: list[Messages]


class SRGCN(Network[View]):
    NAME = "srgcn"
    Settings = SRGCNSettings
    TASK_SETTINGS: ClassVar[dict[str, dict[str, Any]]] = {
        "link": Network.TASK_SETTINGS["link"] | {"width": 64, "dropout": 0.2, "identity_dropout": 0.25, "lr": 0.01}
    }
    NARROW: ClassVar[dict[str, Any]] = {"width": 32, "heads": 1, "dropout": 0.4, "epochs": 80, "patience": 6}
    CHOICES: ClassVar[dict[str, tuple[Any, ...]]] = {
        "lr": (0.001, 0.002, 0.005, 0.01, 0.02),
        "weight_decay": (0.0, 0.01, 0.1, 1.0),
        "width": (32, 64, 128, 256),
        "heads": (1, 2, 4),
        "output_layers": (1, 2, 3),
        "activation": ("identity", "elu"),
        "dropout": (0.1, 0.3, 0.5, 0.6, 0.7, 0.8),
        "identity_dropout": (0.0, 0.25, 0.5, 0.75),
        "edge_dropout": (0.0, 0.1, 0.3, 0.5, 0.7),
    }
    FIRST_TRIES: ClassVar[list[dict[str, Any]]] = [
        {"dropout": 0.5, "edge_dropout": 0.1},
        {"dropout": 0.5, "identity_dropout": 0.75},
        {"activation": "elu"},
        {"dropout": 0.1, "edge_dropout": 0.0, "identity_dropout": 0.0, "lr": 0.01},
    ]

    def __init__(self, task: Task, selection: Selection, settings: SRGCNSettings) -> None:
        super().__init__(task, selection, settings)
        graph = task.graph
        edge_types = EdgeTypes(graph, selection)
        self.inputs = self.input_modules(graph, edge_types.types)
        self.logits = nn.Parameter(torch.zeros(settings.heads, selection.depth, len(edge_types.receivers)))
        self.output = _output_network(settings, self.head.width)
        receivers = torch.tensor(edge_types.receivers)
        self.same_receiver = nn.Buffer(receivers[:, None] == receivers[None, :], persistent=False)
        self.masks = DropoutMasks(settings.dropout)
        self.edge_masks = DropoutMasks(settings.edge_dropout)
        self.identity_masks = DropoutMasks(settings.identity_dropout)

    @classmethod
    def widths(cls, settings: SRGCNSettings, node_types: int) -> tuple[int, int]:
        return settings.width * settings.heads, settings.width * settings.heads * node_types

    @property
    def last_layer(self) -> nn.Module:
        return self.output[-1]

    def input_modules(self, graph: Graph, types: list[str]) -> nn.ModuleList:
        sizes = [widths(input_blocks(graph, self.selection, name)) for name in types]
        # Heads never meet before the output. Run one after another, each one's states stay in the CPU's cache.
        return nn.ModuleList(_Input(sizes, self.settings.width) for _ in range(self.settings.heads))

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        field = ReceptiveField(graph, self.selection, rows)
        device = self.device
        features = [
            Features(input_blocks(graph, self.selection, name), members, device)
            for name, members in field.members.items()
        ]
        return View(features, layers_of(field, device))

    def forward(self, view: View) -> Tensor:
        layers = [messages.dropping(self.edge_masks) for messages in view.layers] if self.training else view.layers
        heads = []
        for read, strengths in zip(self.inputs, self.strengths(), strict=True):
            states = read(view.features, self.identity_masks)
            for layer, messages in enumerate(layers):
                mask = self.masks.like(states) if self.training else None
                states = mix(states, strengths[layer], messages, mask, residual=layer > 0)
                states = elu(states) if self.settings.activation == "elu" else states
            heads.append(states)
        return self.output(torch.cat(heads, dim=1))

    def strengths(self) -> Tensor:
        """A softmax over the edge types that enter the same type, for each head and layer."""
        logits = self.logits * math.sqrt(self.settings.width)
        totals = logits[:, :, None, :].masked_fill(~self.same_receiver, -math.inf).logsumexp(dim=-1)
        return (logits - totals).exp()


class _Input(nn.Module):
    """One head's first states: each type has its own linear map and normalisation."""

    def __init__(self, sizes: list[tuple[int, int]], width: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(FeatureMap(*size, width, INPUT_DEVIATION) for size in sizes)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in sizes)

    def forward(self, features: list[Features], masks: DropoutMasks) -> Tensor:
        by_type = zip(self.maps, self.norms, features, strict=True)
        return torch.cat([norm(read(of_type, masks)) for read, norm, of_type in by_type])


def _output_network(settings: SRGCNSettings, outputs: int) -> nn.Sequential:
    network = nn.Sequential()
    width = settings.width * settings.heads
    if not settings.output_layers:
        if width != outputs:
            raise InputError(f"--set output_layers=0 needs width times heads to be {outputs}, the output's width.")
        return network.append(nn.Identity())
    hidden = max(settings.output_width, outputs)
    for _ in range(settings.output_layers - 1):
        network.extend([nn.Linear(width, hidden), nn.LayerNorm(hidden), nn.PReLU(), Dropout(settings.dropout)])
        width = hidden
    return network.append(nn.Linear(width, outputs))
