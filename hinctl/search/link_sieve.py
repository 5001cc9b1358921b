"""A closed-form score for a network on links: how well the likeness of a pair's ends tells links from other pairs."""

from itertools import product

import numpy as np
from scipy import sparse

from hinctl.data.database import Matrix
from hinctl.graph.hin import Graph, unit_length
from hinctl.graph.path_features import PathFeature, path_features
from hinctl.graph.selection import Selection, atomic
from hinctl.models.kernel_ridge.gram import exact_rows
from hinctl.progress import progress
from hinctl.search.signal_sieve import explained
from hinctl.tasks import LinkTask

MAX_PAIRS, MAX_FEATURES = 2000, 256
# The steps of a feature's two paths together.
MAX_PATH_LENGTH = 3


class LinkSieve:
    """A feature is the cosine between what a path brings the source and what another brings the target.

    It uses validation links, since a training link is in the graph, and would make its own ends alike.
    """

    is_whole = True
    # This score never gets worse with more switches on, yet two towers on one type's identities are often best.
    PASSES_SIMPLEST = True

    def __init__(self, task: LinkTask, seed: int, *_: object) -> None:
        graph = task.graph
        draw = np.random.default_rng(seed)
        self.parts = []
        for window in task.validator.windows[: len(graph.manifest.predicted)]:
            links, others = (draw.permutation(pairs)[:MAX_PAIRS] for pairs in (window.links, window.others))
            feature_pairs, features = _features(graph, window.relation, np.concatenate([links, others]))
            table = np.column_stack([np.arange(len(features)) < len(links), features])
            table = (table - table.mean(axis=0)) / table.std(axis=0).clip(1e-6)
            self.parts.append((feature_pairs, table.T @ table / len(table)))
        self.size = sum(len(feature_pairs) for feature_pairs, _ in self.parts)

    def score(self, selection: Selection) -> float:
        """The share of variance that a ridge regression leaves."""
        errors = []
        for feature_pairs, moments in self.parts:
            is_on = [one.is_in(selection) and two.is_in(selection) for one, two in feature_pairs]
            errors.append(1 - explained(moments, [place for place, is_kept in enumerate(is_on, 1) if is_kept]))
        return float(np.mean(errors))


def _features(
    graph: Graph, relation: int, pairs: np.ndarray
) -> tuple[list[tuple[PathFeature, PathFeature]], np.ndarray]:
    ends = graph.manifest.predicted[relation]
    everything = atomic(graph.manifest)
    both = product(*(path_features(graph, everything, end) for end in (ends.source, ends.target)))
    lengths = {(one, two): one.path.length + two.path.length for one, two in both if one.origin == two.origin}
    short = [pair for pair, length in lengths.items() if length <= MAX_PATH_LENGTH]
    chosen = sorted(short, key=lengths.__getitem__)[:MAX_FEATURES]
    unit_rows: dict[tuple[PathFeature, int], Matrix | None] = {}
    feature_pairs = []
    columns = [np.zeros((len(pairs), 0))]
    with progress("features", len(chosen)) as advance:
        for pair in chosen:
            for side, feature in enumerate(pair):
                if (feature, side) not in unit_rows:
                    rows = exact_rows(feature.chain(graph), pairs[:, side])
                    unit_rows[feature, side] = None if rows is None else unit_length(sparse.csr_array(rows))
            first, second = (unit_rows[feature, side] for side, feature in enumerate(pair))
            if first is not None and second is not None:
                cosines = (first * second).sum(axis=1)
                feature_pairs.append(pair)
                columns.append(np.sign(cosines) * np.sqrt(np.abs(cosines)))
            advance("")
    return feature_pairs, np.column_stack(columns)
