"""HG2M+'s reliable nodes: the rows whose soft labels are worth learning."""

import numpy as np

from hinctl.data.examples import Examples
from hinctl.tasks.classes import ClassTask


def reliable_nodes(
    task: ClassTask, soft_labels: np.ndarray, decided: np.ndarray, train: Examples, share: float
) -> np.ndarray:
    """True for a training row that the teacher gets right.

    Any other row must be in the best `share` both by confidence and by entropy, among the rows with its likeliest
    class. Among all rows together, every prediction of a rare class would be left out.
    """
    reliable = np.ones(len(soft_labels), bool)
    reliable[train.rows] = False
    others = np.flatnonzero(reliable)
    confidence, entropy = task.certainty(soft_labels)
    likeliest = soft_labels[others].argmax(axis=1)
    for rows in (others[likeliest == column] for column in np.unique(likeliest)):
        is_confident = confidence[rows] >= np.quantile(confidence[rows], 1 - share)
        reliable[rows] = is_confident & (entropy[rows] <= np.quantile(entropy[rows], share))
    reliable[train.rows] = (decided[train.rows] == train.labels).all(axis=1)
    return reliable
