"""One training of one candidate on one fold: what a worker does."""

import json
import math
from dataclasses import dataclass
from typing import TypedDict

from hinctl.device import computing
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection
from hinctl.models.config import ModelConfig
from hinctl.search.folds import FOLDS, fold_of


@dataclass(frozen=True)
class Trial:
    selection: Selection
    config: ModelConfig
    fold: int
    seed: int

    @property
    def key(self) -> str:
        return json.dumps([self.selection.as_json(), self.config.name, self.config.settings(), self.fold, self.seed])


class Outcome(TypedDict):
    # The held-out loss of the design and of each of its members. Empty if there is a failure.
    losses: dict[str, float]
    failure: str | None


def run_trial(graph: Graph, trial: Trial, device: str) -> Outcome:
    """On one thread, so that the result does not depend on where it runs or beside what."""
    try:
        with computing(device, threads=1) as chosen:
            rows = fold_of(graph, trial.fold, trial.seed)
            teachers = trial.config.sized(graph, trial.selection, chosen).fit(
                graph, trial.selection, rows, trial.seed * FOLDS + trial.fold, chosen
            )
            losses = {name: teacher.held_out_loss(graph, rows[1]) for name, teacher in teachers.items()}
    except Exception as error:  # Whatever one candidate does, the others go on.
        reason = str(error).strip().partition("\n")[0]
        return Outcome(losses={}, failure=f"{type(error).__name__}: {reason}")
    if not all(map(math.isfinite, losses.values())):
        return Outcome(losses={}, failure="its loss is not finite")
    return Outcome(losses=losses, failure=None)
