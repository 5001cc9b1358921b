"""All that a report shows."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from hinctl.artifacts.card import Card, read_card
from hinctl.artifacts.refined import SearchRecord, choose_selection, open_refined
from hinctl.artifacts.student_file import StudentFile
from hinctl.data.manifest import Manifest
from hinctl.distillation.distil import load_model
from hinctl.distillation.student import Student
from hinctl.evaluation.baselines import model_costs, student_costs
from hinctl.graph.selection import Selection
from hinctl.reporting.importance import column_importance
from hinctl.tasks import TASKS, load_task


@dataclass(frozen=True)
class Findings:
    manifest: Manifest
    selection: Selection
    search: SearchRecord | None
    # These three are by role: teacher, and then student.
    cards: dict[str, Card]
    evaluations: dict[str, dict[str, Any]]
    costs: dict[str, dict[str, float]]
    # For each column, the share by which the student's validation loss rises without it.
    importance: dict[str, float]

    @classmethod
    def gathered(
        cls, hin: Path, refined: Path | None, models: dict[str, Path], evaluations: dict[str, Any], device: torch.device
    ) -> Self:
        task = load_task(hin)
        manifest = task.graph.manifest
        cards = {role: read_card(path) for role, path in models.items()}
        measured = {}
        importance = {}
        if path := models.get("teacher"):
            measured["teacher"] = model_costs(load_model(path, cards["teacher"], task, device), path)
        if path := models.get("student"):
            student = load_model(path, cards["student"], task, device)
            assert isinstance(student, Student)
            measured["student"] = student_costs(student, path, StudentFile.read(path))
            importance = column_importance(student)
        # The picture shows what the models were really trained on.
        trained_on = [card.selection for card in cards.values()]
        searched, _ = choose_selection(refined or "vanilla", manifest, hin)
        search = open_refined(refined)[1].search if refined and searched in (trained_on or [searched]) else None
        return cls(manifest, [*trained_on, searched][0], search, cards, evaluations, measured, importance)

    @property
    def metric(self) -> str:
        return self.final["headline"]["metric"]

    @property
    def is_error(self) -> bool:
        return self.metric in TASKS[self.manifest.target.kind].ERRORS

    @property
    def final(self) -> dict[str, Any]:
        """The evaluation of the model that would be deployed."""
        return list(self.evaluations.values())[-1]

    @cached_property
    def standings(self) -> dict[str, dict[str, Any]]:
        """Each model's metrics, and but for the trivial one its latency and size."""
        standings = {
            role: {name: self.evaluations[role][name] for name in ("metrics", "intervals")} | self.costs[role]
            for role in reversed(self.cards)
        }
        if self.evaluations:
            trivial = self.final["baseline"]
            standings |= self.final["baselines"] | {trivial["name"]: {"metrics": trivial["metrics"]}}
        return standings
