from functools import reduce

import numpy as np
import pytest

import hinctl
from hinctl.graph.selection import Selection
from hinctl.models import ridge
from tests.support import QUICK, as_dense, random_graph, task_on


@pytest.mark.parametrize("seed", range(5))
def test_equals_dense_ridge_regression(monkeypatch, seed):
    graph, selection = random_graph(seed), Selection(("a", "d"), ("ta", "tt"), 2)
    task = task_on(graph)
    model = ridge.Ridge(task, selection, ridge.RidgeSettings())
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(model.coefficients)).astype(np.float32)
    monkeypatch.setattr(model, "_weigh", lambda *_: weights)
    monkeypatch.setattr(ridge, "TOLERANCE", 1e-5)
    monkeypatch.setattr(ridge, "MIN_SHARE", -1)
    model.fit(task.train, task.valid)

    train, weighted = task.train, zip(model.chains(graph), weights, strict=True)
    features = np.hstack([reduce(np.matmul, map(as_dense, chain)) * weight**0.5 for chain, weight in weighted])
    features -= features[train.rows].mean(axis=0)
    known, means = features[train.rows], train.labels.mean(axis=0)
    solved = np.linalg.solve(known.T @ known + np.eye(known.shape[1]), known.T @ (train.labels - means))
    logits = model.predict(graph, np.arange(graph.target_count))
    np.testing.assert_allclose(logits, features @ solved + means, atol=2e-3)


@pytest.mark.parametrize(("model", "settings"), [("ridge", {}), ("srgcn,ridge", QUICK)])
def test_scores_unseen_rows_and_teaches(in_shop, model, settings):
    trained = hinctl.train(model=model, settings=settings)
    metrics = hinctl.evaluate("teacher.model")["metrics"]
    assert metrics["valid"] == trained["metrics"]["valid"]
    assert min(metrics[part]["accuracy"] for part in ("test_seen", "test_unseen")) > 0.65
    assert hinctl.distill(settings={"made_up_rows": 0})["metrics"]["valid"]["accuracy"] > 0.65
