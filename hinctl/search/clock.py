"""A time limit, and the part of it by which each stage has to end."""

import math
import time

# Time that a stage leaves goes to the next.
STAGE_ENDS = {"kernels": 0.15, "explore": 0.3, "first": 0.5, "second": 0.65, "finals": 0.9, "tuning": 1.0}


class Clock:
    def __init__(self, limit: float | None) -> None:
        self._started = time.monotonic()
        self.limit = math.inf if limit is None else limit
        # Whether any work was left out for lack of time.
        self.cut_short = False

    def deadline(self, stage: str) -> float:
        return self._started + STAGE_ENDS[stage] * self.limit

    def allows(self, stage: str) -> bool:
        """Ask before each piece of work."""
        is_late = time.monotonic() >= self.deadline(stage)
        self.cut_short |= is_late
        return not is_late

    def seconds_left(self) -> float | None:
        return None if math.isinf(self.limit) else max(0.0, self._started + self.limit - time.monotonic())
