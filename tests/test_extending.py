"""A column type, a teacher and a task, added by the steps in docs/architecture.md, go through every verb."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hinctl
from hinctl import columns, tasks
from hinctl.columns.base import Atoms
from hinctl.columns.number import Number
from hinctl.columns.plain import plain_text
from hinctl.features.inputs import inputs_of
from hinctl.graph.selection import atomic
from hinctl.models import registry
from hinctl.models.checks import check_model
from hinctl.models.model import Model
from hinctl.schema.models import COLUMN_SETTINGS, ROW_TASKS
from hinctl.tasks.regress import Regress
from tests.support import write_tables

GRADES = "ABCDEF"


class Grade(Number):
    """A letter, as its place among the grades."""

    def atomize(self, cells, reading):
        number = f"nullif(strpos('{GRADES}', {cells.text}), 0)::DOUBLE"
        return Atoms(number, number=number)

    def from_python(self, values, column):
        return np.array([GRADES.find(plain_text(value) or "?") + 1 or np.nan for value in values], np.float64)

    def example(self, draw, column, keys, encoder):
        return str(draw.choice(list(GRADES)))


class LeastSquares(Model):
    NAME = "squares"

    def numbers(self, graph, rows):
        blocks = [path.matrix(graph) for path in inputs_of(graph.manifest, graph.target, False) if not path.is_bag]
        return np.hstack([np.ones((graph.target_count, 1)), *blocks])[rows]

    def fit(self, train, valid, title=None):
        self.weights = np.linalg.lstsq(self.numbers(self.task.graph, train.rows), self.task.targets(train.labels))[0]

    def predict(self, graph, rows):
        return self.numbers(graph, rows) @ self.weights

    def save(self):
        return {"weights": self.weights}

    def load(self, arrays):
        self.weights = arrays["weights"]


class Stars(Regress):
    """A label such as *** is its number of stars."""

    KIND = "stars"
    METRICS = (*Regress.METRICS, "exact")
    HEADLINE = "exact"

    @classmethod
    def label_sql(cls, cells, known, sep):
        return f"length({cells.text})::DOUBLE"

    def metrics(self, predicted, labels, weights):
        is_exact = (predicted.scores.round() == labels)[:, 0]
        return super().metrics(predicted, labels, weights) | {"exact": weights @ is_exact / weights.sum(axis=1)}


@pytest.fixture
def extended(tmp_path, monkeypatch, inline):
    columns.register("grade", Grade(), settings={"bins"})
    registry.register(LeastSquares)
    tasks.register(Stars)
    draw = np.random.default_rng(0)
    grades, extra = draw.integers(6, size=300), draw.integers(3, size=300)
    rows = [f"{row},{GRADES[grades[row]]},{extra[row]},{'*' * (1 + grades[row] + extra[row])}" for row in range(300)]
    schema = "tables: {t: {key: id, columns: {g: grade, n: number}}}\ntask: {predict: t.y, kind: stars}"
    write_tables(tmp_path / "tables", {"t": "\n".join(["id,g,n,y", *rows]), "schema.yaml": schema})
    monkeypatch.chdir(tmp_path)
    yield
    del columns.COLUMN_TYPES["grade"], COLUMN_SETTINGS["grade"], registry.TEACHERS["squares"], tasks.TASKS["stars"]
    ROW_TASKS.remove("stars")


def test_each_verb(extended):
    hinctl.atomize("tables")
    assert hinctl.inspect("atomic.hin")["target"]["kind"] == "stars"
    task, whole, _ = tasks.load_for_evaluation(Path("atomic.hin"))
    check_model(lambda: LeastSquares(task, atomic(whole.manifest), LeastSquares.Settings()), task, whole)
    assert hinctl.refine(budget=4, model="squares")["teacher"]["model"] == "squares"
    assert hinctl.train(refit=True)["metrics"]["valid"]["exact"] == 1
    hinctl.distill(settings={"made_up_rows": 4000})
    result = hinctl.evaluate("student.model", baselines=True)
    assert min(result["metrics"]["test"]["exact"], result["baselines"]["boosting"]["metrics"]["test"]["exact"]) > 0.9
    hinctl.export("student.model")
    assert {"g", "n"} <= set(hinctl.export("teacher.model", format="features")["features"])
    for model in ("teacher.model", "student.onnx"):
        hinctl.predict(model, "tables")
        stars = pd.read_csv("tables/t.csv")["y"].str.len()
        assert (pd.read_csv("predictions.csv")["prediction"] - stars).abs().mean() < 0.3
    assert hinctl.load("student.onnx").predict({"g": "C", "n": 1})["prediction"] == pytest.approx(4, abs=0.5)
    assert list(hinctl.report(baselines=False)["worth"]) == ["t.g", "t.n"]


def test_a_recipe(extended):
    stages = {"refine": False, "train": {"model": "squares"}, "distill": False, "report": False}
    gates = [{"metric": "exact", "split": "test", "least": 0.99}]
    Path("recipe.yaml").write_text(json.dumps({"tables": "tables", "gates": gates, **stages}))
    assert hinctl.run("recipe.yaml")["gates"][0]["outcome"] == "passed"
