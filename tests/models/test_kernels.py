from functools import reduce

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from hinctl.data.examples import Examples
from hinctl.graph.path_features import path_features
from hinctl.graph.peers import peer_arcs, peer_step
from hinctl.graph.selection import Selection, atomic
from hinctl.models.gnn.operators.sparse import SparseMatrix
from hinctl.models.kernel_ridge import gram as kernels
from hinctl.models.kernel_ridge.bank import KernelBank
from tests.support import as_dense, graph_of, random_graph


def by_formula(chain, rows):
    features = reduce(np.matmul, [as_dense(matrix).astype(float) for matrix in chain])[rows]
    return (features - features.mean(axis=0)) @ (features - features.mean(axis=0)).T


@given(st.integers(0, 10_000))
def test_kernels_are_those_of_the_dense_features(seed):
    graph, rows = random_graph(seed), np.array([0, 1, 3])
    for term in path_features(graph, atomic(graph.manifest))[seed % 7 :: 7]:
        chain = term.chain(graph)
        np.testing.assert_allclose(kernels.kernel(chain, rows), by_formula(chain, rows), atol=1e-4)


def test_a_sketch_is_near_the_kernel(monkeypatch):
    monkeypatch.setattr(kernels, "MAX_EXACT_TERMS", 0)
    monkeypatch.setattr(kernels, "SKETCH_CHUNK_ENTRIES", 9000)
    chain = [sparse.random_array(shape, density=0.2, rng=0, dtype=np.float32).tocsr() for shape in ((9, 90), (90, 900))]
    exact, sketched = by_formula(chain, np.arange(9)), kernels.kernel(chain, np.arange(9)).numpy()
    assert 1e-3 < np.linalg.norm(sketched - exact) / np.linalg.norm(exact) < 0.3


@pytest.mark.parametrize("groups", [None, np.array([0, 0, 1, 2, 2, 2, 3, 1, 4])])
@pytest.mark.parametrize("differentiable", [False, True])
def test_leaving_out_equals_refitting(groups, differentiable):
    draw = np.random.default_rng(0)
    features, classes = draw.normal(size=(9, 4)).astype(np.float32), draw.random((9, 2)) < 0.5
    bank = KernelBank([[features]], Examples(np.arange(9), classes, groups), 0, torch.device("cpu"))
    features, labels = np.c_[features - features.mean(axis=0), np.ones(9)], classes - classes.mean(axis=0)
    squares, numbers = 0, np.arange(9) if groups is None else groups
    for out in (numbers == number for number in set(numbers)):
        weights = np.linalg.solve(features[~out].T @ features[~out] + np.eye(5), features[~out].T @ labels[~out])
        squares += np.square(labels[out] - features[out] @ weights).sum()
    error = bank.error(bank.kernels[0].clone().requires_grad_(differentiable))
    assert error.item() == pytest.approx(squares / np.square(labels).sum(), rel=1e-4)


def test_peers_leave_the_row_itself_out():
    shared, linked = [[1, 0], [1, 0], [1, 0], [0, 1]], np.diag([1, 0, 0], 1)
    graph = graph_of({"t": 4, "a": 2}, {"ta": ("t", "a", shared), "tt": ("t", "t", linked)})

    def peers(*edges):
        first, second = peer_step(graph, peer_arcs(graph, Selection(("a",), edges, 1)))
        return (first @ second).toarray()

    np.testing.assert_allclose(peers(), [[0, 0.5, 0.5, 0], [0.5, 0, 0.5, 0], [0.5, 0.5, 0, 0], [0] * 4], atol=1e-6)
    np.testing.assert_allclose(peers("tt")[0], [0, 0.8, 0.2, 0], atol=1e-6)


def test_a_masked_product_and_its_gradient():
    matrix = sparse.random_array((5, 4), density=0.6, rng=0, dtype=np.float32).tocsr()
    dense, mask = torch.randn(4, 3, requires_grad=True), torch.tensor([2.0, 0, 2, 0])
    products = (
        SparseMatrix(matrix, torch.device("cpu")).times(dense, mask),
        torch.tensor(matrix.toarray()) * mask @ dense,
    )
    torch.testing.assert_close(*([result, *torch.autograd.grad(result.sin().sum(), dense)] for result in products))
