"""Scores that a person can act on, through the verbs."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

import hinctl
from hinctl.runtime.student import StudentPredictor
from tests.support import BRIEF

SCHEMA = "tables: {t: {key: id, columns: {x: number, z: number}}}\ntask: {predict: t.y, %s}"


@pytest.fixture
def compile_with(build, tmp_path, monkeypatch):
    def compiled(label_of, count, task=""):
        draw = np.random.default_rng(0)
        x, z = draw.normal(size=(2, count))
        build(SCHEMA % task, t=pa.table({"id": range(count), "x": x, "z": z, "y": label_of(x, z, draw)}))

    monkeypatch.chdir(tmp_path)
    return compiled


def predictions(model):
    hinctl.predict(model, "t.parquet")
    return pd.read_csv("predictions.csv")["prediction"]


def test_a_rare_class_is_flagged_and_its_few_rows_are_mentioned(compile_with):
    compile_with(lambda x, z, draw: np.where(draw.random(len(x)) < expit(1.4 * x - 5.5), "fraud", "ok"), 8000)
    hinctl.train(model="ridge")
    hinctl.distill(settings={"made_up_rows": 2000})
    for model in ("teacher.model", "student.model"):
        result = hinctl.evaluate(model)
        assert result["headline"]["metric"] == "average_precision"
        assert f"{result['positives']['test_unseen']} in test_unseen" in result["notes"][-1]
        assert result["metrics"]["test"]["recall"] > 0
        assert 0.002 < (predictions(model) == "fraud").mean() < 0.1


@pytest.mark.parametrize("model", ["srgcn", "ridge", "trees"])
@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_a_heavy_tail_beats_its_constant_and_is_never_negative(compile_with, metric, model):
    compile_with(lambda x, z, draw: np.exp(5 + 1.2 * x + 0.7 * draw.normal(size=len(x))), 2000, f"metric: {metric}")
    hinctl.train(model=model)
    hinctl.distill(settings={"made_up_rows": 3000})
    result = hinctl.evaluate("student.model")
    assert (result["headline"]["metric"], result["baseline"]["name"]) == (
        metric,
        "median" if metric == "mae" else "mean",
    )
    assert result["metrics"]["test"][metric] < 0.9 * result["baseline"]["metrics"]["test"][metric]
    assert hinctl.export("student.model")["difference"] < 1e-3
    assert predictions("student.onnx").min() >= 0


def test_the_schema_names_the_positive_class(compile_with):
    compile_with(lambda x, z, draw: np.where(x + draw.normal(size=len(x)) > 0, "bad", "good"), 600, "positive: bad")
    hinctl.train(model="ridge")
    assert hinctl.evaluate("teacher.model")["positive"] == "bad"
    hinctl.predict("teacher.model", "t.parquet", threshold=0.9)
    assert (pd.read_csv("predictions.csv")["prediction"] == "bad").mean() < 0.3


def test_a_metric_of_another_kind_of_task_is_refused(compile_with):
    with pytest.raises(hinctl.InputError, match=r"task\.metric: this task has no 'mae'"):
        compile_with(lambda x, z, draw: x + draw.normal(size=len(x)) > 0, 100, "metric: mae")


def test_a_small_table_is_cross_validated_and_set_against_its_best_baseline(compile_with):
    compile_with(lambda x, z, draw: x + draw.normal(size=len(x)) > 0, 300)
    crossed = hinctl.train(model="ridge")["cross_validated"]
    low, high = crossed["intervals"]["accuracy"]
    # No model can do better than 75%.
    assert low < 0.75 < high < low + 0.15
    result = hinctl.evaluate("teacher.model", baselines=True)
    best = result["differences"]["baseline"]
    assert (result["cross_validated"], best in result["baselines"]) == (crossed, True)
    lead = result["metrics"]["test"]["roc_auc"] - result["baselines"][best]["metrics"]["test"]["roc_auc"]
    assert result["differences"]["metrics"]["test"]["roc_auc"] == pytest.approx(lead)
    paired, alone = (found["intervals"]["test"]["roc_auc"] for found in (result["differences"], result))
    assert np.diff(paired) < np.diff(alone)


def test_a_nearly_perfect_score_names_its_inputs(compile_with, caplog):
    compile_with(lambda x, z, draw: x + draw.normal(0, 0.1, len(x)) > 0, 1000)
    assert hinctl.train(model="ridge")["telling_inputs"] == ["x"]
    assert "nearly perfect" in caplog.text


def test_a_student_is_judged_by_what_is_deployed(compile_with, monkeypatch):
    compile_with(lambda x, z, draw: x + draw.normal(0, 0.5, len(x)) > 0, 600)
    hinctl.train(model="ridge")
    hinctl.distill(settings=BRIEF | {"epochs": 30})
    assert hinctl.evaluate("student.model")["metrics"]["test"]["roc_auc"] > 0.85
    run = StudentPredictor.run
    monkeypatch.setattr(StudentPredictor, "run", lambda self, feed: run(self, feed | {"x": -feed["x"]}))
    assert hinctl.evaluate("student.model")["metrics"]["test"]["roc_auc"] < 0.2
