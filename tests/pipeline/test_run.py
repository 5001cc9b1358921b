import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hinctl
from hinctl.pipeline.cache import Cache
from hinctl.pipeline.tables import files_read
from hinctl.schema.models import Schema
from tests.support import write_tables

RECIPE = """
tables: tables
refine: false
train: {model: srgcn, set: {epochs: 20, width: 8, lr: 0.05}}
distill: {set: {epochs: 5, width: 32, made_up_rows: 4000}}
report: false
gates:
  - {metric: accuracy, split: test, least: 0.9, drop: 0.1}
"""
SCHEMA = "tables: {t: {key: id, columns: {x: category}}}\ntask: {predict: t.y}"
ROWS = "id,x,y\n" + "".join(f"{row},{'pqrs'[row % 4]},{'aabb'[row % 4 if row % 29 else 0]}\n" for row in range(200))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_tables(folder / "tables", {"t": ROWS, "schema.yaml": SCHEMA})
    (folder / "r.yaml").write_text(RECIPE)
    return folder, hinctl.run(folder / "r.yaml", output=folder / "runs" / "r")


@pytest.fixture
def project(first_run, tmp_path, monkeypatch):
    """A copy, in another place and with other file times, of a project that has been run once."""
    shutil.copytree(first_run[0], tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def ran(**options):
    return [stage["stage"] for stage in hinctl.run("r.yaml", **options)["stages"] if not stage["cached"]]


def published():
    return {file.name: file.read_bytes() for file in Path("runs/r/published").iterdir()}


def test_a_run_records_and_publishes(first_run):
    folder, result = first_run
    run = folder / "runs" / "r"
    assert [gate["outcome"] for gate in result["gates"]] == ["passed", "skipped"]
    assert json.loads((run / "run.json").read_text()) | {"output": str(run)} == result
    assert f"{result['metrics']['test']['accuracy']:.4f}" in (run / "summary.md").read_text()
    assert (
        result["metrics"]
        == hinctl.evaluate(run / "published/student.model", hin=run / result["files"]["graph"])["metrics"]
    )
    assert hinctl.load(run / "published" / "student.onnx").predict({"x": "s"})["prediction"] == "b"


def test_an_unchanged_rerun_computes_nothing_and_imports_no_torch(project):
    command = [sys.executable, "-X", "importtime", "-m", "hinctl", "run", "r.yaml", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(stage["cached"] for stage in json.loads(done.stdout)["stages"])
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_only_what_follows_a_change_runs_again(project):
    assert ran(settings={"distill.set.width": 33}) == ["distill", "evaluate", "export"]
    assert ran() == []
    (project / "tables" / "t.csv").write_text(ROWS.replace(",", ";"))
    assert ran() == ["atomize"]
    (project / "tables" / "t.csv").write_text(ROWS.replace("\n7,s,b", "\n7,s,a"))
    assert {"atomize", "train", "distill", "evaluate"} <= set(ran())


def test_a_damaged_entry_is_made_again(project):
    next(project.glob("runs/r/cache/export-*/student.onnx")).write_bytes(b"cut")
    before = published()["student.onnx"]
    assert ran() == ["export"]
    assert published()["student.onnx"] == before


def test_a_failed_gate_says_by_how_much_and_publishes_nothing(project):
    before = published()
    (project / "r.yaml").write_text(RECIPE + "  - {metric: size, most: 1kB}")
    done = subprocess.run([sys.executable, "-m", "hinctl", "run", "r.yaml", "--json"], capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["published"]) == (1, "failed", [])
    assert f"missed by {result['costs']['size'] - 1000:,.0f} bytes" in done.stderr
    assert published() == before
    shutil.rmtree("runs/r/published")
    with pytest.raises(hinctl.GateFailure, match="student size"):
        hinctl.run("r.yaml")
    assert not Path("runs/r/published").exists()


def test_a_drop_is_from_the_last_run_that_passed(project):
    record = json.loads(Path("runs/r/published/run.json").read_text())
    record["scores"]["student"]["test"]["accuracy"][0] += 0.3
    Path("runs/r/published/run.json").write_text(json.dumps(record))
    for settings in ({}, {}, {"gates.0.since": "runs/r/run.json"}):
        with pytest.raises(hinctl.GateFailure, match=r"drop in student test accuracy: 0\.3, .* missed by 0\.2"):
            hinctl.run("r.yaml", settings=settings)
    with pytest.raises(hinctl.InputError, match="did not pass"):
        hinctl.run("r.yaml", settings={"gates.0.since": shutil.copy("runs/r/run.json", "failed.json")})
    Path("runs/r/published/run.json").write_text(json.dumps(record | {"task": "classify t.z"}))
    with pytest.raises(hinctl.InputError, match=r"is about 'classify t\.z'"):
        hinctl.run("r.yaml")
    assert "t.z" in Path("runs/r/summary.md").read_text()


def test_a_drop_is_measured_on_the_same_rows_unless_the_old_model_learned_them(project):
    """New labels are noise, so both models do worse than the stored score."""
    noise = "".join(f"{row},{'pqrs'[row % 4]},{'ab'[row // 4 % 2]}\n" for row in range(200, 400))
    (project / "tables" / "t.csv").write_text(ROWS + noise)
    gate = {"metric": "accuracy", "split": "test", "drop": 0.05}
    stored = json.loads(Path("runs/r/published/run.json").read_text())["metrics"]["test"]["accuracy"]
    result = hinctl.run("r.yaml", settings={"gates": [gate]})
    assert result["metrics"]["test"]["accuracy"] < stored - 0.1
    assert f"on the same {result['rows']['test']} rows" in result["gates"][0]["message"]
    result = hinctl.run("r.yaml", settings={"gates": [gate | {"drop": 0.5}], "atomize.seed": 5})
    assert "by the stored score, on other rows: the earlier model was trained" in result["gates"][0]["message"]


@pytest.mark.parametrize(("old", "new", "reason"), [("pqrs", "tuvw", "'t.x' has changed"), ("ab", "cd", "classes")])
def test_a_drop_is_from_the_stored_score_if_the_old_model_cannot_know_the_rows(project, old, new, reason):
    (project / "tables" / "t.csv").write_text(ROWS.translate(str.maketrans(old, new)))
    (verdict,) = hinctl.run("r.yaml", settings={"gates": [{"metric": "accuracy", "split": "test", "drop": 1 / 2}]})[
        "gates"
    ]
    assert "by the stored score" in verdict["message"]
    assert reason in verdict["message"]


def test_a_stopped_run_claims_nothing_and_goes_on(project, monkeypatch):
    def stop(*arguments, **options):
        raise KeyboardInterrupt

    changed = {"train.set.epochs": 21}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("hinctl.verbs.distill.distill", stop)
        hinctl.run("r.yaml", settings=changed)
    assert json.loads(Path("runs/r/run.json").read_text())["status"] == "unfinished"
    assert ran(settings=changed)[0] == "distill"


def test_two_runs_in_one_folder_take_turns(project):
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda _: ran(settings={"distill.set.width": 34}), range(2)))
    assert sorted(both) == [[], ["distill", "evaluate", "export"]]


def test_seeds_share_a_search_that_names_its_own(project, inline):
    Path("runs/r/published/NOTES.md").write_text("mine")
    search = {"budget": 2, "tune": 0, "model": "srgcn", "set": {"epochs": 2, "width": 4}, "seed": 0}
    result = hinctl.run("r.yaml", settings={"refine": search, "seeds": [0, 1], "distill": False, "gates": []})
    stages = [stage["stage"] for stage in result["stages"]]
    assert (stages.count("refine"), stages.count("train")) == (1, 2)
    assert len(result["scores"]["teacher"]["test"]["accuracy"]) == 2
    assert sorted(published()) == ["NOTES.md", "atomic.hin", "refined.yaml", "run.json", "teacher.model"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "tables"}, "not a run folder"),
        ({"settings": {"export.tower": "zz"}}, "does not embed"),
        ({"settings": {"train.refit": "true", "gates.0.split": "valid"}}, "has learned the validation rows"),
        ({"settings": {"gates": ""}}, "has no value"),
        ({"data": "nowhere"}, "no tables at nowhere"),
        ({"settings": {"gates": {"metric": "rmse", "split": "test", "most": 1}}}, "this task has no rmse"),
        ({"settings": {"gates": {"metric": "accuracy", "split": "test", "drop": 0, "since": "old"}}}, "old is missing"),
        ({"settings": {"refine": {}, "distill.set.widht": 3}}, "Did you mean 'width'"),
    ],
)
def test_bad_input_is_refused_before_any_training(project, options, message):
    before = published(), sorted(project.glob("runs/r/cache/*-*"))
    with pytest.raises(hinctl.InputError, match=message):
        hinctl.run("r.yaml", **options)
    assert (published(), sorted(project.glob("runs/r/cache/*-*"))) == before


def test_every_file_that_a_table_may_read_is_watched(tmp_path):
    write_tables(tmp_path / "in", {"a": "x", "part-1": "x", "s.sqlite": "", "s.sqlite-wal": ""})
    write_tables(tmp_path / "out", {"b": "x", "c": "x", "unused": "x"})
    sources = {"p": "part-*.csv", "b": "../out/b.csv", "s": "s.sqlite#t"}
    tables = {name: {"source": source} for name, source in sources.items()} | {
        "q": {"sql": "FROM a WHERE x <> '' AND x IN (FROM '../out/c.csv')"}
    }
    files = files_read(tmp_path / "in", Schema(tables=tables, task={"predict": "p.y"}))
    names = {file.name for file in files if file.is_file()}
    assert names == {"a.csv", "part-1.csv", "b.csv", "c.csv", "s.sqlite", "s.sqlite-wal"}


def test_the_cache_keeps_a_few_old_entries(tmp_path):
    for setting in range(6):
        cache = Cache(tmp_path)
        cache.stage("train", setting, "", lambda output: {}, "train")
        cache.tidy()
    assert len(list(tmp_path.glob("train-*"))) == 4
