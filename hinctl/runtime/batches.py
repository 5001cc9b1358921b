"""Taking some rows of a table, with the rows that descend from them, as a network's inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hinctl.columns.base import Column
from hinctl.runtime.plain import Feed


@dataclass(frozen=True)
class RowTree:
    """Inputs for the rows of one table and for their descendants, which are in the order of their parents."""

    # Each group's columns. A group comes after its parent's, and a descendant's first column has its parents' places.
    groups: dict[str, list[Column]]
    arrays: Feed

    @property
    def key_column(self) -> Column:
        """Of a table of parents."""
        return next(iter(self.groups.values()))[0]

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Of those of these parents that it has, once each."""
        found = (self._place_of.get(key, -1) for key in set(keys.tolist()) if key)
        return np.array(sorted(place for place in found if place >= 0), np.int64)

    @cached_property
    def _place_of(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.arrays[self.key_column.name].tolist())}

    def take(self, rows: np.ndarray) -> Feed:
        """`rows` are in ascending order."""
        taken: dict[str, np.ndarray] = {}
        feed = {}
        for group, columns in self.groups.items():
            first = columns[0]
            if first.form != "parent":
                taken[group] = rows
            else:
                parents = taken[first.within]
                starts = np.searchsorted(self.arrays[first.name], parents)
                sizes = np.searchsorted(self.arrays[first.name], parents, "right") - starts
                feed[first.name] = np.repeat(np.arange(len(parents)), sizes)
                taken[group] = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
            feed |= {
                column.name: self.arrays[column.name][taken[group]] for column in columns if column.form != "parent"
            }
        return feed
