"""A closed-form score for a link task: how well the likeness of a pair's ends tells links from other pairs."""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from hinctl.data.database import Matrix
from hinctl.graph.hin import Graph, unit_length
from hinctl.graph.path_features import PathFeature, path_features
from hinctl.graph.selection import Selection, atomic
from hinctl.models.kernel_ridge.gram import exact_rows
from hinctl.progress import progress
from hinctl.tasks import LinkTask

MAX_PAIRS, MAX_FEATURES = 2000, 256
# Of a feature's two paths together.
LONGEST = 3
PENALTY = 0.01


class LinkSieve:
    """A feature is the cosine between what a path brings the source and what another brings the target.

    It uses validation links, since a training link is in the graph, and would make its own ends alike.
    """

    is_whole = True
    # To this sieve more is never worse, and two towers on one type's identities are often best.
    PASSES_SIMPLEST = True

    def __init__(self, task: LinkTask, seed: int, *_: object) -> None:
        graph = task.graph
        draw = np.random.default_rng(seed)
        self.parts = []
        for relation in task.evaluator(task.valid).relations:
            links, others = (draw.permutation(each)[:MAX_PAIRS] for each in (relation.links, relation.others))
            terms, features = _features(graph, relation.index, np.concatenate([links, others]))
            table = np.column_stack([np.arange(len(features)) < len(links), features])
            table = (table - table.mean(axis=0)) / table.std(axis=0).clip(1e-6)
            self.parts.append((terms, table.T @ table / len(table)))
        self.size = sum(len(terms) for terms, _ in self.parts)

    def score(self, selection: Selection) -> float:
        """The share of variance that a ridge regression leaves. No weight is negative, as likeness should not repel."""
        errors = []
        for terms, moments in self.parts:
            kept = [place for place, pair in enumerate(terms, 1) if all(term.is_in(selection) for term in pair)]
            factor = np.linalg.cholesky(moments[np.ix_(kept, kept)] + PENALTY * np.eye(len(kept)))
            weights = nnls(factor.T, np.linalg.solve(factor, moments[kept, 0]))[0] if kept else np.zeros(0)
            errors.append(1 - weights @ moments[kept, 0])
        return float(np.mean(errors))


def _features(
    graph: Graph, relation: int, pairs: np.ndarray
) -> tuple[list[tuple[PathFeature, PathFeature]], np.ndarray]:
    ends, everything = graph.manifest.predicted[relation], atomic(graph.manifest)
    both = product(*(path_features(graph, everything, end) for end in (ends.source, ends.target)))
    alike = [
        (one, two) for one, two in both if one.origin == two.origin and one.path.length + two.path.length <= LONGEST
    ]
    chosen = sorted(alike, key=lambda each: each[0].path.length + each[1].path.length)[:MAX_FEATURES]
    heard: dict[tuple[PathFeature, int], Matrix | None] = {}
    terms, columns = [], [np.zeros((len(pairs), 0))]
    with progress("features", len(chosen)) as advance:
        for pair in chosen:
            for side, term in enumerate(pair):
                if (term, side) not in heard:
                    rows = exact_rows(term.chain(graph), pairs[:, side])
                    heard[term, side] = None if rows is None else unit_length(sparse.csr_array(rows))
            first, second = (heard[term, side] for side, term in enumerate(pair))
            if first is not None and second is not None:
                cosines = (first * second).sum(axis=1)
                terms.append(pair)
                columns.append(np.sign(cosines) * np.sqrt(np.abs(cosines)))
            advance("")
    return terms, np.column_stack(columns)
