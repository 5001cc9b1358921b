"""The student: an MLP whose first layer looks up and adds the vectors of one row's keys and values."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor, nn

from hinctl.artifacts.student_file import StudentFile, TowerInputs, inputs_for
from hinctl.data.examples import Examples
from hinctl.data.manifest import Manifest
from hinctl.distillation.inputs import Batch, InputMatrices, learnable_keys, vocabularies
from hinctl.distillation.targets import DistillationSet, Targets
from hinctl.features.encoded import PIECES, EncodedFeatures
from hinctl.features.feature import Feature
from hinctl.features.inputs import slots_of
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.models.gnn.operators.dropout import Dropout
from hinctl.models.loop import Training, fit
from hinctl.models.model import Arrays
from hinctl.models.neural import NeuralModel
from hinctl.tasks import RowTask, Task

INPUT_DEVIATION = 0.02
SCORING_ROWS = 16_384


class StudentSettings(Training):
    """The defaults are HG2M's, but for the batches."""

    inputs: Literal["auto", "keys", "features"] = "auto"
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
    # Of a recommender's student: the most signals, the targets in a row of their tables, and a source's candidates.
    signals: int = Field(16, ge=1)
    neighbours: int = Field(32, ge=1)
    candidates: int | None = Field(None, ge=1, le=2000)


# The defaults of a student that reads keys. With synthetic rows an epoch is many times as long, and few are needed.
KEYED = {"width": 64, "layers": 3, "dropout": 0.1, "made_up_rows": None}
LONG_EPOCHS = {"epochs": 10, "patience": 3, "validate_every": 1, "averaging": 0.5}
KEYED_FOR_TASK: dict[str, dict[str, Any]] = {"link": {"dropout": 0, "epochs": 60, "patience": 10}}


def with_defaults(kind: str, inputs: str, given: Mapping[str, Any]) -> dict[str, Any]:
    if inputs == "features":
        return dict(given)
    keyed = KEYED if str(given.get("made_up_rows")) == "0" else KEYED | LONG_EPOCHS
    return {**KEYED_FOR_TASK.get(kind, keyed), **given}


class Tower(nn.Module):
    """The MLP for one type of node."""

    def __init__(self, manifest: Manifest, reads: TowerInputs, outputs: int, settings: StudentSettings) -> None:
        super().__init__()
        self.reads = reads
        width = settings.width
        self.vectors = _normal(sum(map(len, reads.keys.values())), width)
        # In half of its width all slots start alike, as suits a film's actors; in the rest apart, as suits two rivals.
        gains = torch.ones(max(slots_of(reads.inputs).values(), default=0) + 1, 1, width)
        gains[1:, :, width // 2 :] = torch.randn_like(gains[1:, :, width // 2 :]).sign()
        self.gains = nn.Parameter(gains)
        # The numbers' rows, and then those of the encoded features.
        numbers = sum(path.width(manifest) for path in reads.inputs if not path.is_bag)
        self.dense = _normal(numbers + reads.encoded.centres.size, width)
        self.bias = nn.Parameter(torch.zeros(width))
        self.rest = nn.ModuleList(nn.Linear(width, size) for size in [width] * (settings.layers - 2) + [outputs])
        self.dropout = Dropout(settings.dropout)
        self.centres = nn.Buffer(torch.tensor(reads.encoded.centres), persistent=False)
        self.piece_starts = nn.Buffer(torch.arange(-1.0, PIECES), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        dense = batch.dense
        if len(self.centres):
            encoded = (batch.positions[:, :, None] - self.piece_starts).clamp_(0, 1).sub_(self.centres)
            dense = torch.cat([dense, encoded.flatten(1).mul_(self.reads.encoded.scale)], dim=1)
        states = torch.addmm(self.bias, dense, self.dense)
        if len(self.vectors):
            pooled = batch.bags @ self.vectors
            states = states + (pooled.view(len(self.gains), *states.shape) * self.gains).sum(dim=0)
        for layer in self.rest:
            states = layer(self.dropout.after_relu(states))
        return states

    @classmethod
    def stored(cls, file: StudentFile, node_type: str) -> "Tower":
        settings = StudentSettings.model_validate(file.card.settings)
        weights = file.weights(node_type)
        tower = cls(file.manifest, file.towers[node_type], len(weights[f"rest.{settings.layers - 2}.bias"]), settings)
        tower.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return tower.eval()


class Student(NeuralModel):
    """A tower for the target, or for links one for each type at their ends."""

    NAME = "mlp"
    Settings = StudentSettings
    # Each step updates every key's vector, so on a large graph the batches grow instead of their number.
    MAX_STEPS = 256

    def __init__(
        self,
        task: Task,
        selection: Selection,
        settings: StudentSettings,
        outputs: int | None = None,
        encoded: EncodedFeatures | None = None,
    ) -> None:
        super().__init__(task, selection, settings)
        graph = task.graph
        encoded = encoded or EncodedFeatures()
        inputs = {name: inputs_for(graph.manifest, name, settings.inputs, selection) for name in graph.targets}
        learnable = learnable_keys(task, inputs[graph.target]) if isinstance(task, RowTask) else {}
        reads = [
            TowerInputs(name, paths, vocabularies(graph, paths, learnable), encoded) for name, paths in inputs.items()
        ]
        self._build(reads, outputs or task.train.labels.shape[1])
        self.forms = np.zeros(0, np.float32)

    @property
    def is_blind(self) -> bool:
        return not all(tower.reads.inputs or len(tower.dense) for tower in self.towers)

    @property
    def last_layer(self) -> nn.Module:
        return self.towers[0].rest[-1]

    @property
    def bilinear_forms(self) -> np.ndarray:
        return self.forms

    def key_vectors(self) -> dict[str, tuple[pa.Array, np.ndarray]]:
        if not isinstance(self.task, RowTask):
            return {}
        keys = self.towers[0].reads.keys
        vectors = np.split(
            self.towers[0].vectors.numpy(force=True), np.cumsum([len(named) for named in keys.values()], dtype=int)
        )
        return dict(zip(keys, zip(keys.values(), vectors, strict=False), strict=True))

    def importances(self) -> dict[Feature, float]:
        features = [feature for feature in self.towers[0].reads.encoded.features if not feature.is_from_labels]
        return dict.fromkeys(features, 1 / max(1, len(features)))

    def inputs(self, graph: Graph, as_new: bool = False) -> list[InputMatrices]:
        return [InputMatrices(graph, tower.reads, as_new) for tower in self.towers]

    def view(self, graph: Graph, inputs: list[InputMatrices], rows: np.ndarray) -> list[Batch]:
        """Of target rows that are grouped by type."""
        by_type = zip(inputs, graph.by_type(rows).values(), strict=True)
        return [matrices.batch(nodes, self.device) for matrices, nodes in by_type]

    def forward(self, view: list[Batch]) -> Tensor:
        return torch.cat([tower(batch) for tower, batch in zip(self.towers, view, strict=True)])

    @torch.no_grad()
    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        inputs = self.eval().inputs(graph)
        parts = np.array_split(rows, 1 + len(rows) // SCORING_ROWS)
        return torch.cat([self(self.view(graph, inputs, part)) for part in parts]).numpy(force=True)

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        """From labels alone, as a plain MLP."""
        held_out = valid.rows, self.task.targets(valid.labels)
        self.learn(DistillationSet(self.task.graph, Targets.from_labels(self.task, train), held_out), title)

    def learn(self, course: DistillationSet, title: str | None) -> None:
        """Minimise the weighted loss of its targets. Stop on the rows that it holds out, else on validation."""
        inputs = self.inputs(course.graph, as_new=True)
        losses = self.epoch_losses(course.graph, inputs, course.targets)
        rows, answers = course.held_out or (np.arange(course.graph.target_count), None)
        view = self.view(course.graph, inputs, rows)

        def validate() -> float:
            if answers is None:
                return self.task.validation_loss(self(view).numpy(force=True), self.forms)
            return self.task.soft_losses(self(view), self._tensor(answers)).mean().item()

        self.epochs, self.curve = fit(self, losses, validate, self.settings, title)

    def epoch_losses(
        self, graph: Graph, inputs: list[InputMatrices], targets: Targets
    ) -> Callable[[], Iterator[Tensor]]:
        """The batches are made once, on the student's device. An epoch takes them in a new order."""
        rows = np.flatnonzero(targets.weights)
        steps = min(self.MAX_STEPS, -(-len(rows) // self.settings.batch_size))
        parts = [np.sort(part) for part in np.array_split(rows[torch.randperm(len(rows)).numpy()], steps)]
        views = [self.view(graph, inputs, part) for part in parts]
        means = [self._tensor(targets.means(part)) for part in parts]
        weights = [self._tensor(targets.weights[part] * steps) for part in parts]

        def losses() -> Iterator[Tensor]:
            for index in torch.randperm(steps).tolist():
                yield self.task.soft_losses(self(views[index]), means[index]) @ weights[index]

        return losses

    def save(self) -> Arrays:
        arrays = super().save() | {"decoder.forms": self.forms}
        return arrays | {name: array for tower in self.towers for name, array in tower.reads.arrays().items()}

    def load(self, arrays: Arrays) -> None:
        reads = [TowerInputs.stored(tower.reads.node_type, tower.reads.inputs, arrays) for tower in self.towers]
        self._build(reads, len(arrays[f"nets.0.rest.{self.settings.layers - 2}.bias"]))
        self.forms = arrays.get("decoder.forms", self.forms)
        super().load(arrays)

    def _build(self, reads: list[TowerInputs], outputs: int) -> None:
        self.towers = [Tower(self.task.graph.manifest, of_type, outputs, self.settings) for of_type in reads]
        self.nets = nn.ModuleList(self.towers)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)


def _normal(height: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(height, width).normal_(std=INPUT_DEVIATION))
