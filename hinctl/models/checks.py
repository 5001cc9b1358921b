"""The check that every model must pass, for tests of hinctl's own and of those that users add."""

from collections.abc import Callable

import numpy as np
import torch

from hinctl.graph.hin import Graph
from hinctl.models.model import Model
from hinctl.tasks import Task


def check_model(build: Callable[[], Model], task: Task, whole: Graph) -> None:
    """`build` makes an untrained model for `task`, and `whole` is its graph with unseen rows. Raises AssertionError."""

    def trained() -> Model:
        torch.manual_seed(0)
        model = build()
        model.fit(task.train, task.valid)
        return model

    graph = task.graph
    rows = np.arange(graph.target_count)
    model = trained()
    assert model.supports(type(task)), "it has to support a task that it can fit"
    assert min(model.memory(task, model.selection, model.settings).values()) >= 0, "its memory cannot be negative"
    outputs = model.predict(graph, rows)
    assert isinstance(outputs, np.ndarray) and outputs.ndim == 2, "predict has to give a matrix"
    assert len(outputs) == len(rows), "predict has to give a row for each row"
    assert np.isfinite(outputs).all() and np.ptp(outputs, axis=0).any(), "its outputs have to be finite, and to vary"
    assert np.isfinite(task.loss(model, task.valid)), "its task has to be able to judge it"

    def check_same(others: np.ndarray, wanted: np.ndarray, rule: str) -> None:
        np.testing.assert_allclose(others, wanted, atol=1e-3 * outputs.std(), err_msg=rule)

    check_same(model.predict(graph, rows[::3]), outputs[::3], "a row's output must not depend on those beside it")
    check_same(trained().predict(graph, rows), outputs, "the same seed has to give the same model")
    torch.manual_seed(1)
    loaded = build()
    loaded.load({name: np.array(array) for name, array in model.save().items()})
    check_same(loaded.predict(graph, rows), outputs, "load has to restore all that save gave")
    assert np.isclose(task.loss(loaded, task.valid), task.loss(model, task.valid), 1e-3), "load has to restore its loss"
    with_unseen = model.predict(whole, np.arange(whole.target_count))
    assert len(with_unseen) == whole.target_count and np.isfinite(with_unseen).all(), "it has to score unseen rows"
    embeddings = model.embed(graph, rows)
    assert embeddings is None or len(embeddings) == len(rows), "embed has to give a row for each row, or None"
    assert model.refitted(None).predict(graph, rows).shape == outputs.shape, "it has to be able to refit"
