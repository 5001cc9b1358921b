"""The baseline for a task with time: the one feature that does best alone, read through a few of its quantiles."""

import numpy as np

from hinctl.data.examples import Examples
from hinctl.features.candidates import Candidates
from hinctl.features.choice import Ranking
from hinctl.features.compute import compute
from hinctl.features.feature import Feature, as_array, from_array
from hinctl.graph.hin import Graph
from hinctl.models.model import Arrays, Model
from hinctl.tasks.classes import ClassTask

# So many of the best on the training examples are tried on validation.
TRIED = 12
KNOTS = 12


class OneFeatureRule(Model):
    NAME = "rule"

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        """It has no `features` if no number varies."""
        graph = self.task.graph
        numbers = [feature for feature in Candidates(graph, self.selection).own() if feature.cells[0].kind == "number"]
        ranked = Ranking(numbers, graph, train).best(numbers, TRIED)
        tried = [self._fitted(feature, train) for feature in ranked]
        self.features: list[Feature] = []
        if tried:
            self.load(min(tried, key=lambda arrays: self._loss(arrays, valid)))

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        values = compute(self.features, graph, rows)[:, 0]
        between = np.column_stack([np.interp(values, self.knots, column) for column in self.logits[:-1].T])
        return np.where(np.isnan(values)[:, None], self.logits[-1], between).astype(np.float32)

    def save(self) -> Arrays:
        return {"features": as_array(self.features), "knots": self.knots, "logits": self.logits}

    def load(self, arrays: Arrays) -> None:
        self.features, self.knots, self.logits = from_array(arrays["features"]), arrays["knots"], arrays["logits"]

    def _loss(self, arrays: Arrays, valid: Examples) -> float:
        self.load(arrays)
        return self.task.loss(self, valid)

    def _fitted(self, feature: Feature, train: Examples) -> Arrays:
        """A logit at each knot, from the examples nearest to it, and a last one for a missing value."""
        values = compute([feature], self.task.graph, train.rows)[:, 0]
        knots = np.unique(np.nanquantile(values, (np.arange(KNOTS) + 0.5) / KNOTS, method="nearest"))
        knots = np.unique([np.nanmin(values), np.nanmax(values)]) if len(knots) == 1 else knots
        bins = np.where(np.isnan(values), len(knots), np.searchsorted((knots[1:] + knots[:-1]) / 2, values))
        targets = self.task.targets(train.labels).astype(np.float64)
        # Each starts from one more example with the mean label.
        sums = np.tile(targets.mean(axis=0), (len(knots) + 1, 1))
        np.add.at(sums, bins, targets)
        means = sums / (1 + np.bincount(bins, minlength=len(sums)))[:, None]
        if isinstance(self.task, ClassTask):
            means = means.clip(1e-6, 1 - 1e-6)
            means = np.log(means / (1 - means) if self.task.IS_LIST else means)
        return {"features": as_array([feature]), "knots": knots, "logits": means}
