import csv
from pathlib import Path

import numpy as np
import pytest

import hinctl
from hinctl import InputError
from hinctl.graph.pairs import known_links
from hinctl.recommend.towers import TowerRanking
from hinctl.tasks import load_for_evaluation, ranking

SCHEMA = """
tables:
  likes: &pairs
    edge: [user, item]
    columns: {{user: {{type: category, as: user}}, item: {{type: category, as: item}}}}
  {}
task: {{{}}}
"""


def test_metrics_by_hand(build, monkeypatch):
    rows = "u,0,train,1 v,1,train,1 u,1,valid,1 u,3,valid,1 v,4,valid,1 u,2,valid,0 v,0,valid,0 v,2,valid,0 v,3,valid,0"
    task = build(
        SCHEMA.format("", "link: likes, label: y, split: {column: part}"),
        likes="user,item,part,y\n" + rows.replace(" ", "\n"),
    ).task()
    monkeypatch.setattr(ranking, "LIST_LENGTH", 2)
    towers = [TowerRanking(task.history, 0, np.ones((2, 1)), np.array([[9.0], [5], [4], [1], [4.0]]))]
    # Links score 5, 1 and 4, and the other pairs 4, 9, 4 and 1. v's link is behind one pair and ties with another.
    expected = {"roc_auc": (3 + 0.5 + 2) / 12, "mrr": (1 + 1 / 2.5) / 2}
    metrics = task.validator.metrics(lambda history: towers)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    towers[0].keys[4] = 4.5
    # u's list starts with one of its two links. v's one link is second.
    second = 1 / np.log2(3)
    expected = {"recall_at_20": (0.5 + 1) / 2, "map_at_10": (0.5 + 0.5) / 2}
    expected["ndcg_at_20"] = (1 / (1 + second) + second) / 2
    metrics = task.validator.metrics(lambda history: towers)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_a_source_with_nearly_every_link_still_gets_its_negatives_and_one_with_all_is_reported(build):
    rows = [(user, item, "train" if item % 2 else "valid") for user in "uv" for item in range(200)]
    text = "user,item,part\n" + "".join(f"{user},{item},{part}\n" for user, item, part in rows[1:])
    compiled = build(SCHEMA.format("", "link: likes, split: {column: part}"), likes=text)
    model = hinctl.train(compiled.path, model="popularity", output=compiled.path.with_name("teacher.model"))["output"]
    result = hinctl.evaluate(model, hin=compiled.path)
    assert result["negatives"] == {"valid": 99}
    assert "only 99 negatives for 199 links" in result["notes"][0]


def tastes(seed):
    """Each user likes items of one of eight kinds."""
    draw = np.random.default_rng(seed)
    pairs = ((user, 8 * item + user % 8) for user in range(120) for item in draw.permutation(25)[:12])
    return "user,item\n" + "".join(f"u{user},i{item}\n" for user, item in pairs)


def test_two_hop_negatives_are_two_hops_away_and_no_links(build):
    friends = "a,b\n" + "".join(f"u{user},u{(user + 1) % 120}\n" for user in range(120))
    table = "friend: {edge: [a, b], columns: {a: {type: category, as: user}, b: {type: category, as: user}}}"
    task = build(SCHEMA.format(table, "link: likes, negatives: two_hop"), likes=tastes(0), friend=friends).task()
    graph = task.graph
    (relation,) = task.validator.windows
    assert len(relation.others) == len(relation.links)
    assert not known_links(graph, task.known, 0)[tuple(relation.others.T)].any()
    users, items = (np.array([int(key[1:]) for key in graph.keys[name].to_pylist()]) for name in ("user", "item"))
    assert set((items[relation.others[:, 1]] - users[relation.others[:, 0]]) % 8) == {1, 7}


@pytest.mark.parametrize(("model", "mode"), [("srgcn", "full"), ("rsage", "sampled"), ("srgcn", "precomputed")])
def test_from_search_to_recommendations(inline, build, monkeypatch, tmp_path, model, mode):
    compiled = build(SCHEMA.format("views: *pairs", "link: [likes, views]"), likes=tastes(0), views=tastes(1))
    monkeypatch.chdir(tmp_path)
    settings = {"mode": mode, "width": 16, "epochs": 40}
    if mode == "full":
        assert hinctl.refine(budget=4, tune=0, model=model, settings=settings)["search"]["trained"] > 1
    hinctl.train(model=model, settings=settings)
    result = hinctl.evaluate("teacher.model")
    assert result["metrics"]["test"]["roc_auc"] > 0.75
    assert result["metrics"]["test"]["recall_at_20"] > 0.5 > 0.3 > result["baseline"]["metrics"]["test"]["recall_at_20"]

    Path("who.csv").write_text("user\nu9\nu2\n")
    assert hinctl.predict("teacher.model", "who.csv", top=3)["rows"] == 12
    rows = [
        row for row in csv.DictReader(Path("predictions.csv").read_text().splitlines()) if row["relation"] == "likes"
    ]
    assert [(row["source"], row["rank"], int(row["target"][1:]) % 8) for row in rows] == [
        (f"u{user}", rank, user % 8) for user in (9, 2) for rank in "123"
    ]
    assert not {(row["source"], row["target"]) for row in rows} & compiled.edges("likes")
    Path("who.csv").write_text(f"user,item\nu9,{rows[0]['target']}\n")
    hinctl.predict("teacher.model", "who.csv")
    assert float(Path("predictions.csv").read_text().splitlines()[1].split(",")[-1]) == pytest.approx(
        float(rows[0]["score"]), abs=1e-4
    )
    Path("who.csv").write_text("user\nnobody\n")
    with pytest.raises(InputError, match="'nobody'"):
        hinctl.predict("teacher.model", "who.csv", top=3)
    with pytest.raises(InputError, match="'ridge' cannot learn a 'link' task"):
        hinctl.train(model="ridge")


def test_a_row_that_names_both_ends_of_a_held_out_link_is_cut_off(build):
    table = "review: {key: id, columns: {by: {type: category, as: user}, of: {type: category, as: item}}}"
    compiled = build(
        SCHEMA.format(table, "link: likes, split: {column: part}"),
        likes="user,item,part\nu,a,train\nu,b,valid\nv,a,test\n",
        review="id,by,of\n1,u,a\n2,u,b\n3,v,a\n4,v,b\n",
    )
    assert compiled.edges("review.by") == {("1", "u"), ("4", "v")}
    assert compiled.edges("review.of") == {("1", "a"), ("4", "b")}
    assert len(load_for_evaluation(compiled.path)[2]) == 1


@pytest.mark.parametrize("lines", ["{key: n, columns: {%s}}", "{edge: [order, item], columns: {%s}}"])
def test_order_lines_do_not_repeat_a_held_out_link(build, lines):
    tables = "orders: {key: id, columns: {by: {type: category, as: user}}}\n  line: "
    tables += lines % "order: {ref: orders}, item: {type: category, as: item}"
    compiled = build(
        SCHEMA.format(tables, "link: likes, split: {column: part}"),
        likes="user,item,part\nu,a,train\nu,b,valid\nv,b,\n",
        orders="id,by\n1,u\n2,v\n",
        line="n,order,item\n1,1,a\n2,2,b\n3,1,b\n",
    )
    assert compiled.edges("line" if "edge" in lines else "line.item") == {("1", "a"), ("2", "b")}
    assert len(compiled.edges("orders.by")) == 2
    task = compiled.task()
    # v's link is in no part, but is an edge all the same.
    assert task.history.excluded[0].toarray().tolist() == [[True, False], [False, True]]
