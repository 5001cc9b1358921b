"""How every latency that hinctl prints is measured."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np

TIMED_ROWS, MAX_CALLS, MAX_SECONDS = 5, 300, 0.3


def timed_rows(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, TIMED_ROWS, dtype=np.int64))


def median_seconds(call: Callable[[], object]) -> float:
    """The first call is not counted, since it may fill caches."""
    call()
    times = list[float]()
    end = time.perf_counter() + MAX_SECONDS
    while len(times) < MAX_CALLS and time.perf_counter() < end:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return median(times)
