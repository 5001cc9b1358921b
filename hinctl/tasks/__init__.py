"""For each kind of task: its losses, how logits become probabilities and decisions, and its metrics."""

from hinctl.tasks.classify import Classify
from hinctl.tasks.multilabel import Multilabel
from hinctl.tasks.task import Task

TASKS: dict[str, Task] = {"classify": Classify(), "multilabel": Multilabel()}
