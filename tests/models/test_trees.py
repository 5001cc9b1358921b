import numpy as np
import pyarrow as pa
import pytest

import hinctl
from hinctl.features.peer_labels import choose_peer_labels
from hinctl.graph.selection import atomic
from hinctl.models.ridge import Ridge
from hinctl.models.trees import Trees
from tests.support import QUICK

SCHEMA = "tables: {t: {key: id, columns: {a: number, b: number, c: category}}}\ntask: "


def rows(count=600):
    """Each label depends on two numbers together, and on whether one is missing."""
    lines = ["id,a,b,c,product,two,three,twelve,tags"]
    for row, (a, b) in enumerate(np.random.default_rng(0).normal(size=(count, 2)).round(3)):
        value = b if row % 9 == 0 else a * b
        two, three = "np"[int(value > 0)], "nzp"[int(value > -0.2) + int(value > 0.2)]
        labels = f"{value},{two},{three},{row % 6}{'np'[int(b > 0)]},{two}|{'uv'[int(b > 2 * a)]}"
        lines += [f"{row},{a if row % 9 else ''},{b},c{row % 6},{labels}"]
    return "\n".join(lines)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("task", ["t.product", "t.two", "t.three", "t.twelve", 't.tags, sep: "|"'])
def test_trees_learn_each_kind_of_label_and_refit(build, here, task):
    build(SCHEMA + f"{{predict: {task}}}", t=rows())
    hinctl.train(model="trees", settings={"leaves": 8, "epochs": 150, "rate": 0.1}, refit=True)
    metrics = hinctl.evaluate("teacher.model")["metrics"]["test"]
    assert metrics.get("r2", metrics.get("accuracy")) > 0.75


def test_trees_read_raw_numbers(build, here):
    """The mean is no missing value, and one outlier does not merge the rest."""
    draw = np.random.default_rng(0)
    a, b = draw.choice([-1, 0, 1, np.nan], 900), np.append(draw.integers(100, size=899), 1e13)
    build(
        SCHEMA + "{predict: t.y}", t=pa.table({"id": range(900), "a": a, "b": b, "c": b * 0, "y": (a == 0) & (b > 50)})
    )
    assert hinctl.train(model="trees")["metrics"]["valid"]["accuracy"] > 0.98


def test_trees_join_a_recommended_teacher_and_their_student_keeps_up(build, here, tmp_path):
    build(SCHEMA + "{predict: t.product}", t=rows())
    (tmp_path / "refined.yaml").write_text("depth: 0\nnodes: {t/numbers: true}\nteacher: {model: ridge, trees: true}")
    assert hinctl.train(model="ridge")["metrics"]["valid"]["r2"] < 0.2
    # A setting of a model that the search did not choose is no error.
    assert "trees" in hinctl.train(settings={"lr": 0.1})["model"]
    taught = hinctl.evaluate("teacher.model")["metrics"]["test"]["r2"]
    hinctl.distill(settings={"made_up_rows": 8000})
    assert hinctl.evaluate("student.model")["metrics"]["test"]["r2"] > taught - 0.05 > 0.6


def test_the_default_is_not_behind_its_baseline_and_drops_a_member_that_fails(build, here, monkeypatch, caplog):
    def fail(*_):
        raise np.linalg.LinAlgError("the matrix is singular")

    build(SCHEMA + "{predict: t.product}", t=rows())
    monkeypatch.setattr(Ridge, "fit", fail)
    assert "ridge" not in hinctl.train(settings={f"srgcn.{key}": value for key, value in QUICK.items()})["model"]
    assert "ridge failed, and is left out: the matrix is singular" in caplog.text
    result = hinctl.evaluate("teacher.model", baselines=True)
    assert result["metrics"]["valid"]["r2"] >= result["baselines"]["boosting"]["metrics"]["valid"]["r2"] - 1e-6 > 0.6
    monkeypatch.setattr(Trees, "fit", fail)
    assert hinctl.train(settings={"srgcn.epochs": 2})["model"] == "srgcn"


def test_no_training_row_reads_its_own_label_or_its_groups(build):
    """Labels are random, and alike within a group. Only a split that ignores the groups lets the group tell them."""
    groups = np.repeat(np.arange(200), 4)
    table = pa.table({"id": range(800), "c": groups, "y": np.random.default_rng(0).integers(2, size=200)[groups]})
    schema = "tables: {t: {key: id, columns: {c: category}}}\ntask: {predict: t.y, split: %s}"
    found = []
    for split in ("{group: []}", "{group: c}"):
        task = build(schema % split, t=table).task()
        found.append(len(choose_peer_labels(task.graph, atomic(task.graph.manifest), task.train, task.valid, 0)))
    assert found == [1, 0]
