"""Files that a released hinctl wrote open whole, and give the answers that they gave then."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hinctl
from tests.support import BRIEF

ARCHIVE = Path(__file__).with_name("format-1.tar.xz")
with tarfile.open(ARCHIVE) as archive:
    MODELS = [name[2:] for name in archive.getnames() if name.endswith((".model", ".onnx")) and "/run/" not in name]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def in_release(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_same_answers(name, tmp_path):
    model, output = Path(name), tmp_path / "answers.parquet"
    hin = model.with_name("atomic.hin")
    rows, top = ("tables", 3) if name.startswith("link") and model.suffix == ".model" else ("new", None)
    hinctl.predict(model, rows, hin=None if "student" in name else hin, top=top, output=output)
    then, now = pq.read_table(f"{name}.parquet"), pq.read_table(output)
    assert now.column_names == then.column_names
    for before, after in zip(then.columns, now.columns, strict=True):
        if pa.types.is_string(before.type):
            assert after.to_pylist() == before.to_pylist()
        else:
            np.testing.assert_allclose(after.to_pylist(), before.to_pylist(), rtol=1e-4, atol=1e-4)
    assert hinctl.inspect(model)["format_version"] == 1
    if model.suffix == ".model":
        metrics = hinctl.evaluate(model, hin=hin)["metrics"]
        for part, scores in json.loads(Path("scores.json").read_text())[name].items():
            assert {metric: metrics[part][metric] for metric in scores} == pytest.approx(scores, abs=1e-3, rel=1e-3)


def test_a_graph_selection_and_teacher_go_on_through_the_later_verbs(tmp_path):
    hin, student = "classify/atomic.hin", tmp_path / "student.model"
    kept = hinctl.inspect("classify/refined.yaml")
    trained = hinctl.train(hin, selection="classify/refined.yaml", output=tmp_path / "teacher.model")
    assert set(trained["selection"]["nodes"]) == {name for name, is_on in kept["nodes"].items() if is_on}
    hinctl.distill(hin, teacher="classify/average.model", output=student, settings=BRIEF)
    assert hinctl.predict(student, "new", output=tmp_path / "new.csv")["rows"] == 12
    assert hinctl.export("classify/student-keys.model", output=tmp_path / "again.onnx")["difference"] < 1e-4


def test_a_drop_is_measured_from_a_released_run():
    before = json.loads(Path("run/run.json").read_text())["metrics"]["test"]["accuracy"]
    result = hinctl.run("recipe.yaml", output="run")
    assert result["gates"][0]["value"] == pytest.approx(before - result["metrics"]["test"]["accuracy"])
