"""New rows bring new parents. The printed score has to be the one that they get."""

import logging
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import hinctl
from hinctl.runtime import staged
from hinctl.schema_inference import label_owner
from hinctl.tasks import load_for_evaluation

SCHEMA = """
tables:
  loan: {key: id, columns: {account_id: {ref: account}, amount: number}}
  account: {key: id, columns: {risk: number, kind: category, tags: {type: set, sep: "|"}, town_id: {ref: town}}}
  town: {key: id, columns: {wealth: number}}
  payment: {columns: {account_id: {ref: account}, size: number}}
task: {predict: loan.bad}
"""


def bank(prefix, count, seed):
    """A loan's label follows its account's number, category and set, its town, and its account's payments."""
    draw = np.random.default_rng(seed)
    names = np.array([f"{prefix}{number}" for number in range(count)])
    risk, spending, wealth = draw.normal(size=(3, count))
    kinds, tags, towns = draw.integers(30, size=count), draw.integers(20, size=(count, 2)), np.arange(count) // 2
    score = risk + spending + wealth[towns] + 2 * (kinds % 2) + (tags % 2).sum(axis=1) + draw.normal(0, 0.4, count)
    loan = {"id": "L" + names, "account_id": names, "amount": draw.integers(99, size=count), "bad": score > 2}
    account = {"id": names, "risk": risk, "kind": [f"k{kind}" for kind in kinds], "town_id": "T" + names[towns]}
    return {
        "loan": pd.DataFrame(loan),
        "account": pd.DataFrame(account | {"tags": [f"a{one}|b{other}" for one, other in tags]}),
        "town": pd.DataFrame({"id": "T" + names, "wealth": wealth})[: count // 2],
        "payment": pd.DataFrame({"account_id": names.repeat(3), "size": spending.repeat(3) + draw.random(3 * count)}),
    }


def write(folder, tables):
    folder.mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


OLD, NEW = bank("A", 1500, 0), bank("B", 600, 1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("bank")):
        (write(Path("tables"), OLD) / "schema.yaml").write_text(SCHEMA)
        write(Path("new"), NEW)
        hinctl.atomize("tables", unseen=0.5)
        hinctl.train(model="trees,ridge", selection="atomic")
        headline = hinctl.distill(settings={"made_up_rows": 10_000})["headline"]
        hinctl.export("student.model")
    return folder, headline


@pytest.fixture(autouse=True)
def in_bank(trained, monkeypatch):
    monkeypatch.chdir(trained[0])


def chances(model, rows):
    result = hinctl.predict(model, rows)
    return pd.read_csv("predictions.csv")["p_True"], result


@pytest.mark.parametrize("model", ["teacher.model", "student.model"])
def test_validation_and_unseen_rows_score_as_new_ones_do(model, trained):
    found, result = chances(model, "new")
    outside = roc_auc_score(NEW["loan"]["bad"], found)
    assert outside > 0.94
    assert (result["unknown"], result["unused"], result["warnings"]) == ({}, [], [])
    printed = hinctl.evaluate(model)
    for part in ("valid", "test_seen", "test_unseen"):
        assert printed["metrics"][part]["roc_auc"] == pytest.approx(outside, abs=0.03)
    assert printed["headline"]["part"] == trained[1]["part"] == "test_unseen"


def test_a_large_database_stores_its_unseen_rows_alone_and_scores_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("hinctl.compiler.raw_rows.MAX_ROWS", 100)
    hinctl.atomize("tables", unseen=0.5, output=tmp_path / "large.hin")
    assert hinctl.inspect(tmp_path / "large.hin")["is_large"]
    large, small = (
        hinctl.evaluate("student.model", hin=hin)["metrics"] for hin in (tmp_path / "large.hin", "atomic.hin")
    )
    for part in small:
        assert large[part]["log_loss"] == pytest.approx(small[part]["log_loss"], abs=1e-4)


def test_an_unseen_row_takes_the_parents_that_only_it_has():
    task, whole, _ = load_for_evaluation(Path("atomic.hin"))
    hidden = {name: set(whole.keys[name][task.graph.sizes[name] :].to_pylist()) for name in OLD}
    assert hidden["account"] == {key[1:] for key in hidden["loan"]}
    by_town = OLD["account"].assign(hidden=OLD["account"]["id"].isin(hidden["account"])).groupby("town_id")["hidden"]
    assert hidden["town"] == set(by_town.all()[by_town.all()].index) != set()
    assert len(hidden["payment"]) == 3 * len(hidden["account"])


@pytest.mark.parametrize("model", ["teacher.model", "student.onnx"])
def test_a_known_parent_is_as_training_knew_it_unless_it_is_given(model, tmp_path):
    task = load_for_evaluation(Path("atomic.hin"))[0]
    loans = OLD["loan"][OLD["loan"]["id"].isin(task.graph.keys["loan"].to_pylist())][:50]
    alone, _ = chances(model, write(tmp_path / "alone", {"loan": loans}))
    same, _ = chances(model, write(tmp_path / "same", OLD | {"loan": loans}))
    np.testing.assert_allclose(alone, same, atol=1e-5)
    riskier = OLD["account"].assign(risk=OLD["account"]["risk"] + 2)
    changed, _ = chances(model, write(tmp_path / "changed", {"loan": loans, "account": riskier}))
    assert changed.mean() > alone.mean() + 0.1


@pytest.mark.parametrize("model", ["teacher.model", "student.onnx"])
def test_missing_parents_and_unused_tables_are_reported(model, tmp_path):
    _, result = chances(model, write(tmp_path / "rows", {"loan": NEW["loan"], "acount": NEW["account"]}))
    assert (result["unknown"], result["unused"]) == ({"loan.account_id": 600}, ["acount.csv"])
    assert [(warning["column"], warning["problem"]) for warning in result["warnings"]] == [("account_id", "unknown")]


@pytest.mark.parametrize("model", ["teacher.model", "student.onnx"])
def test_a_table_that_is_left_out_farther_away_is_reported_too(model, tmp_path, caplog):
    def without(name):
        return chances(model, write(tmp_path / name, {other: NEW[other] for other in NEW if other != name}))[1]

    assert [warning["column"] for warning in without("town")["warnings"]] == ["town_id"]
    assert without("account")["unused"] == ["payment.csv", "town.csv"]
    assert "payment was not given" not in caplog.text
    without("payment")
    assert "payment was not given" in caplog.text


@pytest.mark.parametrize("model", ["teacher.model", "student.onnx"])
def test_a_database_file_is_read_like_a_folder(model, tmp_path):
    with closing(sqlite3.connect(tmp_path / "bank.sqlite")) as database:
        for name, table in (NEW | {"other": NEW["town"]}).items():
            table.to_sql(name, database, index=False)
    found, result = chances(model, tmp_path / "bank.sqlite")
    np.testing.assert_allclose(found, chances(model, "new")[0], atol=1e-5)
    assert result["unused"] == ["bank.sqlite#other"]


def test_parents_in_the_targets_own_table_are_read_from_its_rows(tmp_path, monkeypatch):
    draw = np.random.default_rng(0)
    for name, first in (("old", 0), ("new", 5000)):
        level, boss = draw.normal(size=800), draw.integers(800, size=800)
        is_high = level[boss] + draw.normal(0, 0.3, 800) > 0
        staff = pd.DataFrame({"id": first + np.arange(800), "boss": first + boss, "level": level, "y": is_high})
        write(tmp_path / name, {"t": staff})
    monkeypatch.chdir(tmp_path)
    table = "{key: id, columns: {boss: {ref: t}, level: number}}"
    Path("old/schema.yaml").write_text(f"tables: {{t: {table}}}\ntask: {{predict: t.y, split: {{group: []}}}}")
    hinctl.atomize("old")
    hinctl.train(model="trees")
    hinctl.distill(settings={"made_up_rows": 5000})
    found, result = chances("student.model", "new/t.csv")
    assert (roc_auc_score(is_high, found) > 0.93, result["unknown"]) == (True, {})
    np.testing.assert_allclose(hinctl.load("student.model").predict(staff)["p_True"], found, atol=1e-5)


@pytest.mark.parametrize(
    ("owner", "label_of", "group"),
    [
        ("home_id", lambda truth, noise: truth > 0, "account_id.home_id"),
        ("family", lambda truth, noise: (truth > 0) ^ (noise > 1.6), "family"),
        ("family", lambda truth, noise: truth + noise / 20, "family"),
        ("family", lambda truth, noise: truth + 2 * noise > 0, None),
    ],
)
@pytest.mark.parametrize("sample_rows", [400, 100_000])
def test_other_owners_of_a_label(tmp_path, monkeypatch, owner, label_of, group, sample_rows):
    monkeypatch.setattr(label_owner, "SAMPLE_ROWS", sample_rows)
    monkeypatch.setattr(label_owner, "SAMPLE_OWNERS", 40)
    draw = np.random.default_rng(0)
    homes = np.arange(900) // 5
    labels = label_of(draw.normal(size=180)[homes], draw.normal(size=900))
    keys = pd.Series(range(900)).astype(str)
    named = [f"H{home}" for home in homes]
    loan = {"id": "L" + keys, "account_id": "A" + keys, "y": labels} | ({owner: named} if owner == "family" else {})
    tables = {
        "loan": loan,
        "account": {"id": "A" + keys, "n": draw.random(900)} | ({} if owner in loan else {owner: named}),
    }
    folder = write(tmp_path / "loans", {name: pd.DataFrame(columns) for name, columns in tables.items()})
    assert hinctl.init(folder, target="loan.y")["schema"]["task"].get("split", {}).get("group") == (group and [group])
    hinctl.atomize(folder, output=tmp_path / "loans.hin")
    task, whole, test = load_for_evaluation(tmp_path / "loans.hin")
    by_part = [
        {int(key[1:]) // 5 for key in whole.keys["loan"].take(part.rows).to_pylist()} for part in (task.train, test)
    ]
    assert by_part[0].isdisjoint(by_part[1]) == bool(group)


def test_files_python_and_the_bare_network_agree_in_any_batch(monkeypatch, caplog):
    monkeypatch.setattr(staged, "BATCH_ROWS", 7)
    monkeypatch.setattr(staged, "CHUNK_ROWS", 250)
    wanted, _ = chances("student.onnx", "new")
    student = hinctl.load("student.onnx")
    related = {name: table for name, table in NEW.items() if name != "loan"}
    np.testing.assert_allclose(student.predict(NEW["loan"], related)["p_True"], wanted, atol=1e-5)
    few = {name: table[:30].to_dict("records") for name, table in related.items()}
    with caplog.at_level(logging.WARNING), monkeypatch.context() as patch:
        patch.setattr(student, "_through_compiler", None)
        found = student.predict(NEW["loan"][:10].to_dict("records"), few | {"acounts": []})
    np.testing.assert_allclose([row["p_True"] for row in found], wanted[:10], atol=1e-5)
    assert "'acounts' was given" in caplog.text

    session = onnxruntime.InferenceSession("student.onnx")
    types = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    feed = {}
    for tensor in session.get_inputs():
        table, _, column = tensor.name.rpartition(".")
        values = NEW[table.partition("[")[0] or "loan"][column]
        if "int64" in tensor.type:
            values = pd.Index(NEW[column.removesuffix("_id")]["id"]).get_indexer(values)
        feed[tensor.name] = np.asarray(values, types[tensor.type])
    np.testing.assert_allclose(session.run(["probabilities"], feed)[0][:, 1], wanted, atol=1e-5)


@pytest.mark.parametrize(("split", "group"), [(None, ["patient_id"]), ("{}", ["patient_id"]), ("{group: []}", None)])
def test_a_label_that_belongs_to_the_parent_groups_the_split(tmp_path, split, group):
    draw = np.random.default_rng(0)
    patient = pd.DataFrame({"id": [f"P{number}" for number in range(100)], "age": draw.integers(80, size=100)})
    visit = {"id": range(500), "patient_id": patient["id"].repeat(5), "y": draw.choice(["a", "b"], 100).repeat(5)}
    folder = write(tmp_path / "clinic", {"patient": patient, "visit": pd.DataFrame(visit)})
    if split:
        tables = "{patient: {key: id}, visit: {key: id, columns: {patient_id: {ref: patient}}}}"
        (folder / "schema.yaml").write_text(f"tables: {tables}\ntask: {{predict: visit.y, split: {split}}}")
    hinctl.atomize(folder, target="visit.y", output=tmp_path / "clinic.hin")
    assert hinctl.inspect(tmp_path / "clinic.hin")["settings"]["task"].get("split", {}).get("group") == group
