"""Every candidate feature of random databases against plain Python, and in ONNX against NumPy."""

from statistics import fmean, pstdev

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hinctl
from hinctl.artifacts.card import read_card, save_model
from hinctl.data.database import places_of
from hinctl.distillation.distil import file_of
from hinctl.distillation.student import Student, StudentSettings
from hinctl.features.candidates import Candidates
from hinctl.features.compute import compute
from hinctl.features.encoded import EncodedFeatures
from hinctl.features.feature import Cell, Feature, as_array, from_array
from hinctl.graph.metapaths import MetaPath, Step
from hinctl.graph.selection import Selection, atomic
from hinctl.runtime import staged
from hinctl.tasks import load_for_evaluation
from tests.support import Compiled

SCHEMA = """
tables:
  region: {key: id, columns: {size: number, coast: category}}
  shop: {key: id, columns: {region: {ref: region}, opened: date, staff: number}}
  product: {key: id, columns: {cost: number, kind: category}}
  customer: {key: id, time: none, columns: {shop: {ref: shop}, age: number, joined: date, plan: category}}
  invoice: {key: id, columns: {customer: {ref: customer}, issued: date, tags: {type: set, sep: "|"}}}
  line: {columns: {invoice: {ref: invoice}, product: {ref: product}, quantity: number, price: number}}
  wish: {edge: [customer, product], weight: stars, columns: {customer: {ref: customer}, product: {ref: product}}}
  gift: {edge: [invoice, product], columns: {invoice: {ref: invoice}, product: {ref: product}}}
task: {predict: customer.y, split: {column: part, unseen: 1}}
"""


def random_tables(seed, customers=24):
    draw = np.random.default_rng(seed)

    def column(count, *values):
        return [None if draw.random() < 0.15 else values[draw.integers(len(values))] for _ in range(count)]

    def keys(name, count):
        return [f"{name}{row:02}" for row in range(count)]

    def days(count):
        return column(count, *(str(np.datetime64("2020-01-01") + day) for day in range(0, 400, 37)))

    people, shops, products, invoices = keys("c", customers), keys("s", 4), keys("p", 5), keys("i", 2 * customers)
    lines = 5 * customers
    return {
        "region": {"id": keys("r", 2), "size": [3, 8], "coast": ["y", "n"]},
        "shop": {"id": shops, "region": column(4, "r00", "r01"), "opened": days(4), "staff": column(4, 1, 5, 9)},
        "product": {"id": products, "cost": column(5, 1, 2.5, 7), "kind": column(5, "a", "b")},
        "customer": {
            "id": people,
            "shop": column(customers, *shops),
            "age": column(customers, 20, 30, 30, 55, 1e13),
            "joined": days(customers),
            "plan": column(customers, "free", "pro"),
            "y": ["ab"[row % 2] for row in range(customers)],
            "part": [("train", "train", "train", "valid", "test")[row % 5] for row in range(customers)],
        },
        "invoice": {
            "id": invoices,
            "customer": column(len(invoices), *people),
            "issued": days(len(invoices)),
            "tags": column(len(invoices), "x", "x|y", "y"),
        },
        "line": {
            "invoice": column(lines, *invoices),
            "product": column(lines, *products),
            "quantity": column(lines, -1, 0, 1, 4),
            "price": column(lines, 0.5, 2, 1e6),
        },
        "wish": {"customer": column(60, *people), "product": column(60, *products), "stars": column(60, 0, 2, 5)},
        "gift": {"invoice": column(40, *invoices), "product": column(40, *products)},
    }


def compiled_from(folder, tables):
    return Compiled(folder, SCHEMA, {name: pa.table(columns) for name, columns in tables.items()})


def by_hand(tables, customer):
    rows = {name: pa.table(columns).to_pylist() for name, columns in tables.items()}
    by_key = {row["id"]: row for table in rows.values() for row in table if "id" in row}

    def of(records, *columns):
        for column in columns[:-1]:
            records = [by_key[record[column]] for record in records if record[column]]
        return [record[columns[-1]] for record in records if record[columns[-1]] is not None]

    def day(text):
        return float(np.datetime64(text).astype(int))

    invoices = [row for row in rows["invoice"] if row["customer"] == customer["id"]]
    lines = [row for row in rows["line"] if row["invoice"] in of(invoices, "id")]
    wishes = [row for row in rows["wish"] if row["customer"] == customer["id"] and row["product"]]
    gifts = of([row for row in rows["gift"] if row["invoice"] in of(invoices, "id")], "product")
    others = [row for row in rows["customer"] if row["shop"] == customer["shop"] and row != customer]
    others = [row for row in others if row["part"] != "test"]
    issued, ages = [day(text) for text in of(invoices, "issued")], of(others, "age")
    usual_ages = {
        "count(shop.customer)": len(others),
        "max(shop.customer.age)": max(ages, default=None),
        "min(shop.customer.age)": min(ages, default=None),
        "mean(shop.customer.age)": fmean(ages) if ages else None,
        "distinct(shop.customer.plan)": len(set(of(others, "plan"))),
    }
    shop = by_key.get(customer["shop"], {})
    chain = [row for row in rows["shop"] if shop.get("region") == row["region"] and row["region"] and row["opened"]]
    earlier = [row for row in chain if shop["opened"] and (row["opened"], row["id"]) <= (shop["opened"], shop["id"])]
    priced = [row["quantity"] * row["price"] for row in lines if None not in (row["quantity"], row["price"])]
    return {
        "count(invoice)": len(invoices),
        "count(invoice.line)": len(lines),
        "max(invoice.line.price)": max(of(lines, "price"), default=None),
        "sum(invoice.line.quantity)": sum(of(lines, "quantity")),
        "std(invoice.line.quantity)": pstdev(of(lines, "quantity")) if of(lines, "quantity") else None,
        "sum(invoice.line.quantity * invoice.line.price)": sum(priced),
        "distinct(invoice.line.product)": len(set(of(lines, "product"))),
        "distinct(invoice.line.product.kind)": len(set(of(lines, "product", "kind"))),
        "min(invoice.line.product.cost)": min(of(lines, "product", "cost"), default=None),
        "share(invoice.tags = x)": fmean("x" in (row["tags"] or "") for row in invoices) if invoices else None,
        "range(invoice.issued)": max(issued) - min(issued) if issued else None,
        "min(invoice.issued - joined)": min(issued) - day(customer["joined"])
        if issued and customer["joined"]
        else None,
        "count(wish)": len(set(of(wishes, "product"))),
        "sum(wish.stars)": sum(1 if row["stars"] is None else row["stars"] for row in wishes),
        "max(wish.product.cost)": max(of(wishes, "product", "cost"), default=None),
        "count(invoice.gift)": len(gifts),
        "distinct(invoice.gift.product)": len(set(gifts)),
        "max(shop.staff, last 4 of its region by opened)": max(of(earlier, "staff"), default=None),
        "shop.region.size": next(iter(of([customer], "shop", "region", "size")), None),
        **(usual_ages if customer["shop"] else dict.fromkeys(usual_ages)),
    }


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 10_000))
def test_features_equal_plain_python(tmp_path_factory, seed):
    tables = random_tables(seed)
    task, whole, _ = load_for_evaluation(compiled_from(tmp_path_factory.mktemp("tables"), tables).path)
    features = Candidates(task.graph, atomic(whole.manifest)).related()
    assert from_array(as_array(features)) == features
    names = [feature.name(whole.manifest) for feature in features]
    assert len(set(names)) == len(names)
    rows = places_of(pa.array(tables["customer"]["id"]), whole.keys["customer"])
    for values, customer in zip(compute(features, whole, rows), pa.table(tables["customer"]).to_pylist(), strict=True):
        wanted = {name: np.nan if value is None else value for name, value in by_hand(tables, customer).items()}
        found = {name: values[names.index(name)] for name in wanted}
        assert found == pytest.approx(wanted, nan_ok=True, abs=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_a_student_with_every_feature_scores_alike_from_the_graph_files_and_python(tmp_path, monkeypatch, seed):
    tables = random_tables(seed)
    compiled = compiled_from(tmp_path / "tables", tables)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(staged, "CHUNK_ROWS", 10)
    monkeypatch.setattr(staged, "BATCH_ROWS", 3)
    task, whole, _ = load_for_evaluation(compiled.path)
    candidates = Candidates(task.graph, atomic(whole.manifest))
    features = [feature for feature in candidates.related() if not feature.is_categorical]
    features += candidates.ratios([feature for feature in (*candidates.own(), *features) if not feature.is_aggregated])
    torch.manual_seed(seed)
    student = Student(
        task, atomic(whole.manifest), StudentSettings(width=8), encoded=EncodedFeatures.fitted(features, task.graph)
    )
    torch.nn.init.normal_(student.towers[0].dense)
    hinctl.train(compiled.path, model="ridge", selection="atomic")
    file = file_of(student, read_card(tmp_path / "teacher.model"), 0)
    file.card.calibration.scale = [1.0]
    save_model(tmp_path / "student.model", file.arrays, file.card)
    logits = student.predict(whole, np.arange(whole.target_count))
    wanted = task.probabilities(logits, file.card.calibration)[:, 0]
    wanted = wanted[places_of(pa.array(tables["customer"]["id"]), whole.keys["customer"])]
    assert wanted.std() > 0.005

    assert hinctl.export("student.model")["difference"] < 1e-4
    inputs = {given.name for given in onnxruntime.InferenceSession("student.onnx").get_inputs()}
    assert {"line.invoice", "line.price", "gift.product", "invoice.customer", "shop"} <= inputs
    hinctl.predict("student.onnx", "tables", output="out.parquet")
    np.testing.assert_allclose(pa.parquet.read_table("out.parquet")["p_a"], wanted, atol=1e-5)
    model = hinctl.load("student.model")
    monkeypatch.setattr(model, "_through_compiler", None)
    related = {name: pa.table(tables[name]).to_pylist() for name in ("invoice", "line", "wish", "gift")}
    singly = [model.predict(row, related)["p_a"] for row in pa.table(tables["customer"]).to_pylist()]
    np.testing.assert_allclose(singly, wanted, atol=1e-5)
    alone = model.predict(pa.table(tables["customer"]).to_pylist()[0], {name: [] for name in related})
    assert 0 < alone["p_a"] < 1


def test_the_selection_governs_features(tmp_path):
    graph = compiled_from(tmp_path, random_tables(0)).graph()

    def names(nodes, edges, depth):
        selection = Selection(nodes, edges, depth)
        features = [*Candidates(graph, selection).own(), *Candidates(graph, selection).related()]
        return {feature.name(graph.manifest) for feature in features if feature.is_in(selection)}

    both = "invoice.customer", "line.invoice"
    assert names(("customer.plan",), (), 3) == {"plan"}
    assert names(("line/numbers",), both, 1) == {"count(invoice)"}
    assert "max(invoice.line.price)" in names(("line/quantiles",), both, 2)
    assert names(("line/numbers",), both[1:], 3) == set()


def test_a_student_stores_what_a_new_row_has_of_its_parents(tmp_path):
    task, whole, test = load_for_evaluation(compiled_from(tmp_path, random_tables(1)).path)
    features = Candidates(task.graph, atomic(whole.manifest)).related()
    down = tuple(Step(whole.manifest.relation(name), False) for name in ("shop.region", "customer.shop"))
    deep = Feature(MetaPath("region", down), aggregate="count")
    for name in ("shop.region", "customer.shop"):
        to_parent = Step(whole.manifest.relation(name), True)
        deep = Feature(MetaPath(to_parent.receiver), (Cell(0, to_parent, "parent", inner=deep),))
    features = [feature for feature in (*features, deep) if not feature.is_categorical]
    stored = EncodedFeatures.fitted(features, task.graph).values(whole, test.rows)
    np.testing.assert_allclose(stored, compute(features, whole, test.rows), atol=1e-6)


def test_a_row_has_the_same_features_whether_training_saw_it_or_not(tmp_path):
    tables, values = random_tables(2), []
    tables["customer"]["shop"][0] = "s00"
    for part in ("train", "test"):
        tables["customer"]["part"][0] = part
        task, whole, _ = load_for_evaluation(compiled_from(tmp_path / part, tables).path)
        features = Candidates(task.graph, atomic(whole.manifest)).related()
        row = places_of(pa.array(["c00"]), whole.keys["customer"])
        computed = zip(features, compute(features, whole, row)[0], strict=True)
        values.append(
            {feature.name(whole.manifest): value for feature, value in computed if not feature.is_categorical}
        )
    shared = values[0].keys() & values[1].keys()
    assert "mean(shop.customer.age)" in shared
    assert {name: values[0][name] for name in shared} == pytest.approx(
        {name: values[1][name] for name in shared}, nan_ok=True, abs=1e-2
    )


def test_a_student_of_an_edge_table_with_a_composite_end_is_exported(build, tmp_path, monkeypatch):
    draw = np.random.default_rng(0)
    sites, visits = np.array(["north", "south"] * 100), draw.integers(1, 7, 200)
    owners = np.repeat(np.arange(200), visits)
    schema = """
    tables:
      user: {key: [site, number], columns: {x: number}}
      visit: {edge: [site, page], columns: {site: {ref: user, with: [number], trusted: true}, page: category}}
    task: {predict: user.y}
    """
    users = {"site": sites, "number": np.arange(200) // 2, "x": draw.random(200), "y": np.where(visits > 3, "a", "b")}
    pages = np.concatenate([draw.choice(list("ABCDEFGH"), count, replace=False) for count in visits])
    visited = {"site": sites[owners], "number": owners // 2, "page": pages}
    hin = build(schema, user=pa.table(users), visit=pa.table(visited)).path
    monkeypatch.chdir(tmp_path)
    hinctl.train(hin, model="trees")
    hinctl.distill(hin, settings={"made_up_rows": 5000})
    hinctl.export("student.model", hin=hin)
    scored = hinctl.load("student.onnx").predict(pa.table(users), {"visit": pa.table(visited)})
    assert np.mean(np.asarray(scored["prediction"]) == users["y"]) > 0.9


def test_a_column_is_a_key_of_its_own_and_part_of_a_composite_one(build, tmp_path, monkeypatch):
    draw = np.random.default_rng(0)
    schema = """
    tables:
      flight: {key: id, columns: {port: [{ref: port}, {ref: weather, with: [hour]}]}}
      port: {key: port}
      weather: {key: [port, hour], columns: {rain: number}}
    task: {predict: flight.y}
    """
    ports = draw.choice(["N", "S"], 200)
    is_late = (ports == "N") ^ (draw.random(200) < 0.2)
    flights = pa.table({"id": range(200), "port": ports, "hour": draw.integers(5, size=200), "y": is_late})
    weather = pa.table({"port": ["N", "S"] * 5, "hour": np.arange(10) // 2, "rain": draw.random(10)})
    hin = build(schema, flight=flights, port=pa.table({"port": ["N", "S"]}), weather=weather).path
    monkeypatch.chdir(tmp_path)
    hinctl.train(hin, model="ridge")
    hinctl.distill(hin, settings={"made_up_rows": 1000})
    student = hinctl.load("student.model")
    student.predict(flights)
    assert {column.name for column in student.signature.inputs if not column.root} == {"port", "port/2"}
    assert not any(student.unknown.values())
