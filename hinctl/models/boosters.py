"""LightGBM for any number of outputs, as the mean of the shapes of tree that do best on validation rows."""

import json
import math
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from hinctl.data.examples import Examples
from hinctl.models.model import Arrays
from hinctl.progress import progress

# With more outputs, one booster scores every pair of a row and a class. A rare class then gains from what the common
# ones teach, as that an album's tracks share a genre.
MAX_SEPARATE_OUTPUTS = 8
# Rounds without a better validation loss, times the learning rate; and the shapes of tree that are averaged.
PATIENCE = 2.5
BEST_SHAPES = 2
# A tree sees at least so many columns. With fewer it would seldom meet two that matter together.
MIN_COLUMNS = 12
SHARED = {
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 3,
    "max_bin": 127,
    "min_data_per_group": 10,
    "max_cat_threshold": 64,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
SHAPES: list[dict[str, Any]] = [
    {"num_leaves": 4, "min_data_in_leaf": 10, "feature_fraction": 0.5},
    {"num_leaves": 15, "min_data_in_leaf": 10, "feature_fraction": 0.3},
    {"num_leaves": 15, "min_data_in_leaf": 10, "feature_fraction": 0.5, "extra_trees": True},
    {"num_leaves": 63, "min_data_in_leaf": 40, "feature_fraction": 0.3},
]
# With few rows the largest trees are not tried, and with many the smallest.
FEW_ROWS = 2500
MANY_ROWS = 20_000


def shapes_for(rows: int, leaves: int | None) -> list[dict[str, Any]]:
    if leaves is not None:
        return [SHAPES[1] | {"num_leaves": leaves}]
    return SHAPES[1:] if rows > MANY_ROWS else SHAPES[:-1] if rows < FEW_ROWS else SHAPES


@dataclass(frozen=True)
class Table:
    # [rows, features]
    columns: np.ndarray
    # For each path to peers: their mean label for each modelled output, and then their number. [rows, outputs + 1]
    peers: list[np.ndarray]

    def only(self, columns: np.ndarray) -> "Table":
        return Table(self.columns[:, columns], self.peers)


class Boosters:
    def __init__(self, loss: dict[str, Any], outputs: int) -> None:
        """`loss` has LightGBM's `objective`, and any settings of it."""
        self.loss = loss
        objective = loss["objective"]
        self.is_long = outputs > MAX_SEPARATE_OUTPUTS and objective in ("multiclass", "binary")
        # Of two classes that exclude each other, the second alone is modelled.
        self.is_two_class = objective == "multiclass" and outputs == 2
        self.objective = "binary" if self.is_long or self.is_two_class else objective
        self.outputs = outputs
        # For each output that has its own, or else for all: the boosters that are averaged.
        self.models: list[list[Any]] = []

    @property
    def rounds(self) -> int:
        return max(model.current_iteration() for models in self.models for model in models)

    @property
    def gains(self) -> np.ndarray:
        """For each column, the table's own first."""
        return np.sum([model.feature_importance("gain") for models in self.models for model in models], axis=0)

    @property
    def entries_for_a_row(self) -> int:
        return self.models[0][0].num_feature() * (self.outputs if self.is_long else 1)

    def modelled(self, examples: Examples) -> Examples:
        return replace(examples, labels=examples.labels[:, 1:]) if self.is_two_class else examples

    def fit(
        self,
        train: tuple[Table, np.ndarray],
        valid: tuple[Table, np.ndarray],
        categorical: list[int],
        shapes: list[dict[str, Any]],
        options: dict[str, Any],
        title: str | None,
    ) -> None:
        import lightgbm  # Slow to import.

        patience = math.ceil(PATIENCE / options["learning_rate"])
        options = SHARED | options | self.loss | {"objective": self.objective, "num_threads": torch.get_num_threads()}
        if self.objective == "multiclass":
            options["num_class"] = self.outputs
        datasets = list(zip(*(self._datasets(*part, categorical) for part in (train, valid)), strict=True))
        self.models = []
        with progress(title and "trees", len(datasets) * len(shapes)) as advance:
            for training, held_out in datasets:
                tried = []
                for shape in shapes:
                    share = max(shape["feature_fraction"], min(1, MIN_COLUMNS / training.data.shape[1]))
                    settings = options | shape | {"feature_fraction": share}
                    callbacks: list[Any] = [lightgbm.early_stopping(patience, verbose=False), lambda _: advance("", 0)]
                    tried.append(lightgbm.train(settings, training, valid_sets=[held_out], callbacks=callbacks))
                    advance("")
                tried.sort(key=lambda model: min(model.best_score["valid_0"].values()))
                self.models.append(tried[:BEST_SHAPES])

    def refit(self, train: tuple[Table, np.ndarray], categorical: list[int], like: "Boosters") -> None:
        """With the settings and the number of rounds that `like` came to."""
        import lightgbm

        def again(model: Any, training: Any) -> Any:
            settled = {name: value for name, value in model.params.items() if name != "categorical_column"}
            return lightgbm.train(settled | {"num_iterations": model.current_iteration()}, training)

        by_output = zip(like.models, self._datasets(*train, categorical), strict=True)
        self.models = [[again(model, training) for model in models] for models, training in by_output]

    def logits(self, table: Table) -> np.ndarray:
        matrix = self._matrix(table)
        options = {"raw_score": True, "num_threads": torch.get_num_threads()}
        scores = [np.mean([model.predict(matrix, **options) for model in models], axis=0) for models in self.models]
        logits = np.column_stack(scores).reshape(len(table.columns), -1).astype(np.float32)
        return np.hstack([-logits, logits]) / 2 if self.is_two_class else logits

    def save(self) -> Arrays:
        # The parameters hold the number of threads, which must not change the file.
        texts = [[model.model_to_string().partition("\nparameters:")[0] for model in models] for models in self.models]
        return {"boosters": np.frombuffer(zlib.compress(json.dumps(texts).encode()), np.uint8)}

    def load(self, arrays: Arrays) -> None:
        import lightgbm

        texts = json.loads(zlib.decompress(arrays["boosters"].tobytes()))
        self.models = [[lightgbm.Booster(model_str=text) for text in of_output] for of_output in texts]

    def _matrix(self, table: Table) -> np.ndarray:
        if not self.is_long:
            return np.hstack([table.columns, *table.peers], dtype=np.float32)
        columns = [np.repeat(table.columns, self.outputs, axis=0)]
        for peers in table.peers:
            means = peers[:, :-1]
            behind = means.max(axis=1, keepdims=True) - means
            columns.append(np.column_stack([means.ravel(), behind.ravel(), np.repeat(peers[:, -1], self.outputs)]))
        return np.hstack([*columns, np.tile(np.arange(self.outputs), len(table.columns))[:, None]], dtype=np.float32)

    def _datasets(self, table: Table, labels: np.ndarray, categorical: list[int]) -> list[Any]:
        """One for each booster."""
        import lightgbm

        matrix = self._matrix(table)
        if self.is_long:
            categorical = [*categorical, matrix.shape[1] - 1]
            targets = [labels.ravel()]
        elif self.objective == "multiclass" or self.is_two_class:
            targets = [labels.argmax(axis=1)]
        else:
            targets = list(labels.T)
        return [
            lightgbm.Dataset(matrix, target.astype(np.float32), categorical_feature=categorical, free_raw_data=False)
            for target in targets
        ]
