"""The inputs behind a validation score that is too good to trust."""

import numpy as np

from hinctl.errors import InputError
from hinctl.graph.selection import atomic
from hinctl.models.choice import suits_trees
from hinctl.models.config import ModelConfig
from hinctl.models.model import Model
from hinctl.models.trees import Trees
from hinctl.progress import log
from hinctl.tasks.task import Metrics

NEARLY_PERFECT = {"roc_auc": 0.99, "macro_f1": 0.98, "r2": 0.98}
MIN_PERFECT_ROWS = 20
# Inputs are named until they have this share of what all tell.
TELLING_SHARE = 0.8
MAX_NAMED = 5


def telling_inputs(teacher: Model, metrics: Metrics, seed: int) -> list[str]:
    """If the validation score is nearly perfect: the inputs from which small trees get it. Warns of them."""
    task = teacher.task
    perfect = [name for name, least in NEARLY_PERFECT.items() if metrics.get(name, 0) >= least]
    if not perfect or len(task.valid) < MIN_PERFECT_ROWS or not suits_trees(task):
        return []
    manifest = task.graph.manifest
    config = ModelConfig.named(Trees.NAME, task.KIND).changed({"leaves": 8, "rate": 0.3, "peer_labels": False})
    try:
        trees = config.fit(task, atomic(manifest).live(manifest), (task.train, task.valid), seed, teacher.device)
    except InputError:
        return []
    shares = trees.importances()
    count = min(MAX_NAMED, int(np.searchsorted(np.cumsum(list(shares.values())), TELLING_SHARE)) + 1)
    if names := [feature.name(manifest) for feature in list(shares)[:count]]:
        score = f"A validation {perfect[0]} of {metrics[perfect[0]]:.3f} is nearly perfect"
        log.warning(
            "%s, and comes mostly from: %s. Check that each is known before the label is.", score, ", ".join(names)
        )
    return names
