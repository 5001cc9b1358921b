from functools import reduce

import numpy as np
import pytest
import torch

import hinctl
from hinctl.graph.selection import Selection
from hinctl.models import ridge
from tests.support import QUICK, as_dense, random_graph


@pytest.mark.parametrize("seed", range(5))
def test_equals_dense_ridge_regression(monkeypatch, seed):
    graph, selection = random_graph(seed), Selection(("a", "d"), ("ta", "tt"), 2)
    model = ridge.Ridge(graph, selection, ridge.RidgeSettings())
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(model.coefficients)).astype(np.float32)
    monkeypatch.setattr(model, "_weigh", lambda *_: weights)
    monkeypatch.setattr(ridge, "TOLERANCE", 1e-5)
    monkeypatch.setattr(ridge, "MIN_SHARE", -1)
    model.learn(graph, graph.train, graph.valid, None)

    view, train = model.view(graph, np.arange(graph.sizes["t"])), graph.train
    features = np.hstack(
        [
            reduce(np.matmul, map(as_dense, each)) * weight**0.5
            for each, weight in zip(view.chains, weights, strict=True)
        ]
    )
    features -= features[train.rows].mean(axis=0)
    known, means = features[train.rows], train.classes.mean(axis=0)
    solved = np.linalg.solve(known.T @ known + np.eye(known.shape[1]), known.T @ (train.classes - means))
    with torch.no_grad():
        np.testing.assert_allclose(model(view), features @ solved + means, atol=2e-3)


@pytest.mark.parametrize(("model", "settings"), [("ridge", {}), ("srgcn,ridge", QUICK)])
def test_scores_unseen_rows_and_teaches(in_shop, model, settings):
    trained = hinctl.train(model=model, settings=settings)
    metrics = hinctl.evaluate("teacher.model")["metrics"]
    assert metrics["valid"] == trained["metrics"]["valid"]
    assert min(metrics[part]["accuracy"] for part in ("test_seen", "test_unseen")) > 0.65
    assert hinctl.distill(settings={"made_up_rows": 0})["metrics"]["valid"]["accuracy"] > 0.65
