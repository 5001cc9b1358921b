"""Ridge regression on what each meta-path brings a row. Leave-one-out error decides how much each path counts."""

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor, nn

from hinctl.engine.kernel_bank import KernelBank, bank_terms
from hinctl.engine.kernels import chain
from hinctl.engine.loop import Fit, Training, fit
from hinctl.graph.hin import Graph, Labelled, Matrix
from hinctl.graph.selection import Selection
from hinctl.schema.strict import Strict
from hinctl.teachers.teacher import Teacher

# Adam on the logarithms of the kernels' weights. Stopping early keeps them from fitting the noise in the error.
WEIGHING = Training(lr=0.25, epochs=8, validate_every=8)
# A term with a smaller share of the summed kernel than this is dropped.
LEAST_SHARE = 1e-3
TOLERANCE = 1e-4
MOST_ITERATIONS = 500

# For each term, matrices whose product is its features on some rows.
View = list[list[Matrix]]


class RidgeSettings(Strict):
    """It has none: its penalties are fitted."""


class Ridge(Teacher[View]):
    Settings = RidgeSettings

    def __init__(self, graph: Graph, selection: Selection, settings: RidgeSettings) -> None:
        super().__init__(graph, selection, settings)
        self.terms = bank_terms(graph, selection)
        classes = len(graph.manifest.target.classes)
        self.coefficients = nn.ParameterList(torch.zeros(graph.seen[origin], classes) for _, origin in self.terms)
        self.intercept = nn.Parameter(torch.zeros(classes))

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        # The terms are found again because their arcs belong to a graph, and this one may have unseen rows too.
        return [chain(graph, rows, term, unit_rows=True) for term in bank_terms(graph, self.selection)]

    def forward(self, view: View) -> Tensor:
        scores = sum(
            _apply(each, weights.numpy(force=True)) for each, weights in zip(view, self.coefficients, strict=True)
        )
        return self.intercept.new_tensor(scores) + self.intercept

    def learn(self, graph: Graph, train: Labelled, valid: Labelled, title: str | None) -> Fit:
        bank = KernelBank(graph, self.terms, train, torch.initial_seed(), self.intercept.device, unit_rows=True)
        weights, result = _weigh(bank, self.selection, title)
        shares = weights * bank.variances
        view = self.view(graph, train.rows)
        kept = {int(index): view[index] for index in np.flatnonzero(shares > LEAST_SHARE * shares.sum())}
        means = train.classes.mean(axis=0)

        def coefficients(duals: np.ndarray) -> dict[int, np.ndarray]:
            centred = (duals - duals.mean(axis=0)).astype(np.float32)
            return {
                index: np.float32(weights[index]) * _apply_transposed(each, centred) for index, each in kept.items()
            }

        def scores(of_terms: dict[int, np.ndarray]) -> np.ndarray:
            return sum((_apply(kept[index], each) for index, each in of_terms.items()), np.zeros(train.classes.shape))

        def system(flat: np.ndarray) -> np.ndarray:
            fitted = scores(coefficients(flat.reshape(train.classes.shape)))
            return (fitted - fitted.mean(axis=0)).ravel() + flat

        # Conjugate gradients need only products with the sparse features, so every training row counts at any size.
        operator = LinearOperator((train.classes.size,) * 2, system, dtype=np.float64)
        duals, _ = cg(operator, (train.classes - means).ravel(), rtol=TOLERANCE, maxiter=MOST_ITERATIONS)
        solved = coefficients(duals.reshape(train.classes.shape))
        with torch.no_grad():
            for index, each in solved.items():
                self.coefficients[index].copy_(torch.from_numpy(each))
            self.intercept.copy_(torch.from_numpy(means - scores(solved).mean(axis=0)))
        return result


def _weigh(bank: KernelBank, selection: Selection, title: str | None) -> tuple[np.ndarray, Fit]:
    """The kernels' weights, relative to a penalty of 1."""
    start = bank.labels.new_tensor(bank.untrained_weights(selection))
    changes = nn.ParameterList([torch.zeros_like(start)])

    def error() -> Tensor:
        lower = bank.system(start * changes[0].exp() @ bank.kernels, penalty=1).tril()
        inverse = torch.linalg.inv(lower + lower.tril(-1).T)
        return bank.unexplained(inverse @ bank.labels / inverse.diagonal()[:, None])

    result = fit(changes, lambda: [error()], lambda: error().item(), WEIGHING, title)
    return (start * changes[0].exp()).numpy(force=True), result


def _apply(matrices: list[Matrix], dense: np.ndarray) -> np.ndarray:
    for matrix in reversed(matrices):
        dense = matrix @ dense
    return dense


def _apply_transposed(matrices: list[Matrix], dense: np.ndarray) -> np.ndarray:
    return _apply([matrix.T for matrix in reversed(matrices)], dense)
