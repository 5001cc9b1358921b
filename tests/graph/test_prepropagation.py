import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hinctl.graph.prepropagation import HUB_SIZE, prepropagate
from tests.support import as_dense, graph_of, random_graph


def by_definition(graph, origin):
    reached = {origin: np.eye(graph.sizes[origin])}
    for _ in graph.sizes:
        terms = {}
        for arc in graph.arcs:
            if arc.sender in reached and arc.receiver not in (*reached, *graph.dense_types):
                weights = as_dense(arc.weights).astype(float)
                if not arc.is_dense:
                    weights *= (weights != 0).sum(1, keepdims=True) / np.abs(weights).sum(1, keepdims=True).clip(1e-30)
                terms.setdefault(arc.receiver, []).append(weights[:, :, None] * reached[arc.sender])
        for name, of_type in terms.items():
            stacked = np.concatenate(of_type, axis=1).round(5)
            reached[name] = np.where(stacked.max(1) >= -stacked.min(1), stacked.max(1), stacked.min(1))
    return reached


@given(st.integers(0, 10_000), st.sampled_from("tabd"))
def test_matches_the_definition(seed, origin):
    graph = random_graph(seed)
    propagated, expected = prepropagate(graph, origin), by_definition(graph, origin)
    assert propagated.keys() == expected.keys()
    for name in propagated:
        np.testing.assert_allclose(as_dense(propagated[name]), expected[name], atol=1e-4)


def test_tied_paths_are_both_heard():
    graph = graph_of(
        {"t": 2, "team": 3},
        {"home": ("t", "team", [[1, 0, 0], [0, 1, 0]]), "away": ("t", "team", [[0, 1, 0], [0, 1, 0]])},
    )
    assert prepropagate(graph, "team")["t"].toarray().tolist() == [[1, 1, 0], [0, 1, 0]]


def test_a_hub_hears_but_does_not_relay():
    many = HUB_SIZE + 1
    # All but the last row of each table are in country 0.
    country = np.eye(2)[[0] * many + [1]]
    graph = graph_of(
        {"t": many + 1, "shop": many + 1, "country": 2},
        {"a": ("t", "country", country), "b": ("shop", "country", country)},
    )
    propagated = prepropagate(graph, "shop")
    assert propagated["country"].sum(axis=1).tolist() == [many, 1]
    assert list(zip(*propagated["t"].nonzero(), strict=True)) == [(many, many)]
