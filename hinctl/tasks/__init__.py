"""For each kind of task: its losses, how logits become probabilities and decisions, and its metrics."""

from hinctl.tasks.classify import Classify
from hinctl.tasks.multilabel import Multilabel
from hinctl.tasks.regress import Regress
from hinctl.tasks.task import NodeTask, Task

# Those with classes, and all that label rows. Links are in link.py.
TASKS: dict[str, Task] = {"classify": Classify(), "multilabel": Multilabel()}
NODE_TASKS: dict[str, NodeTask] = {**TASKS, "regress": Regress()}
