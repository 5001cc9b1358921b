"""How well scores put positives before negatives, and whether probabilities come true."""

from typing import Any

import numpy as np
import scipy

CALIBRATION_BINS = 10
MAX_POINTS = 200


class PrecisionRecall:
    """The positives and negatives at each threshold, from the highest down, in each draw: [draws, thresholds]."""

    def __init__(self, scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> None:
        # Only a positive's score makes a step. Between two of those, negatives are counted together.
        steps = np.unique(-scores[is_positive])
        places = np.searchsorted(steps, -scores, "left") + np.searchsorted(steps, -scores, "right")
        width = 2 * len(steps) + 1
        entries = np.ones(len(scores)), places + width * is_positive, np.arange(len(scores) + 1)
        counts = weights @ scipy.sparse.csr_array(entries, (len(scores), 2 * width))
        self.negatives, self.positives = np.hsplit(counts, 2)

    @property
    def roc_auc(self) -> np.ndarray:
        """A tie counts half."""
        ahead = self.positives.cumsum(axis=1) - self.positives / 2
        return (self.negatives * ahead).sum(axis=1) / (self.positives.sum(axis=1) * self.negatives.sum(axis=1))

    @property
    def precisions(self) -> np.ndarray:
        return self.positives.cumsum(axis=1) / (self.positives + self.negatives).cumsum(axis=1).clip(min=1)

    @property
    def average_precision(self) -> np.ndarray:
        return (self.positives * self.precisions).sum(axis=1) / self.positives.sum(axis=1)


def curves_of(chances: np.ndarray, is_positive: np.ndarray) -> dict[str, Any]:
    """The points of a precision-recall curve, and of a calibration curve with equally full bins."""
    curve = PrecisionRecall(chances, is_positive, np.ones((1, len(chances))))
    steps = np.flatnonzero(curve.positives[0])
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, MAX_POINTS).astype(np.int64))]
    bins = np.array_split(np.argsort(chances, kind="stable"), min(CALIBRATION_BINS, len(chances)))
    return {
        "recall": (curve.positives[0].cumsum()[steps] / is_positive.sum()).tolist(),
        "precision": curve.precisions[0, steps].tolist(),
        "share": float(is_positive.mean()),
        "predicted": [float(chances[rows].mean()) for rows in bins],
        "observed": [float(is_positive[rows].mean()) for rows in bins],
    }
