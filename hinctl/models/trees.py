"""Boosted trees on the flat table. They find what numbers mean together, which messages and kernels find poorly."""

from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from hinctl.errors import InputError
from hinctl.graph.flat import FlatTable, flat_reads, is_numbers
from hinctl.graph.hin import Examples, Graph
from hinctl.graph.selection import Selection
from hinctl.models.gnn.network import Teacher
from hinctl.schema.strict import Strict

INDICATORS, DEPTH, MAX_CLASSES = 256, 6, 32
# Rows times trees in one pass, which then stays in the cache.
BLOCK_ENTRIES = 1 << 15


class TreeSettings(Strict):
    rate: float = Field(0.06, gt=0, le=1)
    leaves: int = Field(16, ge=2, le=2**DEPTH)
    epochs: int = Field(600, ge=1)


def may_help(graph: Graph) -> bool:
    """Whether a row has several numbers, of its own, its parents' or its children's."""
    if graph.has_links or graph.train.classes.shape[1] > MAX_CLASSES:
        return False
    table, reads = FlatTable.fitted(graph, graph.train.rows, 0, is_whole=False), flat_reads(graph.manifest)
    return sum(is_numbers(reads[place][1]) for place in table.values[:, 0]) > 1


class Trees(Teacher[np.ndarray]):
    """The forest is kept as arrays over all of its nodes. A leaf leads to itself."""

    Settings = TreeSettings

    def __init__(self, graph: Graph, selection: Selection, settings: TreeSettings) -> None:
        super().__init__(graph, selection, settings)
        self.intercept = nn.Parameter(torch.zeros(self.outputs), requires_grad=False)
        for name in ("table", "roots", "owners", "columns", "children", "cuts", "values"):
            self.register_buffer(f"forest_{name}", torch.zeros(0))
        self.register_load_state_dict_pre_hook(_take_shapes)

    def view(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        """Each column twice: a missing value is below every cut in the first copy, and above it in the second."""
        features = FlatTable(self._array("table")).of(graph, rows)[0]
        return np.hstack([np.where(np.isnan(features), end, features) for end in (-np.inf, np.inf)])

    def scores(self, graph: Graph, rows: np.ndarray) -> Tensor:
        return self(self.view(graph, rows))

    def forward(self, view: np.ndarray) -> Tensor:
        roots, columns, children, cuts, values = map(self._array, ("roots", "columns", "children", "cuts", "values"))
        owners, sums = np.eye(self.outputs)[self._array("owners")], []
        for block in np.array_split(view, 1 + len(view) * len(roots) // BLOCK_ENTRIES):
            starts, nodes = np.arange(len(block))[:, None] * block.shape[1], roots
            for _ in range(DEPTH):
                nodes = children.take(2 * nodes + (block.take(starts + columns.take(nodes)) > cuts.take(nodes)))
            sums.append(values.take(nodes) @ owners)
        return self.intercept + self.intercept.new_tensor(np.vstack(sums))

    def learn(self, graph: Graph, train: Examples, valid: Examples, title: str | None) -> None:
        from hinctl.models.boosting import Boosting  # Slow to import.

        table = FlatTable.fitted(graph, train.rows, INDICATORS, is_whole=False)
        if not len(table.values):
            raise InputError(f"{graph.target} has no numbers and no common values for trees. Choose another --model.")
        size = {"max_leaf_nodes": self.settings.leaves, "max_depth": DEPTH, "max_iter": self.settings.epochs}
        draws = {"max_features": 0.3, "min_samples_leaf": 10, "random_state": torch.initial_seed() % 2**32}
        boosting = Boosting(graph, table, train, valid, {"learning_rate": self.settings.rate, **size, **draws})
        self.epochs = max(model.n_iter_ if model else 0 for model in boosting.models)
        for name, array in {"table": table.values, **_forest(boosting.models, len(table.values))}.items():
            setattr(self, f"forest_{name}", torch.tensor(array, device=self.device))
        # What the trees do not explain of scikit-learn's own answer is its starting value.
        self.intercept.add_(
            boosting.scores(graph, train.rows[:1])[0].to(self.device) - self.scores(graph, train.rows[:1])[0]
        )

    def _array(self, name: str) -> np.ndarray:
        return self.get_buffer(f"forest_{name}").numpy(force=True)


def _forest(models: list[Any], width: int) -> dict[str, np.ndarray]:
    """scikit-learn has no public view of these trees. The tests check that the copy gives the same answers."""
    trees, owners = [], []
    for index, model in enumerate(models):
        for of_round in model._predictors if model else []:
            trees += [each.nodes for each in of_round]
            is_classify = hasattr(model, "classes_") and model.classes_.dtype != bool
            owners += list(model.classes_[-len(of_round) :]) if is_classify else [index]
    sizes = np.array([len(each) for each in trees], np.int64)
    roots, nodes = np.cumsum(sizes) - sizes, np.concatenate(trees or [np.zeros(0, _NO_NODES)])
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
    return {
        "roots": roots,
        "owners": np.array(owners, np.int64),
        "columns": nodes["feature_idx"].astype(np.int64) + width * (nodes["missing_go_to_left"] == 0),
        "children": np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children).ravel(),
        # A cut at infinity sets the missing values apart.
        "cuts": np.minimum(nodes["num_threshold"], np.finfo(np.float64).max),
        "values": nodes["value"].copy(),
    }


_NO_NODES = [
    (name, np.int64)
    for name in ("left", "right", "feature_idx", "missing_go_to_left", "is_leaf", "num_threshold", "value")
]


def _take_shapes(module: nn.Module, stored: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, _buffer in list(module.named_buffers()):
        if prefix + name in stored:
            setattr(module, name, torch.empty_like(stored[prefix + name]))
