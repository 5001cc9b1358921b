"""The predictor of links: it scores the pairs that it is given, or finds each source's best targets."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from hinctl.artifacts.card import Card
from hinctl.artifacts.link_file import stored_history
from hinctl.artifacts.student_file import StudentFile
from hinctl.compiler.new_links import NewLinks
from hinctl.compiler.new_rows import RowReader
from hinctl.compiler.new_tables import Rows
from hinctl.data.database import Database, places_of
from hinctl.data.examples import Links
from hinctl.data.manifest import Manifest, Relation
from hinctl.data.sql import Workspace
from hinctl.errors import InputError
from hinctl.graph.attach import NewRows, with_given_rows
from hinctl.progress import log
from hinctl.recommend.history import History
from hinctl.recommend.ranking import DEFAULT_TOP, Ranking, list_latency_us
from hinctl.recommend.reranker import Reranker, student_rankings
from hinctl.runtime.predictor import Predictor, Scored
from hinctl.runtime.stored_towers import stored_towers
from hinctl.temporal.clock import NEVER
from hinctl.temporal.new_links import Forecasting, forecasting, link_time
from hinctl.temporal.periods import data_span

# Lists are found and written for about so many pairs at a time.
PAIRS_IN_CHUNK = 1 << 21


@dataclass(frozen=True)
class Asked:
    history: History
    # By relation.
    sources: dict[int, np.ndarray]
    unknown: Counter[str] = field(default_factory=Counter)
    forecast: Forecasting | None = None


@dataclass
class LinkPredictor(Predictor):
    card: Card
    history: History
    # From a history, and the number of threads.
    rankings: Callable[[History, int], Sequence[Ranking]]
    top: int | None = None
    at: str | None = None

    @classmethod
    def of_student(cls, path: Path) -> "LinkPredictor":
        file = StudentFile.read(path)
        try:
            rerankers = Reranker.all_in(file.arrays, len(file.manifest.predicted))
            history = stored_history(file, [signal for one in rerankers for signal in one.proposer.signals])
        except (KeyError, ValueError) as error:
            raise InputError(f"The tables in {path} are damaged. Distil it again.") from error
        return cls(file.card, history, partial(student_rankings, rerankers, partial(stored_towers, file)))

    @property
    def manifest(self) -> Manifest:
        return self.history.manifest

    def latency_us(self) -> float:
        return list_latency_us(self.rankings(self.history, 1)[0], self.history.links[0].shape[0])

    def reader(self, workspace: Workspace, rows: Rows, device: str) -> RowReader:
        return RowReader(workspace, self.manifest, self.history.database.keys, rows, device)

    def score(self, reader: RowReader, threads: int | None) -> Iterator[Scored]:
        """For each predicted relation whose columns the rows have."""
        is_forecast = self.manifest.target.links_repeat
        if self.at is not None and not is_forecast:
            raise InputError("--at is for a forecast, and this model reads every link that it is given. Remove it.")
        given = NewLinks(reader, self.history.database)
        if not self.top and not is_forecast:
            rankings = self.rankings(self.history, threads or 1)
            for relation, pairs in given.pairs().items():
                yield Scored(self._named(self.history, relation, pairs, score=rankings[relation].scores(pairs)), {})
        elif is_forecast or (reader.tables.are_several and self.card.format_version > 1):
            # A model of format 1 has no place for new rows, and reads a folder as a list of sources.
            yield from self._lists(self._asked_by_tables(given), threads or 1)
        else:
            yield from self._lists(Asked(self.history, given.known_sources()), threads or 1)

    def _asked_by_tables(self, given: NewLinks) -> Asked:
        """The given rows and links join the history, and the sources that they name get lists."""
        timing = self.manifest.target.link_timing
        forecast = forecasting(given.tables, timing, self.at) if timing and self.manifest.target.links_repeat else None
        new = given.rows()
        links = {0: forecast.links} if forecast else given.links(partial(link_time, timing))
        sources = {0: forecast.sources} if forecast else given.sources(new, links)
        predicted = self.manifest.predicted
        for index, table in links.items():
            new.named += [(predicted[index].source, table["source"]), (predicted[index].target, table["target"])]
        new.named += [(predicted[index].source, pa.chunked_array([keys])) for index, keys in sources.items()]
        database, unknown = with_given_rows(self.history.database, new)
        for index, table in links.items():
            unknown[predicted[index].name] += _count_strangers(table, predicted[index], self.history.database, new)
        known = replace(self.history, database=database, earlier=self.history.fitted)
        numbered = _numbered(links, database)
        if forecast:
            cutoff = forecast.cutoff
            if cutoff < known.cutoff:
                note = "The model has learned links up to %s, so its lists at an earlier cut-off are no true forecast."
                log.warning(note, forecast.clock.text(known.cutoff))
        else:
            # A link with no time, or with a sentinel for one, is as new as the newest.
            dated = numbered.times[numbered.times < NEVER]
            cutoff = max(known.cutoff, data_span(dated)[1]) if len(dated) else known.cutoff
            numbered = replace(numbered, times=numbered.times.clip(max=cutoff))
        nodes = {index: places_of(keys, database.keys[predicted[index].source]) for index, keys in sources.items()}
        return Asked(known.with_links(numbered, refits=False, cutoff=cutoff), nodes, +unknown, forecast)

    def _lists(self, asked: Asked, threads: int) -> Iterator[Scored]:
        rankings = self.rankings(asked.history, threads)
        top = self.top or DEFAULT_TOP
        unknown = asked.unknown
        for relation, sources in asked.sources.items():
            width = min(top, asked.history.links[relation].shape[1])
            for block in np.array_split(sources, 1 + len(sources) * width // PAIRS_IN_CHUNK):
                targets, scores = rankings[relation].best(block, top)
                place, rank = np.nonzero(np.isfinite(scores))
                pairs = np.column_stack([block[place], targets[place, rank]])
                table = self._named(asked.history, relation, pairs, rank=rank + 1, score=scores[place, rank])
                if forecast := asked.forecast:
                    table = table.add_column(2, "cutoff", forecast.clock.column(np.full(len(table), forecast.cutoff)))
                yield Scored(table, {}, unknown)
                unknown = Counter()

    def _named(self, history: History, relation: int, pairs: np.ndarray, **figures: np.ndarray) -> pa.Table:
        ends = self.manifest.predicted[relation]
        keys = history.database.keys
        named = {"source": keys[ends.source].take(pairs[:, 0]), "target": keys[ends.target].take(pairs[:, 1])}
        return pa.table({"relation": pa.repeat(ends.name, len(pairs)), **named, **figures})


def _numbered(links: dict[int, pa.Table], database: Database) -> Links:
    rows, times = [np.zeros((0, 3), np.int64)], [np.zeros(0, np.int64)]
    for index, given in links.items():
        relation, table = database.manifest.predicted[index], given.drop_null()
        sources = places_of(table["source"], database.keys[relation.source])
        targets = places_of(table["target"], database.keys[relation.target])
        rows.append(np.column_stack([np.full(len(table), index), sources, targets]))
        times.append(table["time"].to_numpy())
    return Links(np.vstack(rows), np.concatenate(times))


def _count_strangers(links: pa.Table, relation: Relation, known: Database, new: NewRows) -> int:
    """The links to targets that are neither known nor given."""
    targets = links["target"].drop_null()
    tables = known.keys, new.keys
    return int(
        np.all(
            [places_of(targets, keys[relation.target]) < 0 for keys in tables if relation.target in keys], axis=0
        ).sum()
    )
