"""Signals: closed-form scores of a source's targets.

Each adds up rows of a fitted table, one for each of the source's own links or values. So it scores a new source too.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import scipy

from hinctl.data.database import Matrix
from hinctl.data.manifest import Manifest
from hinctl.graph.hin import unit_length
from hinctl.graph.metapaths import MetaPath, Step
from hinctl.progress import progress
from hinctl.recommend.closed_forms import ease, singular_vectors
from hinctl.recommend.history import History
from hinctl.recommend.scores import DenseScores, ProfileScores, Scores, SparseScores, TargetScores
from hinctl.recommend.sparse_rows import degrees, grown, pruned, pruned_product, scaled, with_data

# A row of a table keeps this many targets, or fewer where the whole would have more entries than the second.
NEIGHBOURS, TABLE_ENTRIES = 256, 8_000_000
# A walk leaves a node by so many of its edges at most.
MAX_BRANCHES = 1024
MAX_RANK = 128
# With time, the half-life of a source's own links, in horizons.
FADING = 4


def neighbours_for(rows: int) -> int:
    return int(np.clip(TABLE_ENTRIES // max(1, rows), 32, NEIGHBOURS))


@dataclass(frozen=True)
class Signal(ABC):
    # Its place among the predicted relations.
    relation: int
    # If a row of its table keeps only its strongest targets, how many.
    neighbours: int | None = field(default=None, kw_only=True)

    @abstractmethod
    def name(self, manifest: Manifest) -> str: ...

    @abstractmethod
    def scores(self, history: History) -> Scores: ...

    def fit(self, history: History) -> Matrix:
        """Its table. None if it needs none."""
        return None

    @property
    def steps(self) -> tuple[Step, ...]:
        """Those that it takes, besides the predicted relation."""
        return ()

    @property
    def live_steps(self) -> tuple[Step, ...]:
        """Those of them that it takes when it scores, and that its table therefore lacks."""
        return ()

    def table(self, history: History) -> Matrix:
        fitted = history.fitted
        if self not in fitted.tables:
            whole = replace(self, neighbours=None).table(fitted) if self.neighbours else self.fit(fitted)
            is_cut = self.neighbours and scipy.sparse.issparse(whole)
            fitted.tables[self] = pruned(whole, self.neighbours or 0) if is_cut else whole
        return fitted.tables[self]

    def _own_links(self, history: History) -> Matrix:
        if history.events is None:
            return history.links[self.relation]
        recent = history.recent(self.relation, FADING)
        return with_data(recent, np.sqrt(recent.data).clip(min=0.1))


def fit_tables(signals: list[Signal], history: History, title: str | None) -> None:
    """Ahead of their use, to show the progress."""
    missing = [signal for signal in signals if signal not in history.fitted.tables]
    with progress(title and "signals" if missing else None, len(missing)) as advance:
        for signal in missing:
            signal.table(history)
            advance(signal.name(history.manifest))


@dataclass(frozen=True)
class Popularity(Signal):
    """A target's share of the links. With a half-life, in horizons, of the recent ones."""

    half_life: float | None = None
    kind: Literal["popularity"] = "popularity"

    def name(self, manifest: Manifest) -> str:
        return "popularity" + half_life_name(manifest, self.half_life)

    def fit(self, history: History) -> Matrix:
        return None if self.half_life else history.links[self.relation].sum(axis=0)[:, None]

    def scores(self, history: History) -> Scores:
        if self.half_life:
            counts = history.recent(self.relation, self.half_life).sum(axis=0)
        else:
            counts = grown(self.table(history), (history.links[self.relation].shape[1], 1))[:, 0]
        return TargetScores((counts * (len(counts) / max(counts.sum(), 1e-30))).astype(np.float32))


@dataclass(frozen=True)
class EaseSignal(Signal):
    """EASE. A target of d links has the penalty `flat` + `root` √d + `linear` d: in plain EASE the first alone."""

    flat: float = 0
    root: float = 0
    linear: float = 0
    kind: Literal["ease"] = "ease"

    def name(self, manifest: Manifest) -> str:
        return "EASE"

    def fit(self, history: History) -> Matrix:
        links = history.links[self.relation]
        counts = degrees(links)[1]
        # Plain EASE is a baseline, and has no other signal to make up for short rows.
        neighbours = neighbours_for(len(np.unique(links.indices))) * (4 if self.flat else 1)
        return ease(links, self.flat + self.root * np.sqrt(counts) + self.linear * counts, neighbours)

    def scores(self, history: History) -> Scores:
        links = history.links[self.relation] if self.flat else self._own_links(history)
        return SparseScores(links, grown(self.table(history), (links.shape[1], links.shape[1])))


@dataclass(frozen=True)
class LowRank(Signal):
    """The source's links, projected onto the leading singular vectors of all links, as in PureSVD."""

    rank: int
    kind: Literal["low_rank"] = "low_rank"

    def name(self, manifest: Manifest) -> str:
        return f"SVD of rank {self.rank}"

    def fit(self, history: History) -> Matrix:
        """For each target, its vector; and last the factor by which its links were discounted."""
        if self.rank < MAX_RANK:
            return LowRank(self.relation, MAX_RANK).table(history)[:, [*range(self.rank), -1]]
        links = history.links[self.relation]
        of_sources, of_targets = degrees(links)
        discounts = of_targets**-0.25
        return np.column_stack([singular_vectors(scaled(links, of_sources**-0.5, discounts), self.rank), discounts])

    def scores(self, history: History) -> DenseScores:
        links = self._own_links(history)
        table = self.table(history)
        shape = links.shape[1], self.rank
        vectors, discounts = table[:, :-1].astype(np.float32), table[:, -1:].astype(np.float32)
        return DenseScores(links, grown(vectors * discounts, shape), grown(vectors / discounts, shape))


@dataclass(frozen=True)
class Walk(Signal):
    """The chance that a random walk along a meta-path ends at the target, with popular targets discounted."""

    path: MetaPath
    kind: Literal["walk"] = "walk"

    def name(self, manifest: Manifest) -> str:
        return " > ".join(step.name for step in self.path.steps)

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.path.steps

    @property
    def live_steps(self) -> tuple[Step, ...]:
        return self.path.steps[:1]

    def fit(self, history: History) -> Matrix:
        matrices = [history.edges(step) for step in self.path.steps[1:]]
        if not matrices:
            return None
        arrivals = degrees(matrices[-1])[1]
        count = neighbours_for(matrices[0].shape[0])
        table = scaled(matrices[-1], 1 / degrees(matrices[-1])[0], arrivals**-0.3)
        # Of a hub's targets, the popular ones are the likeliest links.
        popularity = degrees(history.links[self.relation])[1]
        table = pruned(table, count if len(matrices) == 1 else MAX_BRANCHES, popularity[table.indices])
        for matrix in matrices[-2::-1]:
            table = pruned_product(pruned(_transitions(matrix), MAX_BRANCHES), table, count)
        return table

    def scores(self, history: History) -> Scores:
        first = self._first(history)
        if self.path.length == 1:
            return SparseScores(first)
        return SparseScores(first, grown(self.table(history), (first.shape[1], history.links[self.relation].shape[1])))

    def _first(self, history: History) -> Matrix:
        step = self.path.steps[0]
        is_own = step.name == history.manifest.predicted[self.relation].name
        return _transitions(self._own_links(history) if is_own else history.edges(step))


@dataclass(frozen=True)
class Likeness(Walk):
    """A walk whose last step is one of the target's own columns. That step is not in its table, so that a new target
    is found by its columns. Of a column of vectors, it is the cosine with the mean of the source's targets."""

    kind: Literal["likeness"] = "likeness"  # type: ignore[assignment]

    @property
    def live_steps(self) -> tuple[Step, ...]:
        return self.path.steps[0], self.path.steps[-1]

    def fit(self, history: History) -> Matrix:
        if self.path.length < 3 or self.path.steps[1].is_dense:
            return None
        middle = history.edges(self.path.steps[1])
        of_rows, of_values = degrees(middle)
        return pruned(scaled(middle, of_rows**-0.5, of_values**-0.25), NEIGHBOURS)

    def scores(self, history: History) -> Scores:
        first = self._first(history)
        last = self.path.steps[-1]
        if last.is_dense:
            vectors = history.database.cells[last.name]
            vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
            return DenseScores(first, vectors, vectors)
        values = history.edges(last.reverse)
        rarity = grown(degrees(history.fitted.edges(last.reverse))[1][:, None], (values.shape[1], 1))[:, 0].clip(min=1)
        values = scaled(unit_length(values), columns=rarity**-0.25)
        table = grown(self.table(history), (first.shape[1], values.shape[1])) if self.path.length == 3 else None
        counts = grown(Popularity(self.relation).table(history), (values.shape[0], 1))[:, 0]
        proposed = _proposed(
            values.T.tocsr(), counts, history.is_new(self.relation), self.neighbours or NEIGHBOURS // 2
        )
        return ProfileScores(first, table, values, proposed)


def _proposed(by_value: Matrix, link_counts: np.ndarray, is_new: np.ndarray, count: int) -> Matrix:
    """Each value proposes its most popular targets, and the last of those that are new."""
    to_new = is_new[by_value.indices]
    parts = []
    for is_kept, priorities in ((~to_new, link_counts), (to_new, np.arange(len(link_counts), dtype=np.float32))):
        part = scipy.sparse.csr_array(
            (by_value.data * is_kept, by_value.indices, by_value.indptr), by_value.shape
        ).copy()
        part.eliminate_zeros()
        parts.append(pruned(part, count, priorities[part.indices]))
    return parts[0] + parts[1]


def _transitions(matrix: Matrix) -> Matrix:
    return scaled(matrix, 1 / matrix.sum(axis=1).clip(min=1e-30))


def half_life_name(manifest: Manifest, horizons: float | None) -> str:
    timing = manifest.target.link_timing
    return f", half-life {timing.spelt(horizons * timing.horizon)}" if timing and horizons else ""
