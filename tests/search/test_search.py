from functools import reduce

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from hinctl.engine.kernels import chain, kernel, paths_and_origins
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import Selection, vanilla
from hinctl.search.finals import pick_finalists
from hinctl.search.genetic import evolve
from hinctl.search.sieve import Sieve, leave_one_out
from tests.support import as_dense, random_graph


@given(st.integers(0, 10_000))
def test_kernels_are_those_of_the_dense_features(seed):
    graph, rows = random_graph(seed), np.array([0, 1, 3])
    for path, origin in list(paths_and_origins(graph))[seed % 7 :: 7]:
        held = prepropagate(graph, origin)[path[-1].sender if path else "t"]
        features = reduce(np.matmul, [as_dense(matrix).astype(float) for matrix in (*(arc.mean for arc in path), held)])
        centred = features[rows] - features[rows].mean(axis=0)
        np.testing.assert_allclose(kernel(chain(graph, rows, (path, origin))), centred @ centred.T, atol=1e-4)


def test_leave_one_out_equals_refitting():
    torch.manual_seed(0)
    features, labels = torch.randn(9, 4).double(), torch.randn(9, 2).double()
    residuals = leave_one_out((features @ features.T + 0.5 * torch.eye(9)).tril(), labels)
    for row in range(9):
        others = features[torch.arange(9) != row]
        weights = torch.linalg.solve(others.T @ others + 0.5 * torch.eye(4), others.T @ labels[torch.arange(9) != row])
        torch.testing.assert_close(residuals[row], labels[row] - features[row] @ weights)


def test_the_sieve_tells_signal_from_noise(shop):
    sieve = Sieve(shop, 0, torch.device("cpu"))
    assert sieve.score(Selection(("word",), (), 0)) < 0.85
    assert sieve.score(Selection(("customer.city",), (), 0)) > 0.98
    # A customer's own identity says nothing about any other customer, and must not leak its label either.
    assert sieve.score(Selection(("customer",), (), 0)) > 0.98


def test_evolution_starts_at_vanilla_scores_each_candidate_once_and_improves(shop):
    wanted, calls = {"word", "tag", "order"}, []

    def score(selection):
        calls.append(selection)
        return len(wanted ^ set(selection.nodes))

    scores = evolve(shop.manifest, score, 500, seed=0)
    assert calls[0] == vanilla(shop.manifest).live(shop.manifest)
    assert len(calls) == len(scores) <= 500
    assert np.mean([scores[each] for each in calls[-50:]]) < np.mean([scores[each] for each in calls[:50]]) - 2


def test_finalists_are_not_near_copies():
    best, twin, other = (Selection(tuple(nodes), (), 0) for nodes in ("abc", "abcd", "xyz"))
    filler = {Selection((str(index),), (), 0): 9 for index in range(20)}
    assert pick_finalists({other: 3, twin: 2, best: 1, **filler}) == [best, other]
