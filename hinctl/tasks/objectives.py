"""What a network is trained and validated on in one epoch: labelled rows or links, whole or in batches."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, softplus

from hinctl.data.examples import Examples
from hinctl.graph.pairs import pairs_of
from hinctl.tasks.ranking import queries_of

if TYPE_CHECKING:
    from hinctl.tasks.link import LinkTask
    from hinctl.tasks.rows import RowTask

# In batches, an epoch is this many steps at most, and is validated on a sample.
STEPS_IN_EPOCH = 32
VALIDATION_ROWS = 4096
# A step on the whole graph takes this many links at most. All of a step's links meet the same random targets.
MAX_LINKS = 100_000
NEGATIVES = 256
INITIAL_POPULARITY = 0.5


class Head(nn.Module):
    """Says how wide a network's output is, and finishes it. Logits need nothing more."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        # A bilinear decoder's matrix for each relation: [relations, width, width].
        self.forms = torch.zeros(0, width, width)

    def forward(self, outputs: Tensor, rows: np.ndarray) -> Tensor:
        return outputs


class LinkHead(Head):
    """Adds a node's number of training links to its embedding, so that a model starts from the popularity baseline.

    A mean over neighbours does not tell how many there are.
    """

    def __init__(self, task: "LinkTask", settings: Any) -> None:
        super().__init__(settings.link_width)
        graph = task.graph
        relations = graph.manifest.predicted
        is_bilinear = settings.decoder == "bilinear" or (settings.decoder == "auto" and len(relations) > 1)
        self.forms = nn.Parameter(torch.eye(self.width).repeat(len(relations) if is_bilinear else 0, 1, 1))
        counts = np.zeros(graph.target_count, np.float32)
        for index, relation in enumerate(relations):
            ends = pairs_of(task.train, index, linked=True).T
            for end, nodes in zip((relation.source, relation.target), ends, strict=True):
                counts += np.bincount(nodes + graph.target_starts[end], minlength=len(counts))
        self.logs = nn.Buffer(torch.tensor(1 + np.log1p(counts))[:, None], persistent=False)
        # Two-hop negatives are popular themselves.
        is_on = settings.popularity == "on" or (settings.popularity, graph.manifest.target.negatives) == ("auto", "all")
        # A query is divided by the root of the width.
        initial = INITIAL_POPULARITY * self.width**-0.25 if is_on else 0.0
        self.direction = nn.Parameter(torch.full((self.width,), initial), requires_grad=is_on)

    def forward(self, outputs: Tensor, rows: np.ndarray) -> Tensor:
        logs = self.logs if len(rows) == len(self.logs) else self.logs[torch.from_numpy(rows)]
        return torch.addcmul(outputs, logs, self.direction)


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
        for batch in _batches(len(self.train), self.network.settings.batch_size, self.draw):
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


class LinkObjective:
    """Links against random targets for their sources. Training never sees two-hop negatives."""

    def __init__(self, task: "LinkTask", network: Any, train: Examples, valid: Examples) -> None:
        self.task = task
        self.network = network
        self.evaluator = task.evaluator(valid)
        self.links = train.take(train.labels[:, 0])
        self.rows = np.arange(task.graph.target_count)
        # A softmax ranks each source's targets best, but leaves sources on scales of their own, which ROC-AUC punishes.
        loss = network.settings.link_loss
        self.is_binary = loss == "binary" or (loss == "auto" and self.evaluator.by_two_hops)
        self.view = None if network.is_batched else network.view(task.graph, self.rows)
        self.draw = np.random.default_rng(torch.initial_seed())

    def losses(self) -> Iterator[Tensor]:
        network = self.network
        size = network.settings.batch_size if network.is_batched else MAX_LINKS
        batches = _batches(len(self.links), size, self.draw)
        for batch in batches if network.is_batched else batches[:1]:
            parts = list(self._parts(self.links.take(batch)))
            rows = self.rows if self.view else np.unique(np.concatenate([end for ends, _ in parts for end in ends]))
            embeddings = network.head(network(self.view or network.batch_view(self.task.graph, rows, self.draw)), rows)
            total = embeddings.new_zeros(())
            for relation, (ends, places) in enumerate(parts):
                sources, targets, others = (_rows_of(embeddings, np.searchsorted(rows, end)) for end in ends)
                queries = queries_of(sources, network.head.forms, relation)
                linked = (_rows_of(queries, places) * targets).sum(dim=1)
                negatives = queries @ others.T
                if self.is_binary:
                    losses = softplus(-linked) + _rows_of(softplus(negatives).mean(dim=1), places)
                else:
                    losses = softplus(_rows_of(negatives.logsumexp(dim=1), places) - linked)
                total = total + losses.sum()
            yield total / len(batch)

    def validate(self) -> float:
        if not self.view:
            return self.evaluator.loss(self.task.towers(self.network))
        embeddings = self.network.head(self.network(self.view), self.rows).numpy(force=True)
        return self.task.validation_loss(embeddings, self.network.bilinear_forms)

    def _parts(self, links: Examples) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
        """For each relation, as target rows: distinct sources, each link's target, and random targets; then each
        link's place among those sources."""
        graph = self.task.graph
        for index, ends in enumerate(graph.manifest.predicted):
            pairs = pairs_of(links, index, linked=True)
            sources, places = np.unique(pairs[:, 0], return_inverse=True)
            others = self.draw.integers(graph.sizes[ends.target], size=NEGATIVES)
            first_target = graph.target_starts[ends.target]
            first_source = graph.target_starts[ends.source]
            yield [sources + first_source, pairs[:, 1] + first_target, others + first_target], places


def _rows_of(tensor: Tensor, rows: np.ndarray) -> Tensor:
    return tensor.index_select(0, torch.from_numpy(rows).to(tensor.device, non_blocking=True))


def paper_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy on logits of length 1, with a row's classes in equal shares. Only for a few, balanced classes."""
    return cross_entropy(normalize(logits), labels / labels.sum(dim=1, keepdim=True).clamp(min=1))


def _batches(count: int, size: int, draw: np.random.Generator) -> list[np.ndarray]:
    chosen = draw.choice(count, min(count, size * STEPS_IN_EPOCH), replace=False)
    return [np.sort(batch) for batch in np.array_split(chosen, -(-len(chosen) // size))]
