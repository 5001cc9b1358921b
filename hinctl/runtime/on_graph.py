"""The predictors of a teacher, which works on its graph's nodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hinctl.artifacts.card import Card, read_card
from hinctl.compiler.new_rows import RowReader, explained
from hinctl.compiler.new_tables import Rows
from hinctl.data.manifest import Manifest
from hinctl.data.sql import Workspace
from hinctl.graph.attach import attach
from hinctl.models.model import Model
from hinctl.models.teacher import load_teacher
from hinctl.runtime.links import LinkPredictor
from hinctl.runtime.predictor import Predictor, Scored
from hinctl.tasks import LinkTask, deployed_history, load_task


def open_on_graph(path: Path, hin: Path, device: torch.device) -> Predictor:
    card = read_card(path)
    task = load_task(hin)
    card.check_graph(path, task.graph.manifest, hin)
    teacher = load_teacher(path, card, task, device)
    if isinstance(task, LinkTask):
        return LinkPredictor(card, deployed_history(task, hin), lambda history, _: teacher.rankings(history))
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
