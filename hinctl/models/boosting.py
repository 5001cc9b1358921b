"""scikit-learn's gradient boosting on a flat table, stopped early on held-out rows."""

import pickle
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from torch import Tensor

from hinctl.graph.flat import FlatTable
from hinctl.graph.hin import Examples, Graph
from hinctl.tasks import NODE_TASKS
from hinctl.tasks.losses import held_out_loss

SHARED = {"max_iter": 1000, "early_stopping": True, "n_iter_no_change": 15, "tol": 1e-4, "l2_regularization": 1.0}
# The baseline tries scikit-learn's own size of tree, and small trees that each see few of the columns.
TRIED: list[dict[str, Any]] = [
    {"learning_rate": 0.07, "max_features": 0.5},
    {"learning_rate": 0.1, "max_features": 0.2, "max_leaf_nodes": 6, "min_samples_leaf": 5},
]
INDICATORS = 512
# A tree is grown for each class, so the rows times the classes are bounded.
MAX_ROW_CLASSES = 1_000_000
UNKNOWN_CLASS = -20.0


def best_boosting(graph: Graph, seed: int) -> "Boosting | None":
    """The baseline, tuned on the validation rows. None if the flat table has no column."""
    table = FlatTable.fitted(graph, graph.train.rows, INDICATORS, is_whole=True)
    if not len(table.values):
        return None
    tried = (Boosting(graph, table, graph.train, graph.valid, each | {"random_state": seed}) for each in TRIED)
    return min(tried, key=lambda each: held_out_loss(each, graph, graph.valid))


class Boosting:
    def __init__(
        self, graph: Graph, table: FlatTable, train: Examples, valid: Examples, settings: dict[str, Any]
    ) -> None:
        self.table, self.kind, self.outputs = table, graph.manifest.target.kind, train.classes.shape[1]
        train, valid = (each.sample(MAX_ROW_CLASSES // self.outputs, 0) for each in (train, valid))
        (features, is_code), (held_out, _) = (table.of(graph, each.rows) for each in (train, valid))
        # scikit-learn cannot bin a column that is missing throughout.
        features[0, np.isnan(features).all(axis=0)] = 0
        options = {**SHARED, **settings, "categorical_features": is_code if is_code.any() else None}
        labels = (self._labels(graph, each.classes) for each in (train, valid))
        self.rows = len(train)
        # One for each class of a multi-label task; None where the training rows all have the same label.
        self.models = [
            self._fitted(options, features, mine, held_out, theirs) for mine, theirs in zip(*labels, strict=True)
        ]

    @property
    def nbytes(self) -> int:
        return len(pickle.dumps(self.models))

    def scores(self, graph: Graph, rows: np.ndarray) -> Tensor:
        return torch.tensor(self.logits(self.table.of(graph, rows)[0]))

    def logits(self, features: np.ndarray) -> np.ndarray:
        if self.kind == "regress":
            return self.models[0].predict(features)[:, None]
        if self.kind == "multilabel":
            return np.column_stack(
                [each.decision_function(features) if each else np.zeros(len(features)) for each in self.models]
            )
        logits = np.full((len(features), self.outputs), UNKNOWN_CLASS)
        if model := self.models[0]:
            raw = model.decision_function(features)
            # With two classes it gives the second one's logit alone.
            logits[:, model.classes_] = raw if raw.ndim == 2 else np.column_stack([np.zeros_like(raw), raw])
        return logits

    def _labels(self, graph: Graph, classes: np.ndarray) -> list[np.ndarray]:
        targets = NODE_TASKS[self.kind].targets(classes, graph.train.classes)
        return [targets.argmax(axis=1)] if self.kind == "classify" else list(targets.T)

    def _fitted(
        self, options: dict[str, Any], rows: np.ndarray, labels: np.ndarray, others: np.ndarray, theirs: np.ndarray
    ) -> Any:
        if self.kind == "regress":
            return HistGradientBoostingRegressor(**options).fit(rows, labels, X_val=others, y_val=theirs)
        is_known = np.isin(theirs, labels)
        if len(np.unique(labels)) < 2 or not is_known.any():
            return None
        model = HistGradientBoostingClassifier(**options)
        return model.fit(rows, labels, X_val=others[is_known], y_val=theirs[is_known])
