"""One training of one candidate on one fold: what a worker does."""

import json
from dataclasses import dataclass, field
from typing import Any, TypedDict

from hinctl.columns import COLUMN_TYPES
from hinctl.device import computing
from hinctl.graph.selection import Selection
from hinctl.models.choice import Contest
from hinctl.models.config import ModelConfig
from hinctl.models.registry import TEACHERS
from hinctl.tasks import Task
from hinctl.tasks.folds import FOLDS


@dataclass(frozen=True)
class Trial:
    selection: Selection
    config: ModelConfig
    fold: int
    seed: int
    # A worker imports hinctl afresh, and so lacks the models and column types that a user has registered.
    registered: tuple[Any, Any] = field(default_factory=lambda: (TEACHERS, COLUMN_TYPES), compare=False, repr=False)

    @property
    def key(self) -> str:
        return json.dumps([self.selection.as_json(), self.config.name, self.config.settings(), self.fold, self.seed])


class Outcome(TypedDict):
    # The held-out loss of the whole and of each of its members. Empty if there is a failure.
    losses: dict[str, float]
    failure: str | None


def run_trial(task: Task, trial: Trial, device: str) -> Outcome:
    """On one thread, so that the result does not depend on where it runs or beside what."""
    TEACHERS.update(trial.registered[0])
    COLUMN_TYPES.update(trial.registered[1])
    try:
        with computing(device, threads=1) as chosen:
            contest = Contest(task, task.fold(trial.fold, trial.seed), trial.seed * FOLDS + trial.fold, chosen)
            losses = contest.losses(trial.config, trial.selection)
    except Exception as error:  # Whatever one candidate does, the others go on.
        reason = str(error).strip().partition("\n")[0]
        return Outcome(losses={}, failure=f"{type(error).__name__}: {reason}")
    return Outcome(losses=losses, failure=None)
