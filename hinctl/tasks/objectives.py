"""What a network is trained and validated on in one epoch: labelled rows, whole or in batches."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from hinctl.data.examples import Examples
from hinctl.graph.hin import Graph

if TYPE_CHECKING:
    from hinctl.tasks.rows import RowTask

# In batches, an epoch is this many steps at most, and is validated on a sample.
STEPS_IN_EPOCH = 32
VALIDATION_ROWS = 4096


class Head(nn.Module):
    """Says how wide a network's output is, and finishes it. Logits need nothing more."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        # A bilinear decoder's matrix for each relation: [relations, width, width].
        self.forms = torch.zeros(0, width, width)

    def forward(self, outputs: Tensor, graph: Graph, rows: np.ndarray) -> Tensor:
        return outputs


class Objective(Protocol):
    def losses(self) -> Iterator[Tensor]:
        """The loss of each batch of one epoch."""

    def validate(self) -> float: ...


class RowObjective:
    def __init__(self, task: "RowTask", network: Any, train: Examples, valid: Examples) -> None:
        self.task = task
        self.network = network
        self.train = train
        self.valid = valid.sample(VALIDATION_ROWS, 0) if network.is_batched else valid
        self.is_papers = network.settings.loss == "paper" and bool(task.graph.manifest.target.classes)
        self.targets = torch.tensor(task.targets(train.labels), device=network.device)
        self.views = None if network.is_batched else [network.view(task.graph, part.rows) for part in (train, valid)]
        self.draw = np.random.default_rng(torch.initial_seed())

    def losses(self) -> Iterator[Tensor]:
        loss = paper_loss if self.is_papers else self.task.training_loss
        if self.views:
            yield loss(self.network(self.views[0]), self.targets.float())
            return
        for batch in epoch_batches(len(self.train), self.network.settings.batch_size, self.draw):
            logits = self.network(self.network.batch_view(self.task.graph, self.train.rows[batch], self.draw))
            yield loss(logits, self.targets[torch.from_numpy(batch)].float())

    def validate(self) -> float:
        if self.views:
            logits = self.network(self.views[1]).numpy(force=True)
        else:
            logits = self.network.predict(self.task.graph, self.valid.rows)
        targets = self.task.targets(self.valid.labels)
        if self.is_papers:
            return paper_loss(torch.tensor(logits), torch.tensor(targets).float()).item()
        return self.task.held_out_loss(logits, targets)


def paper_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy on logits of length 1, with a row's classes in equal shares. Only for a few, balanced classes."""
    return cross_entropy(normalize(logits), labels / labels.sum(dim=1, keepdim=True).clamp(min=1))


def epoch_batches(count: int, size: int, draw: np.random.Generator) -> list[np.ndarray]:
    chosen = draw.choice(count, min(count, size * STEPS_IN_EPOCH), replace=False)
    return [np.sort(batch) for batch in np.array_split(chosen, -(-len(chosen) // size))]
