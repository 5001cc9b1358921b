"""The small MLP that scores a pair from its signals. models/pair_training.py fits it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hinctl.recommend.proposer import Arrays

# So many pairs pass at a time, and stay in the cache.
PAIRS_AT_ONCE = 8192


def compressed(features: np.ndarray) -> np.ndarray:
    """Scores and counts have long tails."""
    return np.copysign(np.sqrt(np.abs(features)), features)


@dataclass(frozen=True)
class PairNetwork:
    # The least and the most of each compressed feature that it has met: [2, features]. It does not extrapolate.
    bounds: np.ndarray
    # Each layer's weights, with its bias as the last column.
    layers: list[np.ndarray]

    def __call__(self, features: np.ndarray, sources: np.ndarray | None = None) -> np.ndarray:
        """`features` is [features, pairs]."""
        scores = np.empty(features.shape[1], np.float32)
        for start in range(0, len(scores), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            states = compressed(features[:, part]).clip(*self.bounds[:, :, None])
            for depth, layer in enumerate(self.layers):
                states = layer[:, :-1] @ (np.maximum(states, 0, out=states) if depth else states)
                states += layer[:, -1:]
            scores[part] = states[0]
        return scores

    def arrays(self, prefix: str) -> Arrays:
        return {f"{prefix}layer.{depth}": layer for depth, layer in enumerate(self.layers)} | {
            f"{prefix}bounds": self.bounds
        }

    @classmethod
    def stored(cls, arrays: Arrays, prefix: str) -> Self:
        layers = sorted(name for name in arrays if name.startswith(f"{prefix}layer."))
        return cls(arrays[f"{prefix}bounds"], [arrays[name] for name in layers])
