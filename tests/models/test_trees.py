from unittest.mock import patch

import numpy as np
import pytest
import torch

import hinctl
from hinctl.graph.flat import FlatTable
from hinctl.graph.selection import vanilla
from hinctl.models.boosting import Boosting
from hinctl.models.config import ModelConfig

SCHEMA = "tables: {t: {key: id, columns: {a: number, b: number, c: category}}}\ntask: "


def rows(count=600):
    """Each label depends on two numbers together, and on whether one is missing."""
    lines = ["id,a,b,c,product,two,three,tags"]
    for row, (a, b) in enumerate(np.random.default_rng(0).normal(size=(count, 2)).round(3)):
        value = b if row % 9 == 0 else a * b
        two, three = "np"[int(value > 0)], "nzp"[int(value > -0.2) + int(value > 0.2)]
        lines += [f"{row},{a if row % 9 else ''},{b},{'xyz'[row % 3]},{value},{two},{three},{two}|{'uv'[int(b > a)]}"]
    return "\n".join(lines)


@pytest.mark.parametrize("task", ["t.product", "t.two", "t.three", 't.tags, sep: "|"'])
def test_the_stored_forest_answers_as_scikit_learn_does(build, task):
    graph, config = (
        build(SCHEMA + f"{{predict: {task}}}", t=rows()).graph(),
        ModelConfig.named("trees").changed({"epochs": 25}),
    )
    with patch.object(Boosting, "scores", autospec=True, side_effect=Boosting.scores) as asked:
        trained = config.fit(graph, vanilla(graph.manifest), (graph.train, graph.valid), 0, "cpu")["trees"]
    loaded, everyone = config.build(graph, trained.selection), np.arange(graph.target_count)
    loaded.load_state_dict(trained.state_dict())
    wanted = asked.call_args.args[0].scores(graph, everyone).float()
    assert wanted.std(dim=0).max() > 0.1
    torch.testing.assert_close(loaded.scores(graph, everyone), wanted, atol=1e-5, rtol=1e-5)


def test_trees_join_the_default_teacher_where_numbers_interact(build, tmp_path, monkeypatch):
    build(SCHEMA + "{predict: t.product}", t=rows())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "refined.yaml").write_text("depth: 0\nnodes: {t/numbers: true}\nteacher: {model: ridge, trees: true}")
    assert hinctl.train(model="ridge")["metrics"]["valid"]["r2"] < 0.2
    assert hinctl.train(refit=True)["model"] == "ridge,trees"
    assert hinctl.evaluate("teacher.model")["metrics"]["test"]["r2"] > 0.6
    hinctl.distill(settings={"made_up_rows": 8000})
    assert hinctl.evaluate("student.model")["metrics"]["test"]["r2"] > 0.6


def test_the_flat_table_joins_parents_and_averages_children(build):
    graph = build(
        """
        tables:
          t: {key: id, columns: {p: {ref: p}}}
          p: {key: id, columns: {n: number}}
          c: {columns: {t: {ref: t}, n: number}}
        task: {predict: t.y, split: {column: part}}
        """,
        t="id,p,y,part\n1,u,a,train\n2,v,b,train\n3,,a,train\n4,u,b,valid",
        p="id,n\nu,0\nv,2",
        c="t,n\n1,0\n1,0\n2,2\n2,2",
    ).graph()
    features, _ = FlatTable.fitted(graph, graph.train.rows, 0, is_whole=True).of(graph, np.arange(3))
    count = np.log1p(2) / 2
    np.testing.assert_allclose(features, [[-1, count, -1], [1, count, 1], [np.nan] * 3], rtol=1e-6)
