"""What a teacher is trained and validated on in one epoch: labelled rows or links, whole or in batches."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, softplus

from hinctl.graph.hin import Examples, Graph
from hinctl.graph.pairs import pairs_of
from hinctl.tasks import NODE_TASKS
from hinctl.tasks.link import LinkEvaluator

if TYPE_CHECKING:
    from hinctl.models.gnn.network import Teacher

# In batches, an epoch is this many steps at most, and is validated on a sample.
STEPS_IN_EPOCH, VALIDATION_ROWS = 32, 4096
# A step on the whole graph takes this many links at most. All of a step's links meet the same random targets.
MAX_LINKS, NEGATIVES = 100_000, 256


class RowObjective:
    def __init__(self, teacher: "Teacher", graph: Graph, train: Examples, valid: Examples) -> None:
        self.teacher, self.graph, self.train, task = teacher, graph, train, NODE_TASKS[graph.manifest.target.kind]
        is_papers = teacher.settings.loss == "paper" and bool(graph.manifest.target.classes)
        self.loss, self.held_out = (paper_loss, paper_loss) if is_papers else (task.teacher_loss, task.held_out_loss)
        self.valid = valid.sample(VALIDATION_ROWS, 0) if teacher.is_batched else valid
        self.valid_targets = torch.tensor(
            task.targets(self.valid.classes, graph.train.classes), device=teacher.device
        ).float()
        self.targets = torch.tensor(task.targets(train.classes, graph.train.classes), device=teacher.device)
        self.views = None if teacher.is_batched else [teacher.view(graph, each.rows) for each in (train, valid)]
        self.draw = np.random.default_rng(torch.initial_seed())

    def losses(self) -> Iterator[Tensor]:
        if self.views:
            yield self.loss(self.teacher(self.views[0]), self.targets.float())
            return
        for batch in _batches(len(self.train), self.teacher.settings.batch_size, self.draw):
            logits = self.teacher(self.teacher.batch_view(self.graph, self.train.rows[batch], self.draw))
            yield self.loss(logits, self.targets[torch.from_numpy(batch)].float())

    def validate(self) -> float:
        logits = self.teacher(self.views[1]) if self.views else self.teacher.scores(self.graph, self.valid.rows)
        return self.held_out(logits, self.valid_targets).item()


class LinkObjective:
    """Links against random targets for their sources. Training never sees two-hop negatives."""

    def __init__(self, teacher: "Teacher", graph: Graph, train: Examples, valid: Examples) -> None:
        self.teacher, self.graph, self.evaluator = teacher, graph, LinkEvaluator(graph, valid, graph.train)
        self.links, self.rows = train.take(train.classes[:, 0]), np.arange(graph.target_count)
        # A softmax ranks each source's targets best, but leaves sources on scales of their own, which ROC-AUC punishes.
        loss = teacher.settings.link_loss
        self.is_binary = loss == "binary" or (loss == "auto" and self.evaluator.by_two_hops)
        self.view = None if teacher.is_batched else teacher.view(graph, self.rows)
        self.draw = np.random.default_rng(torch.initial_seed())

    def losses(self) -> Iterator[Tensor]:
        size = self.teacher.settings.batch_size if self.teacher.is_batched else MAX_LINKS
        for batch in _batches(len(self.links), size, self.draw)[: None if self.teacher.is_batched else 1]:
            parts = list(self._parts(self.links.take(batch)))
            rows = (
                self.rows if self.view else np.unique(np.concatenate([each for _, *ends, _ in parts for each in ends]))
            )
            embeddings = self.teacher(self.view or self.teacher.batch_view(self.graph, rows, self.draw))
            embeddings = self.teacher.fame(embeddings, rows)
            total = embeddings.new_zeros(())
            for relation, *ends, places in parts:
                sources, targets, others = (self._rows_of(embeddings, np.searchsorted(rows, each)) for each in ends)
                queries = self.teacher.decoder.queries(relation, sources)
                linked, rivals = (self._rows_of(queries, places) * targets).sum(dim=1), queries @ others.T
                if self.is_binary:
                    losses = softplus(-linked) + self._rows_of(softplus(rivals).mean(dim=1), places)
                else:
                    losses = softplus(self._rows_of(rivals.logsumexp(dim=1), places) - linked)
                total = total + losses.sum()
            yield total / len(batch)

    def validate(self) -> float:
        if not self.view:
            return self.evaluator.loss(self.teacher.towers(self.graph))
        embeddings = self.teacher.fame(self.teacher(self.view), self.rows)
        return self.evaluator.loss(self.teacher.decoder.towers(self.graph, embeddings))

    def _parts(self, links: Examples) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """For each relation, as target rows: distinct sources, each link's target, and random targets; then each
        link's place among those sources."""
        for index, ends in enumerate(self.graph.manifest.predicted):
            pairs, starts = pairs_of(links, index, linked=True), self.graph.target_starts
            sources, places = np.unique(pairs[:, 0], return_inverse=True)
            others = self.draw.integers(self.graph.sizes[ends.target], size=NEGATIVES)
            targets, others = pairs[:, 1] + starts[ends.target], others + starts[ends.target]
            yield index, sources + starts[ends.source], targets, others, places

    @staticmethod
    def _rows_of(tensor: Tensor, rows: np.ndarray) -> Tensor:
        return tensor.index_select(0, torch.from_numpy(rows).to(tensor.device, non_blocking=True))


def paper_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy on logits of length 1, with a row's classes in equal shares. Only for a few, balanced classes."""
    return cross_entropy(normalize(logits), classes / classes.sum(dim=1, keepdim=True).clamp(min=1))


def _batches(count: int, size: int, draw: np.random.Generator) -> list[np.ndarray]:
    chosen = draw.choice(count, min(count, size * STEPS_IN_EPOCH), replace=False)
    return [np.sort(batch) for batch in np.array_split(chosen, -(-len(chosen) // size))]
