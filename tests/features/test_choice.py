import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hinctl
from hinctl import InputError
from hinctl.features import choice
from hinctl.graph.selection import Selection, atomic
from hinctl.search.sieve import Sieve
from tests.support import BRIEF, Compiled

COUNT = 400


def many_tables(folder, tables):
    """The label is the greatest `x3` in the last of many child tables."""
    draw = np.random.default_rng(0)
    children = {
        f"c{table}": {"t": np.repeat(np.arange(COUNT), 3), **{f"x{i}": draw.normal(size=3 * COUNT) for i in range(6)}}
        for table in range(tables)
    }
    greatest = children[f"c{tables - 1}"]["x3"].reshape(COUNT, 3).max(axis=1)
    target = {"id": np.arange(COUNT), "y": np.where(greatest + draw.normal(0, 0.2, COUNT) > 0.8, "hi", "lo")}
    columns = ", ".join(f"x{i}: number" for i in range(6))
    schema = "".join(f"  {name}: {{columns: {{t: {{ref: t}}, {columns}}}}}\n" for name in children)
    schema = f"tables:\n  t: {{key: id, columns: {{}}}}\n{schema}task: {{predict: t.y}}"
    return Compiled(folder, schema, {name: pa.table(table) for name, table in {"t": target, **children}.items()})


def test_among_25_tables_few_aggregates_are_kept_and_the_planted_one_is_first(tmp_path):
    task = many_tables(tmp_path, 25).task()
    features = choice.choose_features(task.graph, atomic(task.graph.manifest), task.train, task.valid)
    assert len(features) <= 2 * choice.MIN_AGGREGATES
    assert features[0].name(task.graph.manifest) == "max(c24.x3)"


def test_the_sieve_sees_a_count(build):
    sizes = np.random.default_rng(0).integers(1, 9, COUNT)
    task = build(
        "tables: {t: {key: id, columns: {c: category}}, v: {key: id, columns: {t: {ref: t, trusted: true}}}}\n"
        "task: {predict: t.y}",
        t=pa.table({"id": np.arange(COUNT), "c": ["same"] * COUNT, "y": sizes > 4}),
        v=pa.table({"id": np.arange(sizes.sum()), "t": np.repeat(np.arange(COUNT), sizes)}),
    ).task()
    sieve = Sieve(task, 0, "cpu")
    assert sieve.score(Selection(("t.c",), ("v.t",), 1)) < 0.4 < 0.95 < sieve.score(Selection(("t.c",), (), 0))


def test_a_relation_that_is_off_is_off_for_trees_student_and_export(tmp_path, monkeypatch):
    many_tables(tmp_path, 3)
    monkeypatch.chdir(tmp_path)
    assert "max(c2.x3)" in hinctl.export("atomic.hin", format="features")["features"]
    (tmp_path / "refined.yaml").write_text("depth: 1\nnodes: {c1/numbers: true}\nedges: {c1.t: true}")
    trained = hinctl.train(model="trees")
    assert trained["features"] and all("c1" in name for name in trained["features"])
    assert hinctl.export("teacher.model", format="features")["features"] == trained["features"]
    for inputs, tables in (("auto", {"id", "c1"}), ("keys", {"id", "c0", "c1", "c2"})):
        hinctl.distill(inputs=inputs, settings=BRIEF)
        assert {given["name"].partition(".")[0] for given in hinctl.load("student.model").inputs} == tables


def test_exported_features_are_named_raw_and_without_labels(tmp_path, monkeypatch):
    compiled = many_tables(tmp_path, 1)
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        result = hinctl.export("atomic.hin", format="features")
    table = pq.read_table(result["output"]).to_pandas().set_index("id")
    wanted = pq.read_table("c0.parquet").to_pandas().groupby("t")["x3"].max()
    assert table["max(c0.x3)"].to_dict() == {str(key): value for key, value in wanted.items()}
    assert table["part"].to_dict() == compiled.parts()
    assert list(table.columns) == ["part", *result["features"]]
    with pytest.raises(InputError, match="not a table of features"):
        hinctl.export("atomic.hin", format="features", output="c0.parquet")
