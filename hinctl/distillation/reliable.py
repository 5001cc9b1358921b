"""HG2M+'s reliable nodes: the rows whose soft labels are worth learning."""

import numpy as np

from hinctl.graph.hin import Labelled
from hinctl.tasks import Task


def reliable_nodes(
    task: Task, soft_labels: np.ndarray, decided: np.ndarray, train: Labelled, share: float
) -> np.ndarray:
    """True for a training row that the teacher gets right.

    Any other row must be in the best `share` of those rows both by confidence and by entropy.
    """
    reliable = np.ones(len(soft_labels), bool)
    reliable[train.rows] = False
    others = np.flatnonzero(reliable)
    confidence, entropy = task.certainty(soft_labels[others])
    reliable[others] = (confidence >= np.quantile(confidence, 1 - share)) & (entropy <= np.quantile(entropy, share))
    reliable[train.rows] = (decided[train.rows] == train.classes).all(axis=1)
    return reliable
