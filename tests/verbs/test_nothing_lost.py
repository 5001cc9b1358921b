"""`predict` gives an answer for each row, reads a cell alike in any batch, and says when a column has changed."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hinctl
from hinctl import InputError
from tests.support import BRIEF

NAMES = "id,zip,rate,member,size,won"
SCHEMA = f"""
tables:
  sale:
    skip: 2
    header: [{NAMES}]
    key: id
    columns: {{zip: category, rate: number, member: category, size: number}}
task: {{predict: sale.won}}
"""
ABOVE = "Sales of March\nno,postcode,share,club,area,result\n"
pytestmark = pytest.mark.parametrize("model", ["teacher.model", "student.onnx"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    draw = np.random.default_rng(0)
    lines = []
    for row in range(600):
        code, rate, is_member = draw.choice([10115, 20095]), draw.integers(1, 99), draw.random() < 0.5
        won = (code == 10115) + rate / 50 + is_member + draw.normal(0, 0.5) > 2
        lines.append(f"S{row},{code},{rate}%,{'yes' if is_member else 'no'},{draw.integers(50, 90)},{won}\n")
    with chdir(folder := tmp_path_factory.mktemp("sales")):
        Path("sale.csv").write_text(ABOVE + "".join(lines))
        Path("schema.yaml").write_text(SCHEMA)
        hinctl.atomize(".")
        hinctl.train(model="ridge")
        hinctl.distill(settings=BRIEF)
        hinctl.export("student.model")
    return folder


def scored(folder, model, text, **options):
    with chdir(folder):
        Path("new.csv").write_text(text)
        result = hinctl.predict(model, "new.csv", **options)
        return pd.read_csv("predictions.csv", dtype={"id": str}, keep_default_na=False), result


ROWS = st.lists(st.sampled_from(["{},10115,5%,yes,60,", "{},,,,,", ",,,,,", ",20095,,no,,", "{},,,,,True"]), max_size=5)


@settings(max_examples=15)
@given(ROWS, st.booleans(), st.sampled_from(["", ABOVE, f"{NAMES}\n", f"Another title\n\n{NAMES}\n", "a\nb\n"]))
def test_one_answer_for_each_row_in_order(folder, model, rows, has_total, above):
    rows = [row.format(f"N{number}") for number, row in enumerate(rows)] + (["Total,,,,,"] if has_total else [])
    table, _ = scored(folder, model, above + "".join(f"{row}\n" for row in rows))
    assert table["id"].tolist() == [row.partition(",")[0] for row in rows]
    assert list(table) == ["id", "prediction", "p_False", "p_True"]


def test_a_file_with_no_header_needs_no_label(folder, model):
    for count in (1, 3):
        table, _ = scored(folder, model, "".join(f"N{row},10115,5%,yes,60\n" for row in range(count)))
        assert len(table) == count


def test_a_cell_means_the_same_in_any_spelling(folder, model):
    plain, _ = scored(folder, model, "a,10115,45%,yes,60,\nb,20095,7%,no,60,\n")
    for rows in ("a,10115.0,0.45,TRUE,60,\nb,20095,7%,False,60,\n", "a,10115,45 %,1,60,\nb,20095.0,0.07,N,60,\n"):
        table, result = scored(folder, model, rows)
        np.testing.assert_allclose(table["p_True"], plain["p_True"], atol=1e-6)
        assert result["unknown"] == {}


@pytest.mark.parametrize(("cells", "column"), [("45,yes,60", "rate"), ("$4,yes,60", "rate"), ("4%,yes,60%", "size")])
def test_another_unit_is_refused(folder, model, cells, column):
    with pytest.raises(InputError, match=f"column '{column}'.*Training's numbers"):
        scored(folder, model, f"a,10115,{cells},\n")
    with pytest.raises(InputError, match="no % sign"):
        hinctl.load(folder / "student.onnx").predict({"zip": 10115, "rate": 45, "member": "yes", "size": 60})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("10115,,yes,60", [("rate", "empty")]),
        ("99999,5%,yes,60", [("zip", "unknown")]),
        ("10115,5%,yes,6000", [("size", "out_of_range")]),
        ("10115,5%,yes,0.6", [("size", "out_of_range")]),
        ("10115,5%,yes,95", []),
    ],
)
def test_a_changed_column_is_named(folder, model, cells, expected, caplog):
    _, result = scored(folder, model, "".join(f"N{row},{cells},\n" for row in range(9)))
    assert [(warning["column"], warning["problem"]) for warning in result["warnings"]] == expected
    assert all(warning["message"] in caplog.text for warning in result["warnings"])


def test_a_threshold_replaces_the_models_own_and_other_options_must_apply(folder, model):
    rows = "".join(f"N{rate},10115,{rate}%,no,60,\n" for rate in range(1, 99))
    chances = scored(folder, model, rows)[0]["p_True"]
    for threshold in chances.quantile([0.2, 0.8]):
        table, _ = scored(folder, model, rows, threshold=threshold)
        assert table["prediction"].tolist() == (chances > threshold).tolist()
    for options in ({"threshold": 50}, {"top": 3}, *([{"hin": "atomic.hin"}] if "student" in model else [])):
        with pytest.raises(InputError, match=f"--{next(iter(options))}"):
            scored(folder, model, rows, **options)
