"""Small tables on which a default model can go blind. Teacher and student both have to get each right."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hinctl
from tests.support import write_tables


def names(prefix, count):
    return np.array([f"{prefix}{number}" for number in range(count)])


def flipped(truth, share, draw):
    return np.where(truth ^ (draw.random(len(truth)) < share), "yes", "no")


def many_towns(draw):
    town = draw.integers(101, size=1500)
    columns = {"town": names("Town", 101)[town], "x": draw.normal(size=1500), "y": flipped(town % 2 > 0, 0, draw)}
    return {"t": {"id": names("R", 1500), **columns}}


def counted_children(draw):
    visits = draw.integers(1, 13, 600)
    owners = np.repeat(names("U", 600), visits)
    return {
        "t": {"t_id": names("U", 600), "age": draw.integers(18, 70, 600), "y": flipped(visits > 6, 0.05, draw)},
        "visit": {"visit_id": names("V", len(owners)), "t_id": owners, "kind": draw.choice(list("abc"), len(owners))},
    }


def repeated_rows(draw):
    high = draw.integers(2, size=600)
    rates = [f"{rate:.0f}%" for rate in high * 50 + 40 * draw.random(600)]
    columns = {"rate": rates, "c": draw.choice(list("abc"), 600), "y": flipped(high > 0, 0.1, draw)}
    return {"t": {"name": names("Firm ", 600), **columns}}


def open_ended_dates(draw):
    days = draw.integers(1500, size=600)
    ends = np.where(draw.random(600) < 0.05, "9999-12-31", (np.datetime64("2022-01-01") + days).astype(str))
    return {"t": {"id": names("K", 600), "ends": ends, "y": flipped(days + draw.normal(0, 200, 600) > 750, 0, draw)}}


def keys_of_grandchildren(draw):
    kinds, owners = draw.integers(2, size=600), np.repeat(np.arange(600), 3)
    products = names("P", 120)[2 * draw.integers(60, size=1800) + kinds[owners]]
    return {
        "t": {"t_id": names("C", 600), "y": flipped(kinds > 0, 0.03, draw)},
        "bill": {"bill_id": names("B", 600), "t_id": names("C", 600), "fee": draw.random(600)},
        "product": {"product_id": names("P", 120), "price": draw.random(120)},
        "line": {"line_id": names("L", 1800), "bill_id": names("B", 600)[owners], "product_id": products}
        | {"count": draw.random(1800), "tax": draw.random(1800)},
    }


def compile_case(make, folder):
    tables = make(np.random.default_rng(0))
    write_tables(folder / "tables", {name: pa.table(columns) for name, columns in tables.items()})
    hinctl.atomize(folder / "tables", target="t.y", output=folder / "atomic.hin")


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (many_towns, 0.97),
        (counted_children, 0.9),
        (repeated_rows, 0.85),
        (open_ended_dates, 0.8),
        (keys_of_grandchildren, 0.9),
    ],
)
def test_the_default_teacher_and_student(tmp_path, monkeypatch, make, least):
    monkeypatch.chdir(tmp_path)
    compile_case(make, tmp_path)
    hinctl.distill(settings={"made_up_rows": 10_000})
    for model in ("teacher.model", "student.model"):
        assert hinctl.evaluate(model)["metrics"]["test"]["accuracy"] >= least
    hinctl.export("student.model")
    hinctl.predict("student.onnx", "tables", output="scored.parquet")
    labels = make(np.random.default_rng(0))["t"]["y"]
    assert np.mean(pq.read_table("scored.parquet")["prediction"].to_numpy() == labels) >= least


def test_ridge_solves_a_table_of_repeated_rows(tmp_path):
    compile_case(repeated_rows, tmp_path)
    for selection in ("vanilla", "atomic"):
        result = hinctl.train(tmp_path / "atomic.hin", output=tmp_path / "m", model="ridge", selection=selection)
        assert result["metrics"]["valid"]["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("reading", "spelt", "sentinel", "share"),
    [
        ("number", str, "-999999", 0.3),
        ("number", str, "1e300", 0.01),
        ("date", lambda value: str(np.datetime64("2020-01-01") + value), "1900-01-01", 0.6),
        ("duration", lambda value: f"1:{value % 60:02}", "99999:00:00", 0.1),
        ("vector", lambda value: f"[{value} 1]", "[1e30 1]", 0.05),
    ],
)
def test_a_sentinel_does_not_change_a_scale(build, tmp_path, reading, spelt, sentinel, share):
    draw = np.random.default_rng(0)
    cells = np.array([spelt(value) for value in draw.integers(100, size=300)])
    is_odd = draw.random(300) < share
    schema = f"tables: {{t: {{key: id, columns: {{x: {reading}}}}}}}\ntask: {{predict: t.y}}"
    scales = []
    for filler in ("", sentinel):
        table = pa.table({"id": range(300), "x": np.where(is_odd, filler, cells), "y": np.arange(300) % 2})
        scales.append(build(schema, t=table).manifest.encoders[-1].scale[0])
    assert scales[1] == pytest.approx(scales[0], rel=0.01)
