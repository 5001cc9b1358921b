import pyarrow as pa
import pytest

from hinctl import InputError
from tests.support import TASK, with_task


def with_parent(setting=""):
    return f"tables: {{t: {{key: id, columns: {{x: {{ref: p{setting}}}}}}}, p: {{key: id, columns: {{}}}}}}\n{TASK}"


def with_edges(setting=""):
    return f"""
        tables:
          t: {{key: id, columns: {{}}}}
          e:
            edge: [user, item]
            weight: stars
            columns: {{user: {{type: category, as: user}}, item: {{ref: t{setting}}}}}
        {TASK}
        """


def test_keys_compare_as_text(build):
    compiled = build(with_parent(), t=with_task(x=["007", "7", ""]), p="id\n7\n007\n")
    assert compiled.edges("t.x") == {("1", "007"), ("2", "7")}


def test_a_whole_double_is_the_same_key_as_an_integer(build):
    child = pa.table(
        {"id": [1, 2, 3, 4], "x": [1.0, None, 2.0, float("nan")], "y": list("abab"), "part": ["train", "valid"] * 2}
    )
    compiled = build(with_parent(), t=child, p=pa.table({"id": [1, 2]}))
    assert compiled.edges("t.x") == {("1", "1"), ("3", "2")}
    assert compiled.keys("p") == ["1", "2"]


def test_dangling_is_an_error_by_default(build):
    with pytest.raises(
        InputError, match=r"t\.csv, column 'x': 2 values match no key of table 'p' \('ghost'\).*dangling"
    ):
        build(with_parent(), t=with_task(x=["ghost", "a", "ghost"]), p="id\na\n")


def test_dangling_kept(build):
    compiled = build(with_parent(", dangling: keep"), t=with_task(x=["ghost", "a"]), p="id\na\n")
    assert compiled.edges("t.x") == {("1", "ghost"), ("2", "a")}


def test_dropped_rows_leave_the_others_their_weights(build):
    edges = "user,item,stars\nu,ghost,1\nu,2,5\nv,1,3\nv,1,0.5\nw,1,\n"
    compiled = build(with_edges(", dangling: drop"), t=with_task(x=[0, 0]), e=edges)
    assert compiled.weights("e") == {("u", "2"): 5, ("v", "1"): 3.5, ("w", "1"): 1}


def test_a_repeated_key_shows_both_rows(build):
    with pytest.raises(InputError, match=r"(?s)p\.csv.*'a' is the key of more than one row.*row 1.*row 3"):
        build(with_parent(), t=with_task(x=["a", "a"]), p="id\na\nb\na\n")


def test_composite_keys_do_not_run_together(build):
    schema = "tables: {t: {key: [a, b], columns: {}}}\n" + TASK
    assert build(schema, t=with_task(a=["x|y", "x"], b=["z", "y|z"])).keys("t") == ["x\\|y|z", "x|y\\|z"]


def test_the_default_key_is_the_row_number(build):
    assert build("tables: {t: {columns: {x: category}}}\n" + TASK, t=with_task(x="pq")).edges("t.x") == {
        ("1", "p"),
        ("2", "q"),
    }
