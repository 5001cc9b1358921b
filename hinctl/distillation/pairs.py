"""HG2M+'s reliable meta-paths: a row also learns from reliable neighbours that probably share its label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit

from hinctl.data.database import Matrix
from hinctl.data.examples import Examples
from hinctl.distillation.metapaths import Walk
from hinctl.distillation.targets import Targets
from hinctl.models.gnn.operators.node_inputs import side_by_side
from hinctl.models.gnn.operators.sparse import Csr
from hinctl.tasks.classes import ClassTask

# The classifier needs this many pairs of each kind, and is fitted on the pairs of at most this many anchors.
MIN_EXAMPLES = 5
MAX_ANCHORS = 20_000

# From the features of some pairs to the chance that each shares a label.
Classifier = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class PathReport:
    pairs: int
    kept: int
    # False where there were too few labelled pairs to fit the classifier, and the teacher's agreement stood in.
    fitted: bool


class PairClassifier:
    def __init__(
        self, task: ClassTask, inputs: list[Matrix], soft_labels: np.ndarray, reliable: np.ndarray, train: Examples
    ) -> None:
        self.task = task
        self.soft_labels = soft_labels
        self.reliable = reliable
        self.train = train
        count = len(soft_labels)
        self._sparse, dense = side_by_side(inputs, count)
        self._dense = torch.from_numpy(dense)
        self._lengths = np.sqrt(self._sparse.power(2).sum(axis=1) + self._dense.square().sum(dim=1).numpy()).clip(1e-12)
        # One number for each distinct set of classes; -1 for a row with no training label.
        self._label = np.full(count, -1)
        self._label[train.rows] = np.unique(np.packbits(train.labels, axis=1), axis=0, return_inverse=True)[1]

    def fold(self, walk: Walk, anchors: np.ndarray) -> tuple[Targets, PathReport]:
        """The mean over this path's kept pairs (u, v) of p_uv * KL(z_u, y_v), as targets."""
        classifier = self._fit(walk)
        targets = Targets.empty(*self.soft_labels.shape)
        seen = 0
        kept = 0
        for block, counts in walk.pairs(anchors):
            pairs = self._reliable_pairs(counts)
            chances = self.chances(block, pairs, classifier)
            chances[chances <= 0.5] = 0
            targets.add_pairs(block, sparse.csr_array((chances, pairs.coords), pairs.shape), self.soft_labels)
            seen += counts.nnz
            kept += int(np.count_nonzero(chances))
        return targets.scale(1 / max(1, kept)), PathReport(seen, kept, classifier is not None)

    def chances(self, block: np.ndarray, pairs: sparse.coo_array, classifier: Classifier | None) -> np.ndarray:
        """The chance that each pair shares a label: known for two training rows or a row and itself, else estimated."""
        anchors, neighbours = block[pairs.row], pairs.col
        if classifier:
            chances = classifier(self.features(block, pairs))
        else:
            chances = self.task.agreement(self.soft_labels[anchors], self.soft_labels[neighbours])
        known = self._both_labelled(anchors, neighbours) | (anchors == neighbours)
        return np.where(known, self._label[anchors] == self._label[neighbours], chances)

    def features(self, block: np.ndarray, pairs: sparse.coo_array) -> np.ndarray:
        """The cosine of the two rows' inputs, the number of paths between them, and their soft labels' agreement."""
        anchors, neighbours = block[pairs.row], pairs.col
        pattern = Csr.from_rows(pairs.row, neighbours, torch.ones(pairs.nnz), pairs.shape)
        dots = pattern.dots(self._dense[block], self._dense).numpy()
        dots = dots + (self._sparse[anchors] * self._sparse[neighbours]).sum(axis=1)
        cosine = dots / self._lengths[anchors] / self._lengths[neighbours]
        agreement = self.task.agreement(self.soft_labels[anchors], self.soft_labels[neighbours])
        return np.column_stack([cosine, pairs.data, agreement])

    def _fit(self, walk: Walk) -> Classifier | None:
        features, same = [], []
        for block, counts in walk.pairs(self.train.rows[:: -(-len(self.train) // MAX_ANCHORS)]):
            pairs = self._reliable_pairs(counts)
            anchors = block[pairs.row]
            pairs = _where(pairs, self._both_labelled(anchors, pairs.col) & (anchors != pairs.col))
            features.append(self.features(block, pairs))
            same.append(self._label[block[pairs.row]] == self._label[pairs.col])
        if np.bincount(np.concatenate(same), minlength=2).min() < MIN_EXAMPLES:
            return None
        from sklearn.linear_model import LogisticRegression  # Slow to import, and needed for --plus only.

        model = LogisticRegression(solver="newton-cholesky").fit(np.concatenate(features), np.concatenate(same))
        return lambda of_pairs: expit(of_pairs @ model.coef_[0] + model.intercept_[0])

    def _reliable_pairs(self, counts: sparse.csr_array) -> sparse.coo_array:
        pairs = counts.tocoo()
        return _where(pairs, self.reliable[pairs.col])

    def _both_labelled(self, anchors: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        return (self._label[anchors] >= 0) & (self._label[neighbours] >= 0)


def _where(pairs: sparse.coo_array, kept: np.ndarray) -> sparse.coo_array:
    return sparse.coo_array((pairs.data[kept], (pairs.row[kept], pairs.col[kept])), pairs.shape)
