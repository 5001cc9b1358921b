"""Ridge regression on what meta-paths and peers bring a row. Leave-one-out error decides how much each counts."""

from collections import Counter
from functools import cache
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor, nn

from hinctl.data.database import Matrix
from hinctl.data.examples import Examples
from hinctl.graph.hin import Graph, unit_length
from hinctl.graph.path_features import path_features
from hinctl.graph.peers import peer_arcs, peer_step
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import Selection, distances
from hinctl.models.kernel_ridge.bank import KernelBank
from hinctl.models.kernel_ridge.chains import summed_products, transposed_products
from hinctl.models.loop import Training, fit
from hinctl.models.model import Arrays, Model
from hinctl.schema.strict import Strict
from hinctl.tasks import RowTask, Task

WEIGHING_RATE = 0.3
# A feature with a smaller share of the summed kernel than this is dropped.
MIN_SHARE = 1e-3
TOLERANCE = 1e-3
MAX_ITERATIONS = 200
SOLVER_COPIES = 5


class RidgeSettings(Strict):
    # Steps of Adam on the kernels' weights. Stopping early keeps them from fitting the noise in the error.
    weighing_steps: int = Field(12, ge=0, le=1000)
    peer_steps: int = Field(3, ge=0, le=8)


class Ridge(Model):
    NAME = "ridge"
    Settings = RidgeSettings
    NARROW: ClassVar[dict[str, Any]] = {"weighing_steps": 0}

    def __init__(self, task: RowTask, selection: Selection, settings: RidgeSettings) -> None:
        super().__init__(task, selection, settings)
        graph = task.graph
        self.features = path_features(graph, selection)
        own = [feature for feature in self.features if not feature.path.steps] if peer_arcs(graph, selection) else []
        self.walks = [(steps, feature) for steps in range(1, settings.peer_steps + 1) for feature in own]
        origins = [feature.origin for feature in (*self.features, *(feature for _, feature in self.walks))]
        self.coefficients = [np.zeros((graph.seen[origin], task.outputs), np.float32) for origin in origins]
        self.intercept = np.zeros(task.outputs, np.float32)

    @classmethod
    def memory(cls, task: Task, selection: Selection, settings: RidgeSettings) -> dict[str, float]:
        graph = task.graph
        reached = [name for name, hop in distances(graph.manifest, selection.edges).items() if hop <= selection.depth]
        dense, identities = graph.input_widths(selection.nodes)
        rows = sum(graph.sizes[name] for name in reached) + identities * len(reached)
        return {"full": 8 * dense * sum(graph.sizes.values()) + 4 * SOLVER_COPIES * task.train.labels.shape[1] * rows}

    def chains(self, graph: Graph) -> list[list[Matrix]]:
        """For each feature, matrices whose product is that feature on all target rows."""
        # A node that holds many identities counts no more than one that holds few.
        held = cache(lambda origin, end: unit_length(prepropagate(graph, origin)[end]))
        paths = [[*feature.chain(graph)[:-1], held(feature.origin, feature.path.end)] for feature in self.features]
        step = peer_step(graph, peer_arcs(graph, self.selection)) if self.walks else []
        return paths + [[*step * steps, held(feature.origin, graph.target)] for steps, feature in self.walks]

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        scores = summed_products(dict(enumerate(self.chains(graph))), dict(enumerate(self.coefficients)))
        return np.asarray(scores, np.float32)[rows] + self.intercept

    def save(self) -> Arrays:
        arrays = {f"coefficients.{index}": array for index, array in enumerate(self.coefficients)}
        return arrays | {"intercept": self.intercept}

    def load(self, arrays: Arrays) -> None:
        for name, array in self.save().items():
            array[:] = arrays[name]

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        graph = self.task.graph
        chains = self.chains(graph)
        bank = KernelBank(chains, train, torch.initial_seed(), self.device, title)
        weights = self._weigh(bank, title)
        shares = weights * bank.variances
        kept = {int(index): chains[index] for index in np.flatnonzero(shares > MIN_SHARE * shares.sum())}
        targets = self.task.targets(train.labels)
        shape = targets.shape
        means = targets.mean(axis=0)

        def coefficients(duals: np.ndarray) -> dict[int, np.ndarray]:
            on_all_rows = np.zeros((graph.sizes[graph.target], shape[1]), np.float32)
            on_all_rows[train.rows] = duals - duals.mean(axis=0)
            products = transposed_products(kept, on_all_rows)
            return {index: weights[index] * product for index, product in products.items()}

        def scores(of_features: dict[int, np.ndarray]) -> np.ndarray:
            return np.asarray(summed_products(kept, of_features))[train.rows] if kept else np.zeros(shape)

        def system(flat: np.ndarray) -> np.ndarray:
            fitted = scores(coefficients(flat.reshape(shape)))
            return (fitted - fitted.mean(axis=0)).ravel() + flat

        # Conjugate gradients need only products with the sparse features, so every training row counts at any size.
        operator = LinearOperator((targets.size,) * 2, system, dtype=np.float64)
        guide = _preconditioner(bank, weights, shape)
        duals, _ = cg(operator, (targets - means).ravel(), rtol=TOLERANCE, maxiter=MAX_ITERATIONS, M=guide)
        solved = coefficients(duals.reshape(shape))
        for index, array in solved.items():
            self.coefficients[index][:] = array
        self.intercept[:] = means - scores(solved).mean(axis=0)

    def _weigh(self, bank: KernelBank, title: str | None) -> np.ndarray:
        """The kernels' weights, relative to a penalty of 1. Paths of each length, and peers, start with equal parts."""
        families = [feature.path.length for feature in self.features] + [-1] * len(self.walks)
        sizes = Counter(families)
        start = bank.labels.new_tensor(bank.scales / [sizes[family] * len(sizes) / 1.5 for family in families])
        changes = nn.ParameterList([torch.zeros_like(start)])

        def error() -> Tensor:
            return bank.error(start * changes[0].exp() @ bank.kernels)

        if steps := self.settings.weighing_steps:
            weighing = Training(lr=WEIGHING_RATE, epochs=steps, validate_every=steps)
            fit(changes, lambda: [error()], lambda: error().item(), weighing, title)
        return (start * changes[0].exp()).numpy(force=True)


def _preconditioner(bank: KernelBank, weights: np.ndarray, shape: tuple[int, ...]) -> LinearOperator | None:
    """A bank that holds every training row has nearly solved the problem already."""
    if len(bank.sample) < shape[0]:
        return None
    inverse = bank.inverse(bank.labels.new_tensor(weights) @ bank.kernels).double().numpy(force=True)
    return LinearOperator((shape[0] * shape[1],) * 2, lambda flat: (inverse @ flat.reshape(shape)).ravel())
