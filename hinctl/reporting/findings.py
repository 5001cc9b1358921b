"""All that a report shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hinctl.artifacts.card import Card
from hinctl.artifacts.refined import SearchRecord
from hinctl.data.manifest import Manifest
from hinctl.graph.selection import Selection

HEADLINES = {"classify": "accuracy", "multilabel": "macro_f1", "regress": "rmse", "link": "roc_auc"}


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
    worth: dict[str, float]

    @property
    def metric(self) -> str:
        return HEADLINES[self.manifest.target.kind]

    @property
    def final(self) -> dict[str, Any]:
        """The evaluation of the model that would be deployed."""
        return list(self.evaluations.values())[-1]

    @cached_property
    def standings(self) -> dict[str, dict[str, Any]]:
        """Each model's metrics, and but for the trivial one its latency and size."""
        standings = {
            role: {"metrics": self.evaluations[role]["metrics"], **self.costs[role]} for role in reversed(self.cards)
        }
        for each in self.evaluations.values():
            standings |= each["baselines"] | {each["baseline"]["name"]: {"metrics": each["baseline"]["metrics"]}}
        return standings
