import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import hinctl
from hinctl import InputError
from hinctl.compiler.new_rows import RowReader
from hinctl.data.database import places_of
from hinctl.data.sql import open_workspace
from hinctl.graph.attach import attach
from hinctl.tasks import load_for_evaluation
from tests.support import QUICK, SHOP, TASK, as_dense, with_task, write_tables


def read(path="predictions.csv"):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_attached_rows_are_encoded_as_compiled_ones(shop, shop_hin, tmp_path):
    with open_workspace(tmp_path / "rows") as workspace:
        attached = attach(shop.database, RowReader(workspace, shop.manifest, shop.keys, SHOP, "cpu").nodes()[0])[0]
    compiled = load_for_evaluation(shop_hin)[1]
    assert attached.sizes == compiled.sizes != shop.sizes
    places = {name: places_of(keys, attached.keys[name]) for name, keys in compiled.keys.items()}
    for mine, theirs in zip(attached.arcs, compiled.arcs, strict=True):
        reordered = mine.weights[places[mine.receiver]][:, places[mine.sender]]
        np.testing.assert_allclose(as_dense(reordered), as_dense(theirs.weights), atol=1e-6)


def test_new_rows_come_with_their_children(in_shop):
    hinctl.train(model="srgcn", settings=QUICK)
    with pytest.raises(InputError, match="also known by its rows in 'order', 'wish'"):
        hinctl.predict("teacher.model", SHOP / "customer.csv")
    Path("new").mkdir()
    Path("new/customer.csv").write_text("id,city,age,joined\nz,Atlantis,30,2020-01-01\n007,,,\n")
    Path("new/wish.csv").write_text("customer_id,product_id,priority\nz,P0001,1\nz,P-none,1\nother,P-none,1\n")
    Path("new/order.csv").write_text((SHOP / "order.csv").read_text().partition("\n")[0] + "\n")
    assert hinctl.predict("teacher.model", "new")["unknown"] == {"customer.city": 1, "wish": 1}
    rows = read()
    assert [row["id"] for row in rows] == ["z", "007"]
    for row in rows:
        chances = {name[2:]: float(value) for name, value in row.items() if name.startswith("p_")}
        assert row["prediction"] == max(chances, key=chances.get) and sum(chances.values()) == pytest.approx(1)
    shutil.copy("new/wish.csv", "new/customer.csv")
    with pytest.raises(InputError, match=r"customer\.csv has no column"):
        hinctl.predict("teacher.model", "new")
    assert read() == rows


@pytest.mark.parametrize("model", [None, "rgcn"])
def test_regression_from_search_to_prediction(inline, build, monkeypatch, tmp_path, model):
    draw = np.random.default_rng(0)
    rows = "".join(
        f"{row},{'abc'[row % 3]},{x:.2f},{1e9 + 50 * (row % 3) + 30 * x + draw.normal():.2f}\n"
        for row, x in enumerate(draw.normal(size=400))
    )
    build("tables: {t: {key: id, columns: {c: category, x: number}}}\ntask: {predict: t.y}", t="id,c,x,y\n" + rows)
    monkeypatch.chdir(tmp_path)
    hinctl.refine(budget=2, tune=0, model=model, settings={"epochs": 40, "width": 16})
    hinctl.train()
    result = hinctl.evaluate("teacher.model")
    assert result["metrics"]["test"]["r2"] > 0.9 > 0.01 > result["baseline"]["metrics"]["test"]["r2"]
    Path("new.tsv").write_text("X\tID\tC\n0\tn1\tc\n1\t5\ta\n")
    hinctl.predict("teacher.model", "new.tsv")
    assert [float(row["prediction"]) - 1e9 for row in read()] == pytest.approx([100, 30], abs=15)
    hinctl.train(refit=True)
    assert hinctl.evaluate("teacher.model")["metrics"]["test"]["r2"] > 0.9
    hinctl.distill(plus=True, settings={"made_up_rows": 4000})
    assert hinctl.evaluate("student.model")["metrics"]["test"]["r2"] > 0.9


def test_ambiguous_cells_are_read_as_in_training(build, tmp_path):
    schema = "tables: {t: {key: id, columns: {d: date, n: number}}}\n" + TASK
    graph = build(schema, t=with_task(d=["25/10/2020", "01/03/2020", "30/01/2020"], n=["1,5", "2,25", "900,0"])).graph()
    blocks = []
    for name, row in (("usual", '02/10/2020,"1,234"'), ("plain", "2020-10-02,1.2340")):
        (tmp_path / f"{name}.csv").write_text(f"id,d,n\nz,{row}\n")
        with open_workspace(tmp_path / name) as workspace:
            blocks.append(
                RowReader(workspace, graph.manifest, graph.keys, tmp_path / f"{name}.csv", "cpu")
                .nodes()[0]
                .blocks["t/numbers"]
            )
    np.testing.assert_array_equal(*blocks)


def test_a_grandchild_is_attached_whatever_the_order_of_tables(build, tmp_path):
    tables = {"t": with_task(x="abc"), "p": "id,t,o,v\n1,1,1,x\n", "o": "id,t\n1,1\n"}
    schema = "tables: {t: {key: id, columns: {}}, p: {key: id, columns: {t: {ref: t}, o: {ref: o}, v: category}}, "
    graph = build(schema + "o: {key: id, columns: {t: {ref: t}}}}\n" + TASK, **tables).graph()
    write_tables(tmp_path / "new", {"t": "id\n9\n", "p": "id,t,o,v\n9,,9,x\n", "o": "id,t\n9,9\n"})
    with open_workspace(tmp_path / "rows") as workspace:
        new, _ = RowReader(workspace, graph.manifest, graph.keys, tmp_path / "new", "cpu").nodes()
    attached = attach(graph.database, new)[0]
    assert next(arc for arc in attached.arcs if arc.relation.name == "p.v").weights.toarray().tolist() == [[1], [1]]
