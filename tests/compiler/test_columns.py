import numpy as np
import pyarrow as pa
import pytest

from hinctl import InputError
from tests.support import TASK, one_column, with_task


def block(compiled, relation):
    return next(arc.weights for arc in compiled.graph().arcs if arc.relation.name == relation)


def test_category(build):
    compiled = build(one_column("category"), t=with_task(x=["007", " 7 ", "", "NA", "7"]))
    assert compiled.edges("t.x") == {("1", "007"), ("2", "7"), ("4", "NA"), ("5", "7")}


def test_missing_as_a_node(build):
    compiled = build(one_column("{type: category, missing: node}"), t=with_task(x=["a", "", "\\N"]))
    assert compiled.edges("t.x") == {("1", "a"), ("2", ""), ("3", "")}


def test_set(build):
    compiled = build(one_column("{type: set, sep: '|', as: tag}"), t=with_task(x=["a|b", "b| b |", "", "|"]))
    assert compiled.edges("t.x") == {("1", "a"), ("1", "b"), ("2", "b")}
    assert compiled.keys("tag") == ["a", "b"]


def test_set_needs_a_separator(build):
    with pytest.raises(InputError, match=r"t\.csv, column 'x'.*sep"):
        build(one_column("set"), t=with_task(x=["a|b", "b"]))


def test_text_counts_words_that_two_rows_use(build):
    compiled = build(one_column("text"), t=with_task(x=["Été, a été! once once", "ÉTÉ a 42", "42", ""]))
    assert compiled.weights("t.x") == {("1", "été"): 2, ("2", "été"): 1, ("2", "42"): 1, ("3", "42"): 1}


def test_columns_share_a_type_and_keep_their_own_relations(build):
    schema = "tables: {t: {key: id, columns: {a: {type: category, as: p}, b: {type: category, as: p}}}}\n" + TASK
    compiled = build(schema, t=with_task(a=["x", "y"], b=["y", "z"]))
    assert compiled.result["nodes"] == {"t": 2, "p": 3}
    assert compiled.result["edges"] == {"t->p": 4}
    assert compiled.edges("t.b") == {("1", "y"), ("2", "z")}


def test_numbers_come_in_two_forms(build):
    compiled = build(one_column("{type: number, bins: 2}"), t=with_task(x=[1, 2, 4, 5, "", "inf", "NA"]))
    np.testing.assert_allclose(block(compiled, "t/numbers")[:, 0], np.array([-2, -1, 1, 2, 0, 0, 0]) / 2.5**0.5, 1e-6)
    low, high = "-inf < x <= 2.0", "2.0 < x <= inf"
    assert compiled.edges("t/quantiles") == {("1", low), ("2", low), ("3", high), ("4", high)}
    (encoder,) = compiled.manifest.encoders
    assert [*encoder.mean, *encoder.scale, *encoder.cuts] == pytest.approx([3, 2.5**0.5, 2])


@pytest.mark.parametrize("values", [["", ""], [7, 7], [0, 0], [1e308, -1e308]])
def test_odd_numbers_stay_finite(build, values):
    assert np.isfinite(block(build(one_column("number"), t=with_task(x=values)), "t/numbers")).all()


def test_a_word_among_numbers_is_named(build):
    with pytest.raises(InputError, match=r"t\.csv, column 'x': 'ten' \(data row 2\) is not a number"):
        build(one_column("number"), t=with_task(x=[1, "ten", 3]))


def test_date(build):
    compiled = build(one_column("date"), t=with_task(x=["1970-01-02", "1970-03-02 06:00:00", ""]))
    assert compiled.edges("t.x") == {
        ("1", "month 01"),
        ("1", "weekday 5"),
        ("2", "month 03"),
        ("2", "weekday 1"),
        ("2", "hour 06"),
    }
    assert compiled.weights("t/numbers") == {("1", "x"): 1, ("2", "x"): 60.25, ("3", "x"): None}


def test_vectors_from_text_and_from_lists_agree(build, tmp_path):
    from_text = block(build(one_column("vector"), t=with_task(x=["[1, 2]", "3 0", ""])), "t.x")
    (tmp_path / "t.csv").unlink()
    columns = {"id": [1, 2, 3], "x": [[1.0, 2.0], [3.0, 0.0], None], "y": list("aba"), "part": ["train", "valid", None]}
    assert from_text.tolist() == [[-1, 1], [1, -1], [0, 0]]
    assert block(build(one_column("vector"), t=pa.table(columns)), "t.x").tolist() == from_text.tolist()


@pytest.mark.parametrize(("odd", "problem"), [("1 2 3", "does not have the 2 entries"), ("1 x", "not a list")])
def test_bad_vectors(build, odd, problem):
    with pytest.raises(InputError, match=f"'{odd}' .*{problem}"):
        build(one_column("vector"), t=with_task(x=["1 2", "3 4", odd]))


def test_label_and_split_never_become_attributes(build):
    schema = "tables: {t: {key: id, columns: {x: category, Y: category, part: [category, text]}}}\n" + TASK
    assert build(schema, t=with_task(x=["p", "q"])).result["nodes"] == {"t": 2, "t.x": 2}
