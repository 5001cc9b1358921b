import csv
import json
import shutil
import subprocess
import sys
from contextlib import chdir
from datetime import datetime
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import hinctl
from hinctl import InputError
from hinctl.artifacts.card import read_card
from hinctl.data.database import places_of
from hinctl.distillation.distil import load_model
from hinctl.runtime import staged
from hinctl.runtime.lookups import Family
from hinctl.tasks import TASKS, load_for_evaluation
from tests.support import BRIEF, QUICK, SHOP, Compiled, logits_of, write_tables

EVERYTHING = """
tables:
  t:
    key: id
    columns:
      home: {ref: team, with: league}
      first: {type: category, as: person}
      second: {type: category, as: person, missing: node}
      tags: [{type: set, sep: ",", missing: node}, text]
      listed: set
      size: [number, category]
      lap: duration
      day: date
      place: vector
      prediction: category
  team: {key: [name, league], columns: {}}
  match: {columns: {host: {ref: t}, guest: {ref: t}, goals: number, note: text, spot: vector}}
  knows: {edge: [a, b], weight: w, columns: {a: {ref: t}, b: {ref: t}}}
task: {predict: t.y, KIND split: {random: [0.5, 0.2, 0.3], unseen: 0}}
"""


def everything(kind):
    draw, count = np.random.default_rng(0), 120

    def some(*values, size=count):
        return [values[place] for place in draw.integers(len(values), size=size)]

    labels = {"classify": ["a", "b", "c"], "multilabel": ["a", "a|b", "c|b"], "regress": [1.5, 20.25, -3.0, 7.1]}[kind]
    t = {
        "id": [f"r{row}" for row in range(count)],
        "home": some("x|y", "z"),
        "league": some("1", "2"),
        "first": some("Ann", "Bo", "Zoë", None),
        "second": some("Ann", "Zoë", "NA", None),
        "tags": some("Red Fox, blue", "blue,blue, ÉCOLE", "école", " , ", None),
        "listed": some(["p|q", "r"], ["r", "r"], [], None),
        "size": some(1, 2, 30, 400, None),
        "lap": some("1:30.5", "12", "1:00:00", None),
        "day": some("2020-02-29", "1969-12-31 23:59:59", "2100-03-01T00:00:01", "2000-01-01", None),
        "place": some([1.0, 2.0], [0.5, None], [-90.0, 3.0], None),
        "prediction": some("u", "v"),
        "y": some(*labels),
    }
    ends = {name: some(*t["id"], size=200) for name in "ab"}
    match = {"goals": some(0, 1, 5, None, size=200), "note": some("good game", "Good", None, size=200)}
    tables = {
        "t": t,
        "team": {"name": ["x|y", "x|y", "z", "z"], "league": ["1", "2", "1", "2"]},
        "match": {"host": ends["a"], "guest": ends["b"], **match, "spot": some([1.0], [3.0], None, size=200)},
        "knows": {**ends, "w": some(1.0, 2.5, None, size=200)},
    }
    given = "sep: '|'," if kind == "multilabel" else f"kind: {kind},"
    return EVERYTHING.replace("KIND", given), {name: pa.table(columns) for name, columns in tables.items()}


def chances(table):
    return np.column_stack([table[name] for name in table.column_names if name.startswith("p_")])


@pytest.fixture(scope="module")
def deployed(shop_hin, tmp_path_factory):
    """A folder with the shop's student, as .model and .onnx, and no graph."""
    folder = tmp_path_factory.mktemp("deployed")
    with chdir(folder):
        hinctl.train(shop_hin, model="srgcn", settings=QUICK)
        hinctl.distill(shop_hin, settings=BRIEF)
        hinctl.export("student.model")
    return folder


@pytest.fixture
def shop_rows():
    return {name: pd.read_csv(SHOP / f"{name}.csv") for name in ("customer", "order", "wish")}


@pytest.mark.parametrize("kind", ["classify", "multilabel", "regress"])
def test_every_column_type_scores_from_raw_rows_as_from_the_graph(tmp_path, monkeypatch, kind):
    schema, tables = everything(kind)
    compiled = Compiled(tmp_path / "tables", schema, tables)
    monkeypatch.chdir(tmp_path)
    hinctl.train(compiled.path, model="ridge")
    hinctl.distill(compiled.path, plus=True, settings=BRIEF)
    task, card = compiled.task(), read_card(Path("student.model"))
    logits = logits_of(load_model(Path("student.model"), card, task, torch.device("cpu")), task.graph)
    logits = logits[places_of(tables["t"]["id"], task.graph.keys["t"])]
    evaluated = hinctl.evaluate("student.model", hin=compiled.path)["metrics"]["valid"]
    loss = "rmse" if kind == "regress" else "log_loss"
    assert evaluated[loss] == pytest.approx(card.metrics["valid"][loss], rel=1e-6)
    compiled.path.unlink()
    assert hinctl.export("student.model")["difference"] < 1e-4
    onnx.checker.check_model("student.onnx", full_check=True)
    hinctl.predict("student.onnx", "tables", output="out.parquet")
    related = {name: tables[name] for name in ("match", "knows")}
    for table in (pq.read_table("out.parquet"), hinctl.load("student.model").predict(tables["t"], related)):
        if kind == "regress":
            wanted = logits[:, 0] * card.calibration.scale + card.calibration.shift
            np.testing.assert_allclose(table.columns[-1], wanted, rtol=1e-4)
        else:
            wanted = TASKS[kind].probabilities(logits, card.calibration)
            np.testing.assert_allclose(chances(table), wanted, atol=1e-5)
            decided = TASKS[kind].decide(wanted, card.calibration)
            assert table["prediction"].to_pylist() == ["|".join(np.array(card.classes)[row]) for row in decided]


def test_unseen_rows_score_as_in_evaluate_whatever_the_batches(deployed, shop_hin, tmp_path, monkeypatch):
    monkeypatch.setattr(staged, "CHUNK_ROWS", 300)
    monkeypatch.setattr(staged, "BATCH_ROWS", 7)
    result = hinctl.predict(deployed / "student.onnx", SHOP, output=tmp_path / "out.parquet")
    table, path = pq.read_table(result["output"]), deployed / "student.model"
    task, graph, _ = load_for_evaluation(shop_hin)
    card = read_card(path)
    logits = logits_of(load_model(path, card, task, torch.device("cpu")), graph)
    wanted = TASKS["classify"].probabilities(logits, card.calibration)[places_of(table["id"], graph.keys["customer"])]
    assert table["id"].to_pylist() == pd.read_csv(SHOP / "customer.csv", dtype=str)["id"].tolist()
    np.testing.assert_allclose(chances(table), wanted, atol=1e-5)


def test_dicts_frames_and_tables_score_alike_singly_or_together(deployed, shop_rows, monkeypatch):
    model, rows = hinctl.load(deployed / "student.onnx"), shop_rows.pop("customer")[:12]
    together = model.predict(rows[::-1], shop_rows).sort_index()
    few = {name: frame[frame["customer_id"].isin(rows["id"])] for name, frame in shop_rows.items()}
    monkeypatch.setattr(model, "_through_compiler", None)
    as_dicts = {name: frame.to_dict("records") for name, frame in few.items()}
    singly = pd.DataFrame([model.predict(row, as_dicts) for row in rows.to_dict("records")])
    as_arrow = model.predict(pa.Table.from_pandas(rows), {name: pa.table(frame) for name, frame in few.items()})
    for other in (singly, as_arrow.to_pandas()):
        pd.testing.assert_frame_equal(other, together, atol=1e-5, check_dtype=False)


def test_untidy_values_are_cleaned_and_unknown_ones_counted(deployed, shop_rows):
    model, none = hinctl.load(deployed / "student.model"), {"order": [], "wish": []}
    city = shop_rows["customer"]["city"][0]
    clean = model.predict({"id": 1, "city": city, "age": 30, "joined": datetime(2020, 1, 25)}, none)
    untidy = model.predict({"ID": 1, "City": f" {city} ", "age": "30", "joined": "25 Jan 2020"}, none)
    assert untidy == pytest.approx(clean) and not model.unknown
    wishes = [{"customer_id": 1, "product_id": "nothing", "priority": 1}] * 2
    strange = model.predict({"id": 1, "city": "Atlantis", "age": 1e300, "joined": None}, none | {"wish": wishes})
    assert sum(value for name, value in strange.items() if name != "prediction") == pytest.approx(1)
    assert model.unknown == {"customer.city": 1, "wish": 2}
    assert model.predict([], none) == []


def test_what_is_missing_is_an_error(deployed, tmp_path):
    model, row = hinctl.load(deployed / "student.onnx"), {"id": 1, "city": "x", "age": 3, "joined": None}
    for rows, related, message in (
        (row, {"order": []}, "also known by its rows in 'wish'"),
        ({"id": 1, "city": "x", "joined": None}, {"order": [], "wish": []}, "Table 'customer' has no column 'age'"),
        (row | {"age": "old"}, {"order": [], "wish": []}, "'age': 'old'"),
        ([row, row], {"order": [], "wish": []}, "key of more than one row"),
        ("rows.csv", {"order": [], "wish": []}, "Cannot score a str"),
    ):
        with pytest.raises(InputError, match=message):
            model.predict(rows, related)
    shutil.copy(SHOP / "customer.csv", tmp_path)
    with pytest.raises(InputError, match="'order'"):
        hinctl.predict(deployed / "student.model", tmp_path, output=tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()


def test_a_source_outside_the_folder_is_never_scored(tmp_path, monkeypatch):
    write_tables(tmp_path, {"old": "id,x,y\n" + "".join(f"{row},{row % 3},{'ab'[row % 2]}\n" for row in range(40))})
    schema = "tables: {t: {source: ../old.csv, key: id, columns: {x: category}}}\ntask: {predict: t.y}"
    Compiled(tmp_path / "tables", schema, {})
    monkeypatch.chdir(tmp_path / "tables")
    hinctl.train(model="ridge")
    hinctl.distill(settings=BRIEF)
    write_tables(tmp_path / "new", {"old": "id,x\n007,1\n"})
    hinctl.predict("student.model", tmp_path / "new")
    assert [row["id"] for row in csv.DictReader(Path("predictions.csv").read_text().splitlines())] == ["007"]


def test_the_file_runs_on_plain_onnx_runtime_and_refuses_a_date_that_it_cannot_read(deployed):
    session = onnxruntime.InferenceSession(deployed / "student.onnx")
    types = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    given = {"city": ["x"], "age": [np.nan], "joined": ["2021-05-06"]}

    def run():
        return session.run(None, {i.name: np.array(given.get(i.name, []), types[i.type]) for i in session.get_inputs()})

    assert run()[1].sum() == pytest.approx(1)
    given["joined"] = ["06/05/2021"]
    with pytest.raises(Exception, match="Cast"):
        run()


def test_scoring_imports_no_torch(deployed):
    script = f"import sys, hinctl; hinctl.predict('student.onnx', {str(SHOP)!r}); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=deployed, text=True) == "False\n"


def test_a_network_that_differs_is_not_written(deployed, tmp_path, monkeypatch):
    real = Family.reduced
    monkeypatch.setattr(Family, "reduced", lambda self, *given: self.op("Neg", real(self, *given)))
    with pytest.raises(RuntimeError, match="differs"):
        hinctl.export(deployed / "student.model", output=tmp_path / "wrong.onnx")
    assert not list(tmp_path.iterdir())


def test_cut_off_and_foreign_files(deployed, tmp_path):
    for name in ("student.model", "student.onnx"):
        (tmp_path / name).write_bytes((deployed / name).read_bytes()[:-500])
        with pytest.raises(InputError, match="cut short"):
            hinctl.load(tmp_path / name)
    foreign = onnx.load(deployed / "student.onnx")
    del foreign.metadata_props[:]
    onnx.save(foreign, tmp_path / "foreign.onnx")
    with pytest.raises(InputError, match="not one of hinctl's"):
        hinctl.predict(tmp_path / "foreign.onnx", SHOP)
    for verb in (hinctl.load, lambda path: hinctl.export(path, output=tmp_path / "out.onnx")):
        with pytest.raises(InputError, match="is a teacher"):
            verb(deployed / "teacher.model")


@pytest.mark.parametrize(("model", "types"), [("teacher", {"customer"}), ("student", {"customer", "product"})])
def test_embeddings_keep_their_keys(deployed, shop, shop_hin, tmp_path, model, types):
    output = tmp_path / "vectors.parquet"
    hinctl.export(deployed / f"{model}.model", format="embeddings", hin=shop_hin, output=output)
    table = pq.read_table(output).to_pandas()
    assert types <= set(table["type"]) and np.stack(table["embedding"]).std(axis=0).any()
    assert table[table["type"] == "customer"]["key"].tolist() == shop.keys["customer"].to_pylist()


def test_graphs_load_back_in_their_own_libraries(in_shop, shop_task, shop):
    from torch_geometric.data import HeteroData

    from hinctl.importers.dgl import import_dgl

    with (SHOP / "wish.csv").open() as file:
        wishes = {(row["customer_id"], row["product_id"]) for row in csv.DictReader(file)}
    wanted = {pair for pair in wishes if pair[0] in set(shop.keys["customer"].to_pylist())}

    def named(keys, sources, targets):
        return {
            (keys["customer"][one], keys["product"][two])
            for one, two in zip(sources.tolist(), targets.tolist(), strict=True)
        }

    Path("refined.yaml").write_text("depth: 1\nnodes: {word: true, customer/numbers: true}\nedges: {wish: true}")
    for kind in ("parquet", "parquet", "dgl", "pyg"):
        hinctl.export("atomic.hin", format=kind, selection="refined.yaml")
    data = HeteroData.from_dict(torch.load("atomic.pt", weights_only=True))
    assert data.validate() and set(data.node_types) == {"customer", "product", "word"}
    assert named(data.key_dict, *data["wish"].edge_index) == wanted
    assert data["customer"].x.shape == (shop.sizes["customer"], 2)
    assert (data["customer"].y >= 0).sum() == len(shop_task.known)
    (graph,), keys = import_dgl("test").load_graphs("atomic.dgl")
    assert (
        named({name: json.loads(bytes(encoded.numpy())) for name, encoded in keys.items()}, *graph.edges(etype="wish"))
        == wanted
    )
    index = json.loads(Path("atomic-parquet/graph.json").read_text())
    tables = {
        entry.get("type") or entry["relation"]: pd.read_parquet(Path("atomic-parquet", entry["file"]))
        for part in index.values()
        for entry in part
    }
    assert (
        named(
            {name: tables[name]["key"] for name in data.node_types}, tables["wish"]["source"], tables["wish"]["target"]
        )
        == wanted
    )
    assert set(hinctl.export("atomic.hin", format="pyg")["nodes"]) == set(shop.sizes) - shop.dense_types
    Path("atomic-parquet/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="other files"):
        hinctl.export("atomic.hin")


def test_a_link_student_ranks_and_embeds_with_no_graph(tmp_path, monkeypatch):
    draw = np.random.default_rng(0)
    pairs = {(user, item) for user in range(80) for item in draw.choice(10, 7) * 4 + user % 4}
    schema = "tables: {likes: {edge: [u, i], columns: {u: {type: category, as: user}, i: {type: category, as: item}}}}"
    Compiled(
        tmp_path,
        schema + "\ntask: {link: likes}",
        {"likes": "u,i\n" + "".join(f"u{u},i{i}\n" for u, i in sorted(pairs))},
    )
    monkeypatch.chdir(tmp_path)
    hinctl.train(settings={"epochs": 40})
    hinctl.distill(plus=True)
    assert hinctl.evaluate("student.model")["metrics"]["test"]["roc_auc"] > 0.8
    hinctl.export("student.model", format="embeddings")
    Path("atomic.hin").unlink()
    Path("users.csv").write_text("u\nu1\n")
    hinctl.predict("student.model", "users.csv", top=2)
    assert [int(key[1:]) % 4 for key in pd.read_csv("predictions.csv")["target"]] == [1, 1]
    hinctl.export("student.model", tower="item", output="item.onnx")
    likes = [{"u": "new", "i": item} for item in ("i2", "i6", "i10")]
    query = hinctl.load(hinctl.export("student.model")["output"]).predict({"key": "new"}, {"likes": likes})["embedding"]
    items = pd.read_parquet("student-embeddings.parquet").query("type == 'item'")
    assert int(items["key"].iloc[np.argmax(np.stack(items["embedding"]) @ query)][1:]) % 4 == 2
