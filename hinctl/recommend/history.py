"""All that a recommender may know at one moment: the tables, and the links so far."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from hinctl.data.database import Database, Matrix
from hinctl.data.examples import Links
from hinctl.data.manifest import Manifest
from hinctl.graph.hin import Graph, kept_entries
from hinctl.graph.metapaths import Step
from hinctl.graph.pairs import either_way, without_links
from hinctl.recommend.sparse_rows import binary, grown, row_of_entries

SHORT_HISTORIES = (0, 1, 2, 3, 5, 8, 12)
# So many of the usual targets, which are all but the most linked, are pretended to be new.
PRETENDED_SHARE, USUAL_SHARE = 0.2, 0.95


@dataclass(eq=False)
class History:
    # Its predicted relations hold the links that are known.
    database: Database
    # With time: those links one by one, and the moment at which the next ones are predicted.
    events: Links | None = None
    cutoff: int = 0
    # The history that signals' tables are fitted on, if not this one: a new source's links change no table.
    earlier: "History | None" = None
    # For each relation, more pairs that are no candidates.
    withheld: list[Matrix] | None = None
    # Whether validation links are predicted from it. A model that learned from those then answers out of fold.
    is_validation: bool = False
    # In training, by relation: targets that are treated as if they had just been added.
    pretended_new: dict[int, np.ndarray] | None = None
    # By signal. A student brings its own.
    tables: dict[Any, Matrix] = field(default_factory=dict)

    @classmethod
    def of_graph(cls, graph: Graph) -> Self:
        history = cls(graph.database)
        history.graph = graph
        return history

    @classmethod
    def at(cls, database: Database, events: Links, cutoff: int, earlier: "History | None" = None) -> Self:
        """Of `events`, those up to the cut-off."""
        known = events.take(events.times <= cutoff)
        cells = {
            relation.name: known.matrix(database, index) for index, relation in enumerate(database.manifest.predicted)
        }
        return cls(replace(database, cells=database.cells | cells), known, cutoff, earlier)

    def with_links(self, links: Links, refits: bool, cutoff: int = 0) -> "History":
        """Unless it `refits`, the signals' tables stay as they are. With time it is then at `cutoff`."""
        earlier = None if refits else self.fitted
        if self.events is not None:
            return History.at(self.database, self.events.joined(links), cutoff, earlier)
        cells = dict(self.database.cells)
        for index, relation in enumerate(self.manifest.predicted):
            added = links.matrix(self.database, index)
            # A link that is known already keeps its weight.
            added = added - added * binary(cells[relation.name])
            edges = zip(*((*one.tocoo().coords, one.data) for one in (cells[relation.name], added)), strict=True)
            sources, targets, weights = map(np.concatenate, edges)
            cells[relation.name] = scipy.sparse.csr_array((weights, (sources, targets)), added.shape, np.float32)
        return History(replace(self.database, cells=cells), earlier=earlier, withheld=self.withheld)

    def without_candidates(self, pairs: list[Matrix]) -> "History":
        history = replace(self, earlier=self.fitted, withheld=pairs, is_validation=False)
        if "graph" in vars(self):
            history.graph = self.graph
        return history

    def shortened(self, relation: int, sources: np.ndarray, draw: np.random.Generator) -> "History":
        """These sources keep a few of their links, or none. The others are still no candidates."""
        links = self.links[relation]
        limits = np.full(links.shape[0], links.shape[1])
        limits[sources] = draw.choice(SHORT_HISTORIES, len(sources))
        rows = row_of_entries(links)
        ranks = np.empty(links.nnz, np.int64)
        ranks[np.lexsort((draw.random(links.nnz), rows))] = np.arange(links.nnz) - links.indptr[rows]
        hidden = [scipy.sparse.csr_array(other.shape) for other in self.links]
        hidden[relation] = either_way(self.manifest.predicted[relation], kept_entries(links, ranks >= limits[rows]))
        return History(without_links(self.database, hidden), earlier=self.fitted, withheld=self.excluded)

    @property
    def manifest(self) -> Manifest:
        return self.database.manifest

    @property
    def horizon(self) -> int:
        assert self.manifest.target.link_timing
        return self.manifest.target.link_timing.horizon

    @property
    def fitted(self) -> "History":
        return self.earlier or self

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.database)

    @cached_property
    def links(self) -> list[Matrix]:
        """For each predicted relation: sources by targets, with 1 for a link."""
        return [self.edges(Step(relation, True)) for relation in self.manifest.predicted]

    @cached_property
    def excluded(self) -> list[Matrix]:
        """For each predicted relation, the pairs that are no candidates. Only a forecast's links can repeat."""
        found = []
        for index, relation in enumerate(self.manifest.predicted):
            pairs = self.links[index].astype(bool)
            if self.manifest.target.links_repeat:
                pairs = scipy.sparse.csr_array(pairs.shape, dtype=bool)
            elif relation.source == relation.target:
                pairs = pairs + scipy.sparse.eye_array(pairs.shape[0], dtype=bool, format="csr")
            for other in map(self.manifest.relation, self.manifest.target.exclude):
                if (other.source, other.target) == (relation.source, relation.target):
                    pairs = pairs + self.edges(Step(other, True)).astype(bool)
            found.append(pairs + grown(self.withheld[index], pairs.shape) if self.withheld else pairs)
        return found

    def present(self, relation: int) -> np.ndarray:
        """For each target, whether it can be a candidate. With time it is new, or exists from its first link."""
        if self.events is None:
            return np.ones(self.links[relation].shape[1], bool)
        return self._is_linked(relation) | self.is_new(relation)

    def is_new(self, relation: int) -> np.ndarray:
        """For each target, whether it came after the tables were fitted, and is known by its columns alone."""
        if self.pretended_new is not None and relation in self.pretended_new:
            return self.pretended_new[relation]
        is_new = np.arange(self.links[relation].shape[1]) >= self.fitted.links[relation].shape[1]
        return is_new if self.events is None else is_new & ~self._is_linked(relation)

    def with_pretended_new(self, relation: int, draw: np.random.Generator) -> "History":
        history = self.without_candidates(self.excluded)
        present, counts = self.present(relation), self.links[relation].sum(axis=0)
        # A few hits would make every new target seem one.
        is_usual = counts <= np.quantile(counts[present], USUAL_SHARE)
        history.pretended_new = {relation: present & is_usual & (draw.random(len(counts)) < PRETENDED_SHARE)}
        return history

    def _is_linked(self, relation: int) -> np.ndarray:
        return np.bincount(self.links[relation].indices, minlength=self.links[relation].shape[1]) > 0

    def edges(self, step: Step) -> Matrix:
        """Receivers by senders, with 1 for an edge. Within one type an edge goes both ways."""
        matrix = binary(self.database.cells[step.name])
        if step.sender == step.receiver:
            return binary(either_way(step.relation, matrix))
        return matrix if step.to_source else matrix.T.tocsr()

    def recent(self, relation: int, half_life: float) -> Matrix:
        """Sources by targets: each pair's events, of which each counts half for every `half_life` horizons of age."""
        assert self.events is not None
        weights = np.exp2((self.events.times - self.cutoff) / (half_life * self.horizon)).clip(min=1e-20)
        ends = self.manifest.predicted[relation]
        return either_way(ends, self.events.matrix(self.database, relation, weights))
