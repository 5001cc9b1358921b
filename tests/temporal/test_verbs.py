"""Tasks with time through the verbs, and their scores beside a later period in another folder."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import hinctl
from hinctl.data.store import read_manifest
from hinctl.errors import InputError
from hinctl.tasks import load_task
from tests.support import ROOT, write_tables
from tests.temporal.databases import TABLES, database, written

START = pd.Timestamp("2022-01-01")


def saved(folder, **tables):
    write_tables(folder, {name: pd.DataFrame(columns).to_csv(index=False) for name, columns in tables.items()})
    return folder


def dates(days):
    return START + pd.to_timedelta(days, "D")


def student_in(folder, tables, **options):
    """Its evaluation."""
    hin, teacher, student = (folder / name for name in ("atomic.hin", "teacher.model", "student.model"))
    hinctl.atomize(tables, output=hin, **options)
    hinctl.train(hin, output=teacher, model="trees", selection="vanilla", settings={"leaves": 4})
    return hinctl.distill(hin, output=student, teacher=teacher, settings={"made_up_rows": 2000})


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("churn")
    hinctl.init(folder / "tables", example=True, forecast="customer")
    return folder, student_in(folder, folder / "tables")


def test_a_forecast_from_cut_tables_has_the_score_that_evaluate_gives_that_cutoff(churn, tmp_path):
    folder, result = churn
    period = result["cutoffs"][-1]
    cutoff = pd.Timestamp(period["cutoff"])
    tables = {name: pd.read_csv(folder / "tables" / f"{name}.csv") for name in ("customer", "order", "complaint")}
    times = {"customer": "joined", "order": "placed", "complaint": "received"}
    saved(
        tmp_path / "then", **{name: rows[pd.to_datetime(rows[times[name]]) <= cutoff] for name, rows in tables.items()}
    )
    found = hinctl.predict(folder / "student.model", tmp_path / "then", at=cutoff.date(), output=tmp_path / "p.csv")
    scored = pd.read_csv(tmp_path / "p.csv")
    days = (pd.to_datetime(tables["order"].placed) - cutoff).dt.days
    has_left = ~scored.id.isin(tables["order"].customer_id[days.between(1, 30)])
    assert list(scored) == ["id", "cutoff", "prediction", "p_false", "p_true"]
    assert (found["rows"], found["warnings"]) == (period["rows"], [])
    assert roc_auc_score(has_left, scored.p_true) == pytest.approx(period["model"], abs=1e-4)
    assert result["headline"]["metric"] == "roc_auc" and result["headline"]["value"] > 0.72


def test_the_exported_query_feeds_the_exported_network(churn, tmp_path):
    folder, _ = churn
    network, query = tmp_path / "student.onnx", tmp_path / "student.sql"
    hinctl.export(folder / "student.model", output=network)
    hinctl.export(folder / "student.model", format="sql", output=query)
    with duckdb.connect() as connection:
        for file in (folder / "tables").glob("*.csv"):
            connection.read_csv(str(file)).create_view(file.stem)
        connection.execute("SET VARIABLE cutoff = DATE '2024-12-01'")
        inputs = connection.sql(query.read_text()).to_arrow_table()
    hinctl.predict(network, folder / "tables", at="2024-12-01", output=tmp_path / "p.csv")
    answers = hinctl.load(network).predict(inputs)
    np.testing.assert_allclose(answers["p_true"], pd.read_csv(tmp_path / "p.csv").p_true, atol=1e-5)
    with pytest.raises(InputError, match="features of the past"):
        hinctl.load(network).predict({"id": "C0001", "city": "Cork"})


def test_the_report_and_the_features_name_cutoffs(churn, tmp_path):
    folder, _ = churn
    for name in ("atomic.hin", "teacher.model"):
        (tmp_path / name).symlink_to(folder / name)
    hinctl.report(tmp_path, output=tmp_path / "report.html", baselines=False)
    assert "The score at each cut-off" in (tmp_path / "report.html").read_text()
    hinctl.export(folder / "student.model", format="features", hin=folder / "atomic.hin", output=tmp_path / "f.parquet")
    features = pd.read_parquet(tmp_path / "f.parquet")
    assert list(features)[:3] == ["id", "cutoff", "part"] and features.id.str.fullmatch(r"C\d{4}").all()
    # The further cut-offs have no part, and all come before validation.
    assert features.cutoff[features.part.isna()].max() < features.cutoff[features.part == "valid"].min()


def test_a_short_history_is_reported(churn, tmp_path):
    folder, _ = churn
    tables = {name: pd.read_csv(folder / "tables" / f"{name}.csv") for name in ("customer", "order", "complaint")}
    recent = saved(tmp_path / "recent", **tables | {"order": tables["order"].query("placed > '2024-11'")})
    found = hinctl.predict(folder / "student.model", recent, output=tmp_path / "p.csv")
    assert ("order", "short_history") in [(warning["table"], warning["problem"]) for warning in found["warnings"]]


def test_folds_roll_forward_and_leave_a_horizon_between(churn):
    task = load_task(churn[0] / "atomic.hin")
    starts = []
    for index in range(4):
        train, held_out = map(task.cutoffs, task.fold(index, 0))
        assert train.max() + task.graph.manifest.timing.label_delay <= held_out.min()
        starts.append(held_out.min())
    assert starts == sorted(set(starts), reverse=True)


def test_refine_switches_paths_and_windows(tmp_path, inline):
    hin = tmp_path / "atomic.hin"
    hinctl.atomize(written(tmp_path / "tables", database(0), "forecast"), output=hin)
    options = {"budget": 4, "tune": 0, "model": "ridge"}
    found = hinctl.refine(hin, output=tmp_path / "refined.yaml", **options)
    assert any(re.fullmatch(r"customer/numbers: sale.*, (last|all) .*", part["name"]) for part in found["worth"])
    hinctl.train(hin, output=tmp_path / "teacher.model", selection=tmp_path / "refined.yaml")
    hinctl.predict(tmp_path / "teacher.model", tmp_path / "tables", hin=hin, output=tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv").p_true.nunique() > 1


def later_orders(folder, draw, prefix, last_day):
    """Customers are labelled on day 365. Those who stay order again."""
    keys = np.array([f"{prefix}{number}" for number in range(1200)])
    rate = draw.gamma(4, 1.5, len(keys))
    is_gone = draw.logistic(size=len(keys)) > 0.4 * (rate - 5)
    before, after = np.repeat(keys, draw.poisson(rate)), np.repeat(keys[~is_gone], 2)
    days = np.append(draw.integers(0, 365, len(before)), draw.integers(366, 540, len(after)))
    order = pd.DataFrame({"id": range(len(days)), "customer_id": np.append(before, after), "placed": dates(days)})
    customer = {"id": keys, "age": draw.integers(18, 80, len(keys)), "churned": np.where(is_gone, "yes", "no")}
    return saved(folder, customer=customer, order=order[days < last_day])


def held_back_auc(folder, new, table, label):
    hinctl.predict(folder / "student.model", new, output=folder / "p.csv")
    return roc_auc_score(pd.read_csv(new / f"{table}.csv")[label] == "yes", pd.read_csv(folder / "p.csv").p_yes)


def test_orders_after_the_label_are_refused_until_the_task_has_a_date(tmp_path):
    draw = np.random.default_rng(0)
    tables, new = later_orders(tmp_path / "tables", draw, "A", 540), later_orders(tmp_path / "new", draw, "B", 365)
    hinctl.init(tables, target="customer.churned")
    with pytest.raises(InputError, match=r"(?s)order.csv, column 'placed'.*'at: DATE'"):
        hinctl.atomize(tables, output=tmp_path / "atomic.hin")
    schema = tables / "schema.yaml"
    schema.write_text(schema.read_text() + "  at: 2023-01-01\n  metric: roc_auc\n")
    low, high = student_in(tmp_path, tables, unseen=1)["headline"]["interval"]
    assert 0.6 < low < held_back_auc(tmp_path, new, "customer", "churned") < high


def test_dated_events_are_split_by_time_and_a_later_period_confirms_the_score(tmp_path):
    draw = np.random.default_rng(0)
    days, km = np.sort(draw.integers(0, 900, 4000)), draw.normal(size=4000)
    spells = np.repeat(draw.choice([-2, 2], 90), 10)[days]
    late = np.where(draw.logistic(size=4000) < spells + km, "yes", "no")
    rows = pd.DataFrame({"id": range(4000), "shipped": dates(days), "km": km, "late": late})
    tables, new = (
        saved(tmp_path / "tables", shipment=rows[days < 720]),
        saved(tmp_path / "new", shipment=rows[days >= 720]),
    )
    result = student_in(tmp_path, tables, target="shipment.late")
    assert read_manifest(tmp_path / "atomic.hin").timing.is_split_by_time
    assert result["headline"]["value"] == pytest.approx(held_back_auc(tmp_path, new, "shipment", "late"), abs=0.07)
    with pytest.raises(InputError, match="--at is for a forecast"):
        hinctl.predict(tmp_path / "student.model", new, at="2024-01-01", output=tmp_path / "p.csv")
    schema = "tables: {shipment: {key: id, %s columns: {shipped: date, km: number}}}\ntask: {predict: shipment.late}"
    write_tables(tables, {"schema.yaml": schema % ""})
    with pytest.raises(InputError, match=r"'time: shipped' .* or 'time: none'"):
        hinctl.atomize(tables, output=tmp_path / "other.hin")
    write_tables(tables, {"schema.yaml": schema % "time: none,"})
    assert hinctl.atomize(tables, output=tmp_path / "other.hin")["starts"] == []


def test_init_finds_times_and_marks_what_a_cutoff_would_not_have(tmp_path):
    draw = np.random.default_rng(0)
    owners, days = draw.integers(60, size=600) % draw.integers(1, 61, 600), draw.integers(400, size=600)
    posts = pd.DataFrame({"id": range(600), "user_id": owners, "created": dates(days), "expires": dates(days + 30)})
    user = {"id": range(60), "born": dates(-draw.integers(7000, 20000, 60)), "n": np.bincount(owners, minlength=60)}
    user["seen"] = posts.groupby("user_id").created.max().reindex(range(60))
    removal = {"post_id": range(0, 600, 7), "reason": draw.choice(["spam", "rude"], 86)}
    tag = {"post_id": np.repeat(range(600), 2), "word": draw.choice(list("abcdef"), 1200), "size": draw.random(1200)}
    user |= {"joined": dates(-draw.integers(400, size=60)), "status": draw.choice(["active", "gone"], 60)}
    review = {"user_id": draw.integers(60, size=400), "stars": draw.integers(5, size=400), "words": draw.random(400)}
    folder = saved(tmp_path, review=review, user=user, post=posts, removal=removal, tag=tag)
    tables = hinctl.init(folder, forecast="user", over="post", horizon="30d")["schema"]["tables"]
    assert {name: table.get("time") for name, table in tables.items()} == {
        "post": "created",
        "tag": "post_id",
        "user": "joined",
    }
    assert tables["post"]["columns"]["expires"] == [{"type": "date", "known": "always"}]
    text = (folder / "schema.yaml").read_text()
    assert re.search(r"\"?n\"?: ignore +# AT EXPORT: it goes with count\(post\)", text)
    assert re.search(r"seen: ignore +# AT EXPORT: it goes with max\(post.created\)", text)
    assert re.search(r"status: ignore +# AT EXPORT", text)
    assert "# Left out removal" in text and "# Left out review" in text


def test_a_leak_in_an_examples_own_parts_is_refused(tmp_path):
    tables = database(0)
    tables["line"]["quantity"] = tables["line"].sale_id.map(tables["sale"].set_index("id").returned.eq("yes")) * 5
    with pytest.raises(InputError, match=r"line.parquet, column 'quantity'"):
        hinctl.atomize(written(tmp_path, tables, "rows"), output=tmp_path / "atomic.hin")


def test_a_derived_label_is_made_from_columns_that_are_then_no_inputs(tmp_path):
    draw = np.random.default_rng(0)
    loan = {"id": range(200), "status": draw.choice(list("ABCD"), 200), "amount": draw.random(200)}
    folder = saved(tmp_path / "tables", loan=loan)
    hinctl.atomize(folder, target="loan.status IN ('B', 'D')", output=tmp_path / "atomic.hin")
    task = load_task(tmp_path / "atomic.hin")
    manifest = task.graph.manifest
    assert (manifest.target.classes, [encoder.column for encoder in manifest.encoders]) == (
        ["false", "true"],
        ["amount"],
    )
    rows = np.array(task.graph.keys["loan"].take(task.train.rows).to_pylist(), int)
    assert task.train.labels[:, 1].tolist() == np.isin(loan["status"][rows], ["B", "D"]).tolist()


FORECAST = "forecast: customer, over: sale, horizon: 14d"


@pytest.mark.parametrize(
    ("old", "new", "task", "message"),
    [
        ("    time: sale_id\n", "", FORECAST, r"tables.line\): it refers to 'sale', so it has to say when"),
        ("", "", "forecast: customer, over: sale", "needs 'horizon'"),
        ("", "", FORECAST.replace("14d", "14 days"), "is not a span"),
        ("", "", FORECAST.replace("14d", "14"), "has no unit"),
        ("", "", FORECAST.replace("14d", "1y"), "No whole window of 1y"),
        ("", "", FORECAST.replace("sale", "product"), "does not refer to 'customer'"),
        ("", "", FORECAST + ", label: sum(totl)", "Did you mean 'total'"),
        ("", "", FORECAST + ", label: total > 5", "is not an aggregate"),
        ("", "", FORECAST + ", label: max(placed) - min(placed)", "is a time or an interval"),
        ("", "", FORECAST + ", kind: regress", "is no number"),
        ("", "", FORECAST + ", label: histogram(channel)", "is a list"),
        ("", "", FORECAST + ", label: 'count(*); DROP TABLE sale'", "not one SQL expression"),
        ("", "", FORECAST + ", label: (SELECT count(*) FROM sale)", "has a subquery"),
        ("", "", FORECAST + ", split: {time: [2024-07-01, 2024-06-01]}", "earlier time first"),
        ("", "", FORECAST + ", split: {time: [June, 2024-07-01]}", "'June' is not a time"),
        ("time: placed", "time: channel", FORECAST, "column 'channel'.* is not a date"),
    ],
)
def test_a_slip_is_refused_with_its_cause(tmp_path, old, new, task, message):
    folder = written(tmp_path, database(0), "forecast")
    write_tables(folder, {"schema.yaml": f"{TABLES.replace(old, new)}task: {{{task}}}"})
    with pytest.raises(InputError, match=message):
        hinctl.atomize(folder, output=tmp_path / "atomic.hin")


def test_formula_1_has_relbenchs_training_rows(data, tmp_path):
    schema = (ROOT / "schemas" / "f1-dnf.yaml").read_text()
    tables = schema[schema.index("  drivers:") : schema.index("      statusId:")]
    for label, horizon, rows in (("bool_or(statusId <> 1)", "30d", 11_411), ("avg(positionOrder)", "60d", 7453)):
        task = (
            f"{{forecast: drivers, over: results, horizon: {horizon}, label: {label}, split: {{time: [2005, 2010]}}}}"
        )
        write_tables(tmp_path, {"schema.yaml": f"tables:\n{tables}task: {task}"})
        found = hinctl.atomize(data / "f1", schema=tmp_path / "schema.yaml", output=tmp_path / "atomic.hin")
        assert found["split"]["train"] == rows
