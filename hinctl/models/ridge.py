"""Ridge regression on what meta-paths and peers bring a row. Leave-one-out error decides how much each counts."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor, nn

from hinctl.graph.hin import Examples, Graph, Matrix, unit_length
from hinctl.graph.peers import peer_arcs, peer_step
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import Selection
from hinctl.graph.terms import path_features
from hinctl.models.gnn.network import Teacher
from hinctl.models.kernel_ridge.bank import KernelBank
from hinctl.models.kernel_ridge.chains import summed_products, transposed_products
from hinctl.models.loop import Training, fit
from hinctl.schema.strict import Strict
from hinctl.tasks import NODE_TASKS

WEIGHING_RATE = 0.3
# A term with a smaller share of the summed kernel than this is dropped.
MIN_SHARE = 1e-3
TOLERANCE = 1e-3
MAX_ITERATIONS = 200


class RidgeSettings(Strict):
    # Steps of Adam on the kernels' weights. Stopping early keeps them from fitting the noise in the error.
    weighing_steps: int = Field(12, ge=0, le=1000)
    peer_steps: int = Field(3, ge=0, le=8)


@dataclass(frozen=True)
class View:
    # For each term, matrices whose product is its features on all target rows.
    chains: list[list[Matrix]]
    rows: np.ndarray


class Ridge(Teacher[View]):
    Settings = RidgeSettings
    NARROW: ClassVar[dict[str, Any]] = {"weighing_steps": 0}

    def __init__(self, graph: Graph, selection: Selection, settings: RidgeSettings) -> None:
        super().__init__(graph, selection, settings)
        self.terms = path_features(graph, selection)
        own = [term for term in self.terms if not term.path] if peer_arcs(graph, selection) else []
        self.walks = [(steps, term) for steps in range(1, settings.peer_steps + 1) for term in own]
        classes, origins = self.outputs, [*self.terms, *(term for _, term in self.walks)]
        self.coefficients = nn.ParameterList(torch.zeros(graph.seen[term.origin], classes) for term in origins)
        self.intercept = nn.Parameter(torch.zeros(classes))

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        # A node that heard many identities counts no more than one that heard few.
        held = cache(lambda origin, end: unit_length(prepropagate(graph, origin)[end]))
        # The terms are found again because their arcs belong to a graph, and this one may have unseen rows too.
        paths = [
            [*each.chain(graph)[:-1], held(each.origin, each.end)] for each in path_features(graph, self.selection)
        ]
        step = peer_step(graph, peer_arcs(graph, self.selection)) if self.walks else []
        return View(paths + [[*step * steps, held(term.origin, term.end)] for steps, term in self.walks], rows)

    def forward(self, view: View) -> Tensor:
        weights = {index: each.numpy(force=True) for index, each in enumerate(self.coefficients)}
        scores = np.asarray(summed_products(dict(enumerate(view.chains)), weights))
        return self.intercept.new_tensor(scores[view.rows]) + self.intercept

    def learn(self, graph: Graph, train: Examples, valid: Examples, title: str | None) -> None:
        chains = self.view(graph, train.rows).chains
        bank = KernelBank(chains, train, torch.initial_seed(), self.intercept.device, title)
        weights = self._weigh(bank, title)
        shares = weights * bank.variances
        kept = {int(index): chains[index] for index in np.flatnonzero(shares > MIN_SHARE * shares.sum())}
        targets = NODE_TASKS[graph.manifest.target.kind].targets(train.classes, graph.train.classes)
        shape, means = targets.shape, targets.mean(axis=0)

        def coefficients(duals: np.ndarray) -> dict[int, np.ndarray]:
            spread = np.zeros((graph.sizes[graph.target], shape[1]), np.float32)
            spread[train.rows] = duals - duals.mean(axis=0)
            return {index: weights[index] * each for index, each in transposed_products(kept, spread).items()}

        def scores(of_terms: dict[int, np.ndarray]) -> np.ndarray:
            return np.asarray(summed_products(kept, of_terms))[train.rows] if kept else np.zeros(shape)

        def system(flat: np.ndarray) -> np.ndarray:
            fitted = scores(coefficients(flat.reshape(shape)))
            return (fitted - fitted.mean(axis=0)).ravel() + flat

        # Conjugate gradients need only products with the sparse features, so every training row counts at any size.
        operator = LinearOperator((targets.size,) * 2, system, dtype=np.float64)
        guide = _preconditioner(bank, weights, shape)
        duals, _ = cg(operator, (targets - means).ravel(), rtol=TOLERANCE, maxiter=MAX_ITERATIONS, M=guide)
        solved = coefficients(duals.reshape(shape))
        with torch.no_grad():
            for index, each in solved.items():
                self.coefficients[index].copy_(torch.from_numpy(each))
            self.intercept.copy_(torch.from_numpy(means - scores(solved).mean(axis=0)))

    def _weigh(self, bank: KernelBank, title: str | None) -> np.ndarray:
        """The kernels' weights, relative to a penalty of 1. Paths of each length, and peers, start with equal parts."""
        families = [len(term.path) for term in self.terms] + [-1] * len(self.walks)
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
