import numpy as np

from hinctl.graph.sampling import sampled
from hinctl.graph.selection import Selection
from tests.support import graph_of


def test_keeps_at_most_the_fan_out_and_favours_no_edge():
    graph = graph_of({"t": 3, "a": 7}, {"ta": ("t", "a", [range(1, 8), [1, 1, 0, 0, 0, 0, 0], [1] * 7])})
    draw = np.random.default_rng(0)
    drawn = np.array(
        [sampled(graph, Selection((), ("ta",), 1), np.arange(2), 3, draw).arcs[0].weights.toarray() for _ in range(400)]
    )
    assert ((drawn > 0).sum(axis=2) == [3, 2, 0]).all()
    np.testing.assert_allclose(drawn[:, 0].mean(axis=0), np.arange(1, 8) * 3 / 7, rtol=0.2)
