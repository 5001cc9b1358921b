"""A row's score does not depend on the rows beside it, and no output replaces a user's file."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hinctl
from hinctl import InputError
from hinctl.columns.plain import NotPlain
from tests.support import BRIEF, QUICK, Compiled

SCHEMA = """
tables:
  t:
    key: id
    time: none
    columns: {n: number, day: date, city: category, vip: category, tags: {type: set, sep: "|"}, p: {ref: p}}
  p: {key: id, columns: {}}
task: {predict: t.y}
"""
ROW = {"n": 31.125, "day": "2023-11-01", "city": "7", "vip": "True", "tags": "a|3", "p": "1"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    pairs = ("7,a|3,1", "Cork,b|3,s9")
    lines = (f"{n},{n / 3},{n % 28 + 1}/11/2023,{n % 3 > 0},{pairs[n % 2]},{'xy'[n % 5 > 2]}" for n in range(120))
    Compiled(folder, SCHEMA, {"t": "id,n,day,vip,city,tags,p,y\n" + "\n".join(lines), "p": "id\n1\ns9"})
    with chdir(folder):
        hinctl.train(model="srgcn", settings=QUICK)
        hinctl.distill(settings=BRIEF | {"width": 32})
    return folder


@pytest.fixture(scope="module")
def student(folder):
    return hinctl.load(folder / "student.model")


@pytest.mark.parametrize(
    "same",
    [
        {"n": "31.125"},
        {"day": "01/11/2023"},
        {"day": np.datetime64("2023-11-01")},
        {"city": 7.0},
        {"vip": True},
        {"vip": "TRUE"},
        {"tags": ["a", 3]},
        {"p": "1.0"},
        {"meta": {}},
    ],
)
def test_a_value_means_the_same_alone_and_beside_untidy_rows(student, same):
    wanted, untidy = student.predict(ROW)["p_x"], ROW | {"n": " 2 ", "city": " Cork ", "tags": "b", "p": "s9"}
    assert student.predict(untidy)["p_x"] != pytest.approx(wanted, abs=1e-5)
    assert student.predict(ROW | same)["p_x"] == pytest.approx(wanted, abs=1e-6)
    assert student.predict([ROW | same, untidy])[0]["p_x"] == pytest.approx(wanted, abs=1e-6)
    assert student.unknown == {}


PIECES = ["Cork", "a", "b", "|", "s9", "None", "\\N", "e\u0301", " ", "\t", "\r", "\xa0", "\u2003"]
UNTIDY = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["city", "tags", "p"]), UNTIDY), min_size=30, max_size=30))
def test_text_is_trimmed_in_python_as_by_the_compiler(student, changes):
    rows = [ROW | {column: text} for column, text in changes]
    by_compiler = student.predict([*rows, ROW | {"n": "2"}])
    assert [student.predict(row)["p_x"] for row in rows] == pytest.approx(
        [answer["p_x"] for answer in by_compiler[:-1]], abs=1e-6
    )


def test_common_untidiness_needs_no_compiler(student):
    def feed(**changes):
        return student.plain.feed({"t": {name: [value] for name, value in (ROW | changes).items()}})

    fed = feed(city="None", tags=" e\u0301\xa0| b\t", p=" s9 ")
    assert [fed[name][0] for name in ("city", "tags", "p")] == ["None", "\xe9|b", "s9"]
    with pytest.raises(NotPlain):
        feed(p="None")


def test_one_odd_cell_changes_no_other(student):
    wanted = student.predict(ROW)["p_x"]
    assert student.predict([ROW, ROW | {"n": "1,5"}])[0]["p_x"] == pytest.approx(wanted, abs=1e-6)
    for column, either, odd in (("n", "31.125", "1,5"), ("day", "01/11/2023", "04/13/2023")):
        with pytest.raises(InputError, match=f"{odd}.* is not spelt as in training"):
            student.predict([ROW | {column: either}, ROW | {column: odd}])
    american = [ROW | {"day": f"11/{day}/2023"} for day in (1, *range(13, 23))]
    assert student.predict(american)[0]["p_x"] == pytest.approx(wanted, abs=1e-6)


def test_odd_tables(student):
    with pytest.raises(InputError, match="has no 'n'"):
        student.predict([ROW, {"nn" if name == "n" else name: value for name, value in ROW.items()}])
    with pytest.raises(InputError, match="Two columns are named 'n'"):
        student.predict(pd.DataFrame([ROW])[[*ROW, "n"]])
    assert list(student.predict(pd.DataFrame([ROW])[:0])) == ["prediction", "p_x", "p_y"]


def test_no_output_replaces_another_kind_of_file(folder, monkeypatch):
    monkeypatch.chdir(folder)
    hinctl.export("atomic.hin", output="graph")
    mine = [Path(name) for name in ("weights.pt", "mine.onnx", "report.html", "mine.model", "graph/scores_1.parquet")]
    for file in mine:
        file.write_text("mine")
    before = {file: file.read_bytes() for file in [*mine, Path("p.csv"), Path("teacher.model")]}
    for attempt in (
        lambda: hinctl.predict("student.model", "t.csv", output="p.csv"),
        lambda: hinctl.export("atomic.hin", format="pyg", output="weights.pt"),
        lambda: hinctl.export("atomic.hin", output="graph"),
        lambda: hinctl.export("student.model", output="mine.onnx"),
        lambda: hinctl.train(output="mine.model"),
        lambda: hinctl.distill(teacher="other.model", output="teacher.model"),
        hinctl.report,
    ):
        with pytest.raises(InputError, match="Give -o"):
            attempt()
    assert {file: file.read_bytes() for file in before} == before
    for _ in range(2):
        hinctl.predict("student.model", "t.csv")
        hinctl.export("atomic.hin", format="pyg")


def test_damaged_weights_are_noticed(folder, tmp_path):
    content = bytearray((folder / "student.model").read_bytes())
    content[-400] ^= 1
    (tmp_path / "bad.model").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        hinctl.load(tmp_path / "bad.model")


def test_a_tower_does_not_hear_pairs_that_are_no_link(build, tmp_path, monkeypatch):
    pairs = "".join(f"u{row % 20},i{row * 7 % 31},{int(row % 9 > 0)}\n" for row in range(300))
    schema = "tables: {e: {edge: [u, i], columns: {u: category, i: category}}}\ntask: {link: e, label: ok}"
    build(schema, e="u,i,ok\n" + pairs)
    monkeypatch.chdir(tmp_path)
    hinctl.train(settings=QUICK)
    tower = hinctl.load(hinctl.distill(settings=QUICK)["output"])
    link, other = {"u": "new", "i": "i1", "ok": 1}, {"u": "new", "i": "i2", "ok": 0}
    one, marked, both = (
        tower.predict({"key": "new"}, {"e": rows})["embedding"]
        for rows in ([link], [link, other], [link, other | {"ok": 1}])
    )
    assert marked == one != both


def test_a_key_named_like_an_answer_gets_another_name(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "prediction,c,y\n" + "".join(f"{n},{n % 3},{'xy'[n % 2]}\n" for n in range(60))
    build("{tables: {t: {key: prediction, columns: {c: category}}}, task: {predict: t.y}}", t=rows)
    hinctl.train(model="srgcn", settings=QUICK)
    Path("new.csv").write_text(rows)
    scores = pd.read_csv(hinctl.predict("teacher.model", "new.csv")["output"])
    assert list(scores) == ["key_prediction", "prediction", "p_x", "p_y"]
