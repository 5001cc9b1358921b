"""Events sorted by owner and time, with running totals. A window is then two binary searches, however long the past."""

from functools import cached_property

import numpy as np

from hinctl.temporal.clock import NEVER


class Stream:
    """An owner's events at one time are one *moment*, so nothing depends on the order of rows in a file."""

    def __init__(self, owners: np.ndarray, times: np.ndarray) -> None:
        rows = np.flatnonzero((owners >= 0) & (times < NEVER))
        self._distinct_times, ranks = np.unique(times[rows], return_inverse=True)
        keys = self._key(owners[rows], ranks)
        order = np.argsort(keys, kind="stable")
        # The events' rows, and the place of each moment's first.
        self.rows = rows[order]
        self.starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        self._keys = keys[order[self.starts]]
        self.owners = owners[self.rows[self.starts]]
        self.times = times[self.rows[self.starts]]
        self._bands: dict[int | None, np.ndarray] = {}

    def first(self, owners: np.ndarray) -> np.ndarray:
        """The place of each owner's first moment."""
        return np.searchsorted(self.owners, owners)

    def end(self, owners: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The place after each owner's last moment up to a time."""
        return np.searchsorted(self._keys, self._key(owners, np.searchsorted(self._distinct_times, times, "right")))

    def running(self, values: np.ndarray, half_life: int | None = None) -> np.ndarray:
        """After a 0, each moment's total of its owner's `values` so far, which are by event.

        Each owner starts from 0. One sum through all would let another's future round this one's past.
        """
        from scipy.linalg.lapack import dtbtrs  # Slow to import.

        if not len(values):
            return np.zeros(1)
        if half_life not in self._bands:
            carried = self._continues * (1.0 if half_life is None else np.exp2(-self.gaps / half_life))
            # total[i] - carried[i] * total[i - 1] = sums[i] is a triangular system with one band.
            self._bands[half_life] = np.zeros((2, len(carried) + 1), order="F")
            self._bands[half_life][1, :-1] = -carried
        sums = np.append(0, self._by_moment(np.add, values.astype(np.float64, copy=False)))
        return dtbtrs(self._bands[half_life], sums[:, None], uplo="L", diag="U", overwrite_b=True)[0][:, 0]

    def running_max(self, values: np.ndarray) -> np.ndarray:
        """Like `running`. It is -inf until there is a value."""
        # Complex numbers are ordered by their real part first, so each owner starts anew.
        pairs = np.zeros(len(self.owners) + 1, complex)
        pairs.real = np.append(-1, self.owners)
        pairs.imag = np.append(-np.inf, self._by_moment(np.maximum, np.where(np.isnan(values), -np.inf, values)))
        return np.maximum.accumulate(pairs).imag

    def is_new(self, codes: np.ndarray) -> np.ndarray:
        """For each event, whether it is its owner's first with that code."""
        pairs = self.owners[self.moments] * (codes.max(initial=0) + 2) + codes + 1
        is_new = np.zeros(len(codes), bool)
        is_new[np.unique(pairs, return_index=True)[1]] = True
        return is_new & (codes >= 0)

    @cached_property
    def moments(self) -> np.ndarray:
        """Each event's."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.rows)))

    @cached_property
    def gaps(self) -> np.ndarray:
        """Since the owner's moment before, or 0."""
        return np.diff(self.times, prepend=self.times[:1]) * self._continues

    @cached_property
    def _continues(self) -> np.ndarray:
        return np.diff(self.owners, prepend=-1) == 0

    def _by_moment(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return values if len(values) == len(self.starts) else operation.reduceat(values, self.starts)

    def _key(self, owners: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return owners * (len(self._distinct_times) + 1) + ranks
