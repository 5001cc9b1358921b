"""How a network learns links: what its embeddings end in, and the loss of links against random targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from hinctl.data.examples import Examples
from hinctl.graph.hin import Graph
from hinctl.graph.pairs import known_links, pairs_of, without_links
from hinctl.recommend.towers import queries_of
from hinctl.tasks.objectives import Head, epoch_batches

if TYPE_CHECKING:
    from hinctl.tasks.link import LinkTask

# A step on the whole graph takes this many links at most.
MAX_LINKS = 100_000
INITIAL_POPULARITY = 0.5
# With `hide_links` the links fall into so many folds, each with a graph that lacks it.
HIDDEN_FOLDS = 4


class LinkHead(Head):
    """Adds a node's number of training links to its embedding, so that a model starts from the popularity baseline.

    A mean over neighbours does not tell how many there are.
    """

    def __init__(self, task: "LinkTask", settings: Any) -> None:
        super().__init__(settings.link_width)
        graph = task.graph
        relations = graph.manifest.predicted
        has_forms = settings.decoder != "dot" and (settings.decoder != "auto" or len(relations) > 1)
        self.forms = nn.Parameter(torch.eye(self.width).repeat(len(relations) if has_forms else 0, 1, 1))
        self.is_normalised = settings.decoder == "normalised"
        if self.is_normalised:
            for form in self.forms:
                nn.init.xavier_normal_(form, gain=2**0.5)
        self.ends = nn.ModuleList(_end_network(settings) for _ in graph.targets if settings.end_layers)
        self._trained_on = graph
        self._counts = _link_counts(graph, [pairs_of(task.train, index, True).T for index in range(len(relations))])
        # Two-hop negatives are popular themselves.
        is_on = settings.popularity == "on" or (settings.popularity == "auto" and not task.is_chosen_by_two_hops)
        # A query is divided by the root of the width.
        initial = INITIAL_POPULARITY * self.width**-0.25 if is_on else 0.0
        self.direction = nn.Parameter(torch.full((self.width,), initial), requires_grad=is_on)

    def forward(self, outputs: Tensor, graph: Graph, rows: np.ndarray) -> Tensor:
        if self.ends:
            by_type = outputs.split([len(nodes) for nodes in graph.by_type(rows).values()])
            outputs = torch.cat([network(states) for network, states in zip(self.ends, by_type, strict=True)])
        if self.is_normalised:
            outputs = normalize(outputs)
        if self.ends or self.is_normalised:
            # These are the paper's, whose score is not divided by the root of the width.
            outputs = outputs * self.width**0.25
        counts = self._counts if graph is self._trained_on else _link_counts(graph, _edges_of(graph))
        logs = torch.from_numpy(1 + np.log1p(counts[rows])).to(outputs.device)
        return torch.addcmul(outputs, logs[:, None], self.direction)


def _end_network(settings: Any) -> nn.Sequential:
    network = nn.Sequential()
    width = settings.link_width
    for _ in range(settings.end_layers - 1):
        network.extend([nn.Linear(width, width), nn.LayerNorm(width), nn.PReLU(), nn.Dropout(settings.end_dropout)])
    return network.append(nn.Linear(width, width))


def _edges_of(graph: Graph) -> list[Any]:
    return [graph.database.cells[relation.name].tocoo().coords for relation in graph.manifest.predicted]


def _link_counts(graph: Graph, links: list[Any]) -> np.ndarray:
    """For each target row, from each relation's sources and targets."""
    counts = np.zeros(graph.target_count, np.float32)
    for relation, ends in zip(graph.manifest.predicted, links, strict=True):
        for node_type, nodes in zip((relation.source, relation.target), ends, strict=True):
            counts += np.bincount(nodes + graph.target_starts[node_type], minlength=len(counts))
    return counts


@dataclass(frozen=True)
class Fold:
    """Links to learn, and the graph to predict them from."""

    links: Examples
    graph: Graph
    # Of all of its target rows. None in batches.
    view: Any


class LinkObjective:
    """Links against random targets for their sources. Training never sees two-hop negatives."""

    def __init__(self, task: "LinkTask", network: Any, train: Examples) -> None:
        self.task = task
        self.network = network
        self.rows = np.arange(task.graph.target_count)
        self.draw = np.random.default_rng(torch.initial_seed())
        # A softmax ranks each source's targets best, but leaves sources on scales of their own, which ROC-AUC punishes.
        loss = network.settings.link_loss
        self.is_binary = loss == "binary" or (loss == "auto" and task.is_chosen_by_pairs)
        power = network.settings.negative_power
        if power is None:
            # Two-hop negatives are popular themselves.
            power = 0.5 if task.is_chosen_by_two_hops else 0
        weights = [(links.sum(axis=0) + 0.5) ** power for links in task.history.links]
        self.chances = [of_targets.astype(float) / of_targets.sum(dtype=float) for of_targets in weights]
        self.whole = self._fold(train.take(train.labels[:, 0]), task.graph)
        self.folds = list(self._hidden_folds()) if network.settings.hide_links else [self.whole]

    def losses(self) -> Iterator[Tensor]:
        network = self.network
        size = network.settings.batch_size if network.is_batched else MAX_LINKS
        for fold in self.folds:
            batches = epoch_batches(len(fold.links), size, self.draw)
            for batch in batches if network.is_batched else batches[:1]:
                yield self._loss(fold, fold.links.take(batch))

    def validate(self) -> float:
        network = self.network
        if self.whole.view:
            embeddings = network.head(network(self.whole.view), self.task.graph, self.rows).numpy(force=True)
        else:
            embeddings = network.predict(self.task.graph, self.rows)
        return self.task.validation_loss(embeddings, network.bilinear_forms)

    def _fold(self, links: Examples, graph: Graph) -> Fold:
        return Fold(links, graph, None if self.network.is_batched else self.network.view(graph, self.rows))

    def _hidden_folds(self) -> Iterator[Fold]:
        graph = self.task.graph
        links = self.whole.links
        for places in np.array_split(self.draw.permutation(len(links)), min(len(links), HIDDEN_FOLDS)):
            hidden = links.take(np.sort(places))
            matrices = [known_links(graph, hidden, index) for index in range(len(graph.manifest.predicted))]
            yield self._fold(hidden, Graph.of(without_links(graph.database, matrices)))

    def _loss(self, fold: Fold, links: Examples) -> Tensor:
        network = self.network
        parts = list(self._parts(links))
        rows = self.rows if fold.view else np.unique(np.concatenate([end for ends, _ in parts for end in ends]))
        outputs = network(fold.view or network.batch_view(fold.graph, rows, self.draw))
        embeddings = network.head(outputs, fold.graph, rows)
        total = embeddings.new_zeros(())
        for relation, (ends, places) in enumerate(parts):
            sources, targets, others = (_rows_of(embeddings, np.searchsorted(rows, end)) for end in ends)
            queries = queries_of(sources, network.head.forms, relation)
            of_links = _rows_of(queries, places)
            linked = (of_links * targets).sum(dim=1)
            if network.settings.negatives == "one":
                negatives, places = (of_links * others).sum(dim=1, keepdim=True), np.arange(len(places))
            else:
                negatives = queries @ others.T
            if self.is_binary:
                losses = softplus(-linked) + _rows_of(softplus(negatives).mean(dim=1), places)
            else:
                losses = softplus(_rows_of(negatives.logsumexp(dim=1), places) - linked)
            total = total + losses.sum()
        return total / len(links)

    def _parts(self, links: Examples) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
        """For each relation, as target rows: distinct sources, each link's target, and random targets; then each
        link's place among those sources."""
        graph, settings = self.task.graph, self.network.settings
        for index, ends in enumerate(graph.manifest.predicted):
            pairs = pairs_of(links, index, linked=True)
            sources, places = np.unique(pairs[:, 0], return_inverse=True)
            count = len(pairs) if settings.negatives == "one" else settings.shared_negatives
            others = self.draw.choice(graph.sizes[ends.target], count, p=self.chances[index])
            first_target = graph.target_starts[ends.target]
            first_source = graph.target_starts[ends.source]
            yield [sources + first_source, pairs[:, 1] + first_target, others + first_target], places


def _rows_of(tensor: Tensor, rows: np.ndarray) -> Tensor:
    return tensor.index_select(0, torch.from_numpy(rows).to(tensor.device, non_blocking=True))
