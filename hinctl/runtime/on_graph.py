"""The predictors that work on a graph's nodes: of a teacher's rows, and of pairs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from hinctl.artifacts.card import Card, read_card
from hinctl.artifacts.student_file import StudentFile, texts
from hinctl.compiler.new_rows import RowReader, explained
from hinctl.compiler.new_tables import Rows
from hinctl.data.database import places_of
from hinctl.data.manifest import Manifest, Relation
from hinctl.data.sql import Workspace
from hinctl.data.staging import Staged
from hinctl.errors import InputError, quoted
from hinctl.graph.attach import attach
from hinctl.models.model import Model
from hinctl.models.teacher import load_teacher
from hinctl.progress import log
from hinctl.runtime.predictor import Predictor, Scored
from hinctl.schema.models import Table
from hinctl.tasks import LinkTask, load_task
from hinctl.tasks.ranking import Towers, pair_scores, top_targets, towers_of


def open_on_graph(path: Path, hin: Path, top: int | None, device: torch.device) -> Predictor:
    """Of a teacher, or of a link student."""
    card = read_card(path)
    if card.role == "student":
        return LinkPredictor.of_student(StudentFile.read(path), top)
    task = load_task(hin)
    card.check_graph(path, task.graph.manifest, hin)
    teacher = load_teacher(path, card, task, device)
    if isinstance(task, LinkTask):
        return LinkPredictor(card, task.graph.manifest, task.graph.keys, task.towers(teacher), task.excluded(), top)
    return TeacherPredictor(card, teacher)


@dataclass
class TeacherPredictor(Predictor):
    card: Card
    teacher: Model

    @property
    def manifest(self) -> Manifest:
        return self.teacher.task.graph.manifest

    def reader(self, workspace: Workspace, rows: Rows, device: str) -> RowReader:
        graph = self.teacher.task.graph
        return RowReader(workspace, graph.manifest, graph.keys, rows, device)

    def score(self, reader: RowReader, threads: int | None) -> Iterator[Scored]:
        task = self.teacher.task
        with explained():
            new, keys = reader.nodes()
        graph, numbers, unknown = attach(task.graph.database, new)
        ascending = np.sort(numbers)
        logits = np.zeros((0, task.outputs))
        if len(numbers):
            logits = self.teacher.predict(graph, ascending)[np.searchsorted(ascending, numbers)]
        yield Scored(keys, task.answers(logits, self.card.calibration, self.card.classes), unknown)


@dataclass
class LinkPredictor(Predictor):
    """Scores the pairs that it is given, or with `top` finds each source's best new targets."""

    card: Card
    graph_manifest: Manifest
    keys: Mapping[str, pa.ChunkedArray]
    towers: Towers
    # For each relation, the pairs that are no candidates.
    excluded: list[sparse.csr_array]
    top: int | None

    @property
    def manifest(self) -> Manifest:
        return self.graph_manifest

    @classmethod
    def of_student(cls, file: StudentFile, top: int | None) -> "LinkPredictor":
        names = file.manifest.targets
        keys = {name: pa.chunked_array([texts(file.arrays, f"nodes.{name}")]) for name in names}
        embeddings = {name: file.arrays[f"embeddings.{name}"] for name in names}
        excluded = []
        for index, relation in enumerate(file.manifest.predicted):
            pairs = file.arrays[f"links.{index}"]
            shape = len(keys[relation.source]), len(keys[relation.target])
            excluded.append(sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape))
        towers = towers_of(file.manifest, embeddings, file.arrays["decoder.forms"])
        return cls(file.card, file.manifest, keys, towers, excluded, top)

    def reader(self, workspace: Workspace, rows: Rows, device: str) -> RowReader:
        return RowReader(workspace, self.manifest, self.keys, rows, device)

    def score(self, reader: RowReader, threads: int | None) -> Iterator[Scored]:
        """For each predicted relation whose columns the rows have."""
        given = {}
        refusals = {}
        for index, relation in enumerate(self.manifest.predicted):
            described = reader.schema.tables[relation.name]
            columns = (described.edge or [])[: 1 if self.top else 2]
            plain = described.reader_settings(described.source) if described.source else Table()
            try:
                given[index] = reader.tables.stage(relation.name, plain, columns, is_scored=True), columns
            except InputError as error:
                refusals[relation.name] = error
        if not given:
            raise next(iter(refusals.values()))
        for name, refusal in refusals.items():
            log.info("%s is left out. %s", name, refusal)
        for index, (staged, columns) in given.items():
            relation = self.manifest.predicted[index]
            ends = zip(columns, (relation.source, relation.target), strict=False)
            yield Scored(self._pairs(index, relation, [_nodes_named(reader, staged, *end) for end in ends]), {})

    def _pairs(self, index: int, relation: Relation, ends: list[np.ndarray]) -> pa.Table:
        if self.top:
            sources = ends[0][np.sort(np.unique(ends[0], return_index=True)[1])]
            blocks = top_targets(self.towers[index], sources, self.excluded[index], self.top)
            _, targets, scores = map(np.concatenate, zip(*blocks, strict=True))
            place, rank = np.nonzero(np.isfinite(scores))
            ends = [sources[place], targets[place, rank]]
            figures = {"rank": rank + 1, "score": scores[place, rank]}
        else:
            figures = {"score": pair_scores(self.towers[index], np.column_stack(ends))}
        named = {"source": self.keys[relation.source].take(ends[0]), "target": self.keys[relation.target].take(ends[1])}
        return pa.table({"relation": pa.repeat(relation.name, len(ends[0])), **named, **figures})


def _nodes_named(reader: RowReader, staged: Staged, column: str, node_type: str) -> np.ndarray:
    keys = reader.select(staged, reader.end(staged, column))[0]
    nodes = places_of(keys, reader.keys[node_type])
    if len(missing := np.flatnonzero(nodes < 0)):
        value = f"{quoted(keys[missing[0]].as_py() or '')} (data row {missing[0] + 1})"
        remedy = "Remove the row, or add it to the tables and train again."
        raise staged[column].error(f"{value} is no {node_type} of the graph. {remedy}")
    return nodes
