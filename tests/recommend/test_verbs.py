"""From a table of ratings to lists, for known and new users, with and without time."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hinctl
from hinctl import InputError
from hinctl.graph.selection import atomic
from hinctl.models.checks import check_model
from hinctl.models.config import ModelConfig
from hinctl.models.pair_training import non_negative_blend
from hinctl.tasks import load_for_evaluation

GENRES = 6
BRIEF = {"steps": 100, "candidates": 40}
TOWERS = {"epochs": 2, "width": 8}
SCHEMA = """
tables:
  user: {key: id, columns: {club: category}}
  film: {key: id, columns: {genre: category}}
  rating: {edge: [user_id, film_id], columns: {user_id: {ref: user}, film_id: {ref: film}}}
task: {link: rating, split: {unseen: 0.5}}
"""


def write(folder, **tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    return folder


def lists(model, rows, **options):
    hinctl.predict(model, rows, output="lists.csv", **options)
    found = pd.read_csv("lists.csv", dtype={"source": str, "target": str})
    return found.groupby("source", sort=False)["target"].agg(list).to_dict()


def genres(films):
    return {int(film) % GENRES for film in films}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Each user's club is the genre that they watch. Many films have been seen once, or never."""
    folder = tmp_path_factory.mktemp("films")
    draw = np.random.default_rng(0)
    chances = 1 / np.arange(1, 101)
    pairs = [
        (user, GENRES * place + user % GENRES)
        for user in range(300)
        for place in draw.choice(100, 12, replace=False, p=chances / chances.sum())
    ]
    write(
        folder / "tables",
        user={"id": range(300), "club": [f"c{user % GENRES}" for user in range(300)]},
        film={"id": range(600), "genre": [f"g{film % GENRES}" for film in range(600)]},
        rating=pd.DataFrame(pairs, columns=["user_id", "film_id"]),
    )
    (folder / "tables" / "schema.yaml").write_text(SCHEMA)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        hinctl.atomize("tables")
        hinctl.train(settings=BRIEF)
        hinctl.distill(settings=TOWERS)
    return folder


@pytest.fixture
def films(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_the_student_beats_its_baselines_on_known_and_unseen_users(films):
    result = hinctl.evaluate("student.model")
    assert result["headline"]["part"] == "test" and result["headline"]["metric"] == "ndcg_at_20"
    assert result["negatives"] == result["rows"]
    assert result["rows"]["test_unseen"] == 7 * result["sources"]["test_unseen"] > 100
    for part in ("test", "test_unseen"):
        ours, ease = (one["metrics"][part]["recall_at_20"] for one in (result, result["baselines"]["ease"]))
        assert ours > ease > result["baseline"]["metrics"][part]["recall_at_20"]


def test_no_link_of_an_unseen_user_reaches_training(films):
    task, _, test = load_for_evaluation(Path("atomic.hin"))
    unseen = np.unique(test.rows[test.unseen, 1])
    assert len(unseen) > 10 and not task.history.links[0][unseen].nnz
    assert not np.isin(task.valid.rows[:, 1], unseen).any()
    assert np.bincount(test.history.rows[:, 1])[unseen].tolist() == [5] * len(unseen)


@pytest.mark.parametrize("model", ["teacher.model", "student.model"])
def test_a_list_never_has_a_link_from_the_tables_and_is_the_same_from_file_and_folder(films, model):
    rated = pd.read_csv("tables/rating.csv", dtype=str).groupby("user_id")["film_id"].agg(set)
    found = lists(model, "tables/user.csv", top=5)
    assert list(found) == [str(user) for user in range(300)]
    assert all(len(films) == 5 and not rated[user] & set(films) for user, films in found.items())
    assert np.mean([genres(films) == {int(user) % GENRES} for user, films in found.items()]) > 0.95
    write(Path(), few={"user_id": [3, 200]})
    assert lists(model, "few.csv", top=5) == {user: found[user] for user in ("3", "200")}
    assert lists(model, "tables", top=5) == found
    best = pd.read_csv("lists.csv").query("rank == 2").rename(columns={"source": "user_id", "target": "film_id"})
    best.to_csv("pairs.csv", index=False)
    hinctl.predict(model, "pairs.csv")
    np.testing.assert_allclose(pd.read_csv("predictions.csv")["score"], best["score"], atol=1e-4)


@pytest.mark.parametrize("model", ["teacher.model", "student.model"])
def test_new_users_are_served_by_their_links_or_columns_and_new_films_by_theirs(films, model):
    new = write(
        Path("new"),
        user={"id": ["clubber", "blank"], "club": ["c4", None]},
        film={"id": ["6002"], "genre": ["g2"]},
        rating={"user_id": ["fan"] * 3, "film_id": [2, 8, 14]},
    )
    found = lists(model, new, top=120)
    assert list(found) == ["clubber", "blank", "fan"]
    assert genres(found["clubber"][:5]) == {4} and genres(found["fan"][:5]) == {2}
    assert not {"2", "8", "14"} & set(found["fan"]) and "6002" in found["fan"][:60]
    assert len(found["blank"]) == 120 and len(genres(found["blank"][:12])) > 2
    alone = write(Path("alone"), rating={"user_id": ["fan"] * 3, "film_id": [2, 8, 14]})
    assert lists(model, alone, top=120)["fan"][:10] == [film for film in found["fan"] if film != "6002"][:10]
    with pytest.raises(InputError, match=r"'fan'.*give a folder"):
        hinctl.predict(model, "alone/rating.csv", top=3)


def test_a_student_recommends_without_torch(films):
    code = "import hinctl, sys; hinctl.predict('student.model', 'tables', top=3); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


PAPERS = {"width": 32, "link_width": 32, "output_layers": 0, "end_layers": 2, "decoder": "normalised"}
PAPERS |= {"negatives": "one", "schedule": "one_cycle", "warm_up": 5, "epochs": 80, "validate_every": 20}


@pytest.mark.parametrize(
    ("model", "settings"), [("srgcn", {"epochs": 15, "hide_links": True}), ("srgcn,ranker", PAPERS)]
)
def test_a_networks_student_serves_new_users_too(films, model, settings):
    Path("tables/schema.yaml").write_text(SCHEMA.replace("link: rating", "link: rating, metric: roc_auc"))
    hinctl.atomize("tables")
    assert hinctl.train(model=model, settings=settings)["metrics"]["valid"]["roc_auc"] > 0.85
    hinctl.distill(settings={"epochs": 20})
    new = write(Path("new"), rating={"user_id": ["fan"] * 5, "film_id": [2, 8, 14, 20, 26]})
    for file in ("teacher.model", "student.model"):
        assert genres(lists(file, new, top=3)["fan"]) == {2}


def test_a_blend_gives_no_weight_to_a_signal_that_speaks_against_links():
    is_link = np.arange(400) % 2 == 0
    features = np.random.default_rng(0).random((400, 2)) + np.column_stack([is_link, 3 * ~is_link]) / 2
    helpful, contrary, _ = non_negative_blend(features, is_link).layers[0][0]
    assert helpful > 0 and contrary == 0


def test_the_default_teacher_is_never_behind_a_baseline(films):
    result = hinctl.train(settings={"candidates": 1, "hidden": 1, "steps": 1})
    rivals = [result["baseline"], *result["baseline"]["rivals"].values()]
    assert all(result["metrics"]["valid"]["ndcg_at_20"] >= one["metrics"]["valid"]["ndcg_at_20"] for one in rivals)
    hinctl.train(model="ease")
    compared = hinctl.distill(settings=TOWERS)["comparison"]
    student, teacher = (compared[role]["metrics"]["valid"]["recall_at_20"] for role in ("student", "teacher"))
    assert student > teacher - 0.03


def test_a_search_keeps_the_column_that_tells(inline, films):
    result = hinctl.refine(budget=16, tune=0, settings={"steps": 25, "candidates": 20})
    assert result["teacher"]["model"] == "ranker"
    assert any(part["cost"] > 0 for part in result["worth"] if part["kept"] and part["cost"] is not None)


@pytest.mark.parametrize("name", ["ranker", "ease", "ranker,srgcn"])
def test_recommenders_keep_the_contract(films, name):
    task, whole, _ = load_for_evaluation(Path("atomic.hin"))
    config = ModelConfig.named(name, "link")
    small = {"steps": 25, "candidates": 20, "epochs": 2}
    config = config.changed({key: small[last] for key in config.settings() if (last := key.split(".")[-1]) in small})

    def build():
        task.fit_cache.clear()
        return config.build(task, atomic(whole.manifest, 1))

    check_model(build, task, whole)


SHOP = """
tables:
  customer: {key: id, columns: {}}
  product: {key: id, columns: {}}
  sale:
    time: day
    columns: {customer_id: {ref: customer}, product_id: {ref: product}, kind: category}
task: {forecast: customer, over: sale, horizon: 10d, label: "list(product_id) FILTER (WHERE kind = 'paid')"%s}
"""


def sales(days=100):
    """Each customer has two staples. Product 99 is only ever returned, and 98 is everyone's from day 60."""
    draw = np.random.default_rng(0)
    rows = []
    for day in range(days):
        for customer in np.flatnonzero(draw.random(80) < 0.15):
            date = pd.Timestamp("2024-01-01") + pd.Timedelta(days=day)
            bought = [customer % 40, 40 + customer % 7, 50 + draw.integers(40), *([98] if day >= 60 else [])]
            rows += [(customer, product, "paid", date) for product in bought] + [(customer, 99, "returned", date)]
    frame = pd.DataFrame(rows, columns=["customer_id", "product_id", "kind", "day"])
    return {"customer": {"id": range(80)}, "product": {"id": range(100)}, "sale": frame}


def test_a_forecast_of_a_list_repeats_staples_and_sees_nothing_later(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = sales()
    (write(Path("tables"), **tables) / "schema.yaml").write_text(SHOP % ", split: {time: [2024-03-15, 2024-03-25]}")
    hinctl.atomize("tables")
    hinctl.train(settings=BRIEF)
    hinctl.distill(settings=TOWERS)
    result = hinctl.evaluate("student.model")
    assert result["metrics"]["test"]["map_at_10"] > 0.6 and {"ease", "repeats"} == set(result["baselines"])
    found = lists("student.model", "tables", at="2024-03-25")
    assert pd.read_csv("lists.csv")["cutoff"].unique().tolist() == ["2024-03-25"]
    assert all({str(int(customer) % 40), "98"} <= set(top[:3]) and "99" not in top for customer, top in found.items())

    sale = tables["sale"]
    next_ten = sale.query("'2024-03-25' < day <= '2024-04-04' and kind == 'paid'").astype(str)
    longer = lists("student.model", "tables", at="2024-03-25", top=20)
    bought = next_ten.groupby("customer_id")["product_id"].agg(set)
    recalls = [len(products & set(longer[customer])) / len(products) for customer, products in bought.items()]
    assert np.mean(recalls) == pytest.approx(result["metrics"]["test"]["recall_at_20"], abs=0.005)

    # Without the rows after the cut-off, the lists and the models are the same.
    earlier = write(Path("earlier"), **tables | {"sale": sale.query("day <= '2024-03-25'")})
    assert lists("student.model", earlier) == found
    hinctl.atomize(earlier, schema="tables/schema.yaml")
    hinctl.train(settings=BRIEF)
    hinctl.distill(settings=TOWERS)
    assert lists("student.model", earlier) == found


@pytest.mark.parametrize(
    ("label", "problem"),
    [("list(day)", "names nothing to recommend"), ("list(product_id)[1:2]", r"write list\(COLUMN\)")],
)
def test_a_list_has_to_be_of_keys(tmp_path, label, problem):
    folder = write(tmp_path / "tables", **sales(60))
    (folder / "schema.yaml").write_text((SHOP % "").replace("list(product_id) FILTER (WHERE kind = 'paid')", label))
    with pytest.raises(InputError, match=problem):
        hinctl.atomize(folder, output=tmp_path / "atomic.hin")


def test_a_dated_edge_table_is_split_by_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rating = sales()["sale"].drop(columns="kind").rename(columns={"day": "rated_at"})
    write(Path("tables"), rating=rating)
    assert hinctl.init("tables", target="rating")["schema"]["tables"]["rating"]["time"] == "rated_at"
    valid, test = hinctl.atomize("tables")["starts"]
    task, _, held_out = load_for_evaluation(Path("atomic.hin"))
    first = rating.groupby(["customer_id", "product_id"])["rated_at"].min()
    assert task.graph.database.cells["rating"].nnz == task.history.links[0].nnz == (first < valid).sum()
    assert len(held_out) == (first >= test).sum()
    hinctl.train(settings=BRIEF)
    hinctl.distill(settings=TOWERS)
    new = write(Path("new"), rating={"customer_id": ["undated", "3"], "product_id": [5, None]})
    found = lists("student.model", new, top=100)
    assert "5" not in found["undated"]
    assert set(found["3"]) == set(rating["product_id"].astype(str)) - set(map(str, first[3].index))


def test_excluded_pairs_are_never_offered_and_never_learned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = sales()
    ends = "edge: [customer_id, product_id], columns: {customer_id: {ref: customer}, product_id: {ref: product}}"
    schema = f"""
    tables:
      customer: {{key: id}}
      product: {{key: id}}
      sale: {{where: kind = 'paid', time: day, {ends}}}
      returned: {{source: sale.csv, where: kind = 'returned', {ends}}}
    """
    path = write(Path("tables"), **tables) / "schema.yaml"
    path.write_text(schema + "task: {link: sale}")
    with pytest.raises(InputError, match="has to say when its rows came to be"):
        hinctl.atomize("tables")
    path.write_text(schema + "task: {link: sale, exclude: returned}")
    tables["sale"].loc[len(tables["sale"])] = (0, 99, "paid", pd.Timestamp("2024-01-01"))
    write(Path("tables"), **tables)
    hinctl.atomize("tables")
    assert not load_for_evaluation(Path("atomic.hin"))[1].database.cells["returned"].nnz
    hinctl.train(model="popularity")
    hinctl.distill(settings=TOWERS)
    rows = {"customer_id": ["80.0", "81.0"], "product_id": [98, 5], "kind": ["returned", "paid"]}
    new = write(Path("new"), sale=rows, customer={"id": ["80.0"]})
    for model in ("teacher.model", "student.model"):
        assert not any("99" in top for top in lists(model, "tables/customer.csv", top=100).values())
        found = lists(model, new, top=100)
        assert list(found) == ["80", "81"] and "98" not in found["80"] and {"98", "99"} <= set(found["81"])
