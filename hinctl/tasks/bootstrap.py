"""Confidence intervals for metrics, by the bootstrap over rows or over whole groups of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Draws times examples. Large parts get fewer draws, and their metrics are nearly normal.
MAX_WORK = 2_000_000
MIN_DRAWS, MAX_DRAWS = 40, 1000
DRAWS_FOR_PERCENTILES = 400
NORMAL_95 = 1.96

# From the times that each draw has each example, [draws, examples], to each metric's value in each draw: [draws].
# A value is NaN where the metric has none, as ROC-AUC for one class.
Measure = Callable[[np.ndarray], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Estimate:
    value: float
    # The same examples always get the same draws, so the difference of two estimates is a paired one.
    draws: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.draws - other.draws)

    @property
    def interval(self) -> list[float]:
        """At 95%."""
        draws = np.append(self.draws[np.isfinite(self.draws)], self.value)
        if len(self.draws) < DRAWS_FOR_PERCENTILES:
            return [self.value + sign * NORMAL_95 * float(draws.std()) for sign in (-1, 1)]
        low, high = np.quantile(draws, [0.025, 0.975]).tolist()
        return [min(low, self.value), max(high, self.value)]


Estimates = dict[str, Estimate]


def measured(measure: Measure, count: int) -> dict[str, float]:
    """On all `count` examples, once each."""
    with np.errstate(all="ignore"):
        values = measure(np.ones((1, count)))
    return {name: float(value) for name, (value,) in values.items() if np.isfinite(value)}


def bootstrap(measure: Measure, groups: np.ndarray) -> Estimates:
    """Examples with the same number in `groups` are drawn together."""
    distinct, places = np.unique(groups, return_inverse=True)
    count = int(np.clip(MAX_WORK // len(groups), MIN_DRAWS, MAX_DRAWS))
    draw = np.random.default_rng(0)
    blocks = []
    for block in np.array_split(np.arange(count), min(count, -(-count * len(groups) // MAX_WORK))):
        times = [np.bincount(draw.integers(len(distinct), size=len(distinct)), minlength=len(distinct)) for _ in block]
        with np.errstate(all="ignore"):
            blocks.append(measure(np.array(times, np.float64)[:, places]))
    values = measured(measure, len(groups))
    return {name: Estimate(values[name], np.concatenate([block[name] for block in blocks])) for name in values}


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ values / weights.sum(axis=1)
