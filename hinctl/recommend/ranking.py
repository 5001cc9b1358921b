"""What every model of links gives: for one relation and one history, scores of pairs and each source's best targets."""

from typing import NamedTuple, Protocol

import numpy as np

from hinctl.timing import median_seconds, timed_rows

DEFAULT_TOP = 10


class Best(NamedTuple):
    """[sources, count] each, the best first. Where a source has too few candidates, the rest score minus infinity."""

    targets: np.ndarray
    scores: np.ndarray


class Ranking(Protocol):
    def scores(self, pairs: np.ndarray) -> np.ndarray:
        """`pairs` has a source and a target in each row."""

    def best(self, sources: np.ndarray, count: int) -> Best:
        """No target that the history excludes. `count` is cut to the number of targets."""


def list_latency_us(ranking: Ranking, sources: int) -> float:
    """For the lists of a few among so many `sources`."""
    some = timed_rows(sources)
    return 1e6 * median_seconds(lambda: ranking.best(some, DEFAULT_TOP))
