"""The rows along a meta-path as a stream of events, sorted by owner, and aggregates over each owner's stretch."""

from copy import copy

import numpy as np
import scipy

from hinctl.data.database import Matrix
from hinctl.features.feature import Aggregate
from hinctl.graph.hin import Graph, kept_entries
from hinctl.graph.metapaths import MetaPath


class Events:
    def __init__(self, graph: Graph, path: MetaPath, owners: np.ndarray, of_parents: bool = False) -> None:
        """Those `of_parents` have no new target row, so that no row's features depend on those scored beside it.

        Of other tables they have new rows only where the parent is new itself.
        """
        # Owner i has the events from offsets[i] to offsets[i + 1].
        self.offsets = np.arange(len(owners) + 1)
        # For each level of the path, from the owner's on: the node that each event has there.
        self.nodes = [owners]
        # The weight of each event's last edge.
        self.weights = np.ones(len(owners))
        for step in path.steps:
            edges = graph.arc(step).entries[self.nodes[-1]]
            if of_parents and graph.sizes[step.sender] > graph.seen[step.sender]:
                takes_new = (self.nodes[0] >= graph.seen[path.start]) & (step.sender != graph.target)
                is_seen = edges.indices < graph.seen[step.sender]
                edges = kept_entries(edges, is_seen | np.repeat(takes_new, np.diff(edges.indptr)))
            if step.relation.is_edge_table and not graph.manifest.weight_column(step.relation):
                edges = _with_repeats(edges)
            self.nodes = [*(np.repeat(nodes, np.diff(edges.indptr)) for nodes in self.nodes), edges.indices]
            self.offsets = edges.indptr[self.offsets]
            self.weights = edges.data.astype(np.float64)
        self.owners = np.repeat(np.arange(len(owners)), np.diff(self.offsets))

    def __len__(self) -> int:
        return len(self.owners)

    def find(self, owners: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """For each owner, its event that ends at the node beside it, or -1."""
        # One more than is needed, so that a node of -1 matches nothing.
        width = 2 + max(int(self.nodes[-1].max(initial=0)), int(nodes.max(initial=0)))
        pairs = self.owners * width + self.nodes[-1]
        order = np.argsort(pairs, kind="stable")
        wanted = owners * width + nodes
        found = np.append(order, -1)[np.searchsorted(pairs, wanted, sorter=order)]
        return np.where(np.append(pairs, -1)[found] == wanted, found, -1)

    def latest(self, nodes: np.ndarray, times: np.ndarray, count: int) -> "Events":
        """For each of `nodes`: the last `count` of its owner's events in the order of `times`, up to its own."""
        ends = self.nodes[-1]
        order = np.lexsort((times[ends], self.owners))
        places = np.full(len(times), -1)
        places[ends[order]] = np.arange(len(order))
        last = np.where(np.isnan(times[nodes]), -1, places[nodes])
        sizes = np.where(last < 0, 0, np.minimum(count, last + 1 - self.offsets[np.append(self.owners, 0)[last]]))
        window = copy(self)
        window.offsets = np.append(0, np.cumsum(sizes))
        window.owners = np.repeat(np.arange(len(nodes)), sizes)
        back = np.arange(len(window.owners)) - window.offsets[window.owners]
        window.nodes = [nodes[window.owners], ends[order[last[window.owners] - back]]]
        return window

    def aggregate(self, name: Aggregate, values: np.ndarray, owners: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        """For each of `owners`, over its events' `values` that are not NaN, but for its event `left_out` (or -1).

        Each owner's events are added up apart. One running sum would lose small values after a huge one.
        """
        own = np.append(values, np.nan)[left_out]
        if name in ("min", "max"):
            return self._extreme(np.fmin if name == "min" else np.fmax, values, owners, own)
        if name == "range":
            return self._extreme(np.fmax, values, owners, own) - self._extreme(np.fmin, values, owners, own)
        if name == "distinct":
            return self._distinct(values, owners, left_out)
        is_present = ~np.isnan(values)
        counts = self._totals(is_present)
        sums = self._totals(np.where(is_present, values, 0))
        count = counts[owners] - ~np.isnan(own)
        total = sums[owners] - np.nan_to_num(own)
        if name in ("count", "sum"):
            return count if name == "count" else total
        mean = total / np.where(count > 0, count, np.nan)
        if name == "mean":
            return mean
        means = sums / np.maximum(counts, 1)
        squares = self._totals(np.where(is_present, np.square(values - means[self.owners]), 0))[owners]
        # Welford's update, backwards.
        squares = squares - np.nan_to_num((own - means[owners]) * (own - mean))
        return np.sqrt(squares.clip(min=0) / np.where(count > 0, count, np.nan))

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return self._reduced(np.add, values.astype(np.float64), 0)

    def _reduced(self, operation: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
        has_events = np.diff(self.offsets) > 0
        results = np.full(len(has_events), empty, np.float64)
        results[has_events] = operation.reduceat(values, self.offsets[:-1][has_events])
        return results

    def _extreme(self, best_of: np.ufunc, values: np.ndarray, owners: np.ndarray, own: np.ndarray) -> np.ndarray:
        best = self._reduced(best_of, values, np.nan)
        if np.isnan(own).all():
            return best[owners]
        is_best = values == best[self.owners]
        second = self._reduced(best_of, np.where(is_best, np.nan, values), np.nan)
        is_sole_best = (own == best[owners]) & (self._totals(is_best)[owners] == 1)
        return np.where(is_sole_best, second[owners], best[owners])

    def _distinct(self, codes: np.ndarray, owners: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        numbers = np.nan_to_num(codes + 1).astype(np.int64)
        pairs = self.owners * (1 + numbers.max(initial=0)) + numbers
        _, firsts, places, repeats = np.unique(pairs, return_index=True, return_inverse=True, return_counts=True)
        distinct = np.bincount(self.owners[firsts], numbers[firsts] > 0, len(self.offsets) - 1)
        return distinct[owners] - np.append((repeats[places] == 1) & (numbers > 0), False)[left_out]


def _with_repeats(edges: Matrix) -> Matrix:
    """An entry for each of the rows that were merged into an edge."""
    repeats = edges.data.astype(np.int64)
    offsets = np.append(0, np.cumsum(repeats))
    return scipy.sparse.csr_array(
        (np.ones(offsets[-1]), np.repeat(edges.indices, repeats), offsets[edges.indptr]), edges.shape
    )
