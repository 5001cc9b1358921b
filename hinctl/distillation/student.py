"""The student: an MLP whose first layer looks up and adds the vectors of one row's keys and values."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor, nn

from hinctl.data.manifest import Manifest
from hinctl.distillation.inputs import Batch, Inputs, vocabularies
from hinctl.graph.hin import Graph
from hinctl.graph.reads import Read, reads_of, slots_of
from hinctl.models.gnn.operators.dropout import Dropout
from hinctl.models.loop import Training
from hinctl.tasks.link import Decoder, Towers

INPUT_DEVIATION = 0.02
SCORING_ROWS = 16_384


class StudentSettings(Training):
    """The defaults are HG2M's, but for the batches."""

    inputs: Literal["keys", "features"] = "keys"
    plus: bool = False
    width: int = Field(128, ge=1, le=8192)
    layers: int = Field(2, ge=2, le=16)
    dropout: float = Field(0.2, ge=0, lt=1)
    batch_size: int = Field(512, ge=1)
    # HG2M's lambda: the weight of the true labels, against the teacher's.
    label_weight: float = Field(0.0, ge=0, le=1)
    # HG2M+'s p: the share of unlabelled rows whose predictions count as reliable.
    reliable_share: float = Field(0.9, gt=0, le=1)
    # The two parts of HG2M+.
    reliable_nodes: bool = True
    reliable_paths: bool = True
    # How many rows are made up for the teacher to label (None: by the graph's size), and their share of the loss.
    made_up_rows: int | None = Field(0, ge=0)
    made_up_weight: float = Field(0.8, gt=0, lt=1)


def with_defaults(graph: Graph, inputs: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keyed student's. With made-up rows an epoch is many times as long, and few are needed."""
    if inputs == "features":
        return dict(given)
    if graph.has_links:
        return {"dropout": 0, "epochs": 60, "patience": 10, **given}
    loop = {"epochs": 10, "patience": 3, "validate_every": 1, "averaging": 0.5}
    is_long = str(given.get("made_up_rows")) != "0"
    return {"width": 64, "layers": 3, "dropout": 0.1, "made_up_rows": None, **(loop if is_long else {}), **given}


class Tower(nn.Module):
    """The MLP for one type of node."""

    def __init__(
        self, manifest: Manifest, reads: list[Read], keys: dict[str, pa.Array], outputs: int, settings: StudentSettings
    ) -> None:
        super().__init__()
        self.reads, self.keys, width = reads, keys, settings.width
        count, sizes = sum(map(len, keys.values())), manifest.node_counts()
        dense = sum(sizes.get(read.sender, 1) if read.relation else 1 for read in reads if not read.is_bag)
        self.vectors = nn.Parameter(torch.empty(count, width).normal_(std=INPUT_DEVIATION))
        # In half of the channels all slots start alike, as a film's actors are; in the rest apart, as two rivals are.
        gains = torch.ones(max(slots_of(reads), default=0) + 1, 1, width)
        gains[1:, :, width // 2 :] = torch.randn_like(gains[1:, :, width // 2 :]).sign()
        self.gains = nn.Parameter(gains)
        self.dense = nn.Parameter(torch.empty(dense, width).normal_(std=INPUT_DEVIATION))
        self.bias = nn.Parameter(torch.zeros(width))
        self.rest = nn.ModuleList(nn.Linear(width, each) for each in [width] * (settings.layers - 2) + [outputs])
        self.dropout = Dropout(settings.dropout)

    def forward(self, batch: Batch) -> Tensor:
        states = torch.addmm(self.bias, batch.dense, self.dense)
        if len(self.vectors):
            pooled = batch.bags @ self.vectors
            states = states + (pooled.view(len(self.gains), *states.shape) * self.gains).sum(dim=0)
        for layer in self.rest:
            states = layer(self.dropout.after_relu(states))
        return states


class Student(nn.Module):
    """A tower for the target, or for links one for each type at their ends."""

    def __init__(
        self, manifest: Manifest, keys: list[dict[str, pa.Array]], outputs: int, settings: StudentSettings
    ) -> None:
        super().__init__()
        self.settings, self.targets = settings, manifest.targets
        self.by_type = [
            Tower(manifest, reads_of(manifest, name, settings.inputs == "keys"), of_type, outputs, settings)
            for name, of_type in zip(self.targets, keys, strict=True)
        ]
        self.nets = nn.ModuleList(self.by_type)
        if manifest.predicted:
            self.decoder = Decoder(manifest, outputs, "bilinear")
            self.decoder.requires_grad_(False)

    @classmethod
    def for_graph(cls, graph: Graph, outputs: int, settings: StudentSettings) -> "Student":
        reads = (reads_of(graph.manifest, name, settings.inputs == "keys") for name in graph.targets)
        return cls(graph.manifest, [vocabularies(graph, each) for each in reads], outputs, settings)

    @property
    def is_blind(self) -> bool:
        return not all(len(tower.vectors) + len(tower.dense) for tower in self.by_type)

    @property
    def device(self) -> torch.device:
        return self.by_type[0].bias.device

    def inputs(self, graph: Graph) -> list[Inputs]:
        return [
            Inputs(graph, name, each.reads, each.keys) for name, each in zip(self.targets, self.by_type, strict=True)
        ]

    def view(self, graph: Graph, inputs: list[Inputs], rows: np.ndarray) -> list[Batch]:
        """Of target rows that are grouped by type."""
        by_type = zip(inputs, graph.by_type(rows).values(), strict=True)
        return [each.batch(nodes, self.device) for each, nodes in by_type]

    def forward(self, view: list[Batch]) -> Tensor:
        return torch.cat([tower(batch) for tower, batch in zip(self.by_type, view, strict=True)])

    @torch.no_grad()
    def scores(self, graph: Graph, rows: np.ndarray) -> Tensor:
        inputs, parts = self.eval().inputs(graph), np.array_split(rows, 1 + len(rows) // SCORING_ROWS)
        return torch.cat([self(self.view(graph, inputs, part)) for part in parts])

    @torch.no_grad()
    def towers(self, graph: Graph) -> Towers:
        return self.decoder.towers(graph, self.scores(graph, np.arange(graph.target_count)))
