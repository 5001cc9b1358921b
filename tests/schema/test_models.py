import pytest

from hinctl import InputError
from hinctl.schema.models import read_schema

TASK = "task: {predict: t.y}\n"


@pytest.fixture
def parse(tmp_path):
    def parse(text):
        (tmp_path / "s.yaml").write_text(text, encoding="utf-8")
        return read_schema(tmp_path / "s.yaml")

    return parse


def test_short_forms_mean_the_long_ones(parse):
    schema = parse(
        "tables:\n  t: {key: id, columns: {a: number, b: {ref: t}, c: [text, {type: set, sep: ;}]}}\n" + TASK
    )
    table = schema.tables["t"]
    assert table.key == ["id"]
    assert [(name, reading.type) for name, reading in table.readings] == [
        ("a", "number"),
        ("b", "ref"),
        ("c", "text"),
        ("c", "set"),
    ]


def test_scalars_mean_what_their_place_requires(parse):
    schema = parse(
        "tables: {t: {key: 007, columns: {no: {type: category, as: 1.0, entity: yes}, null: number}}}\n"
        "task: {predict: t.y, split: {unseen: 5e-5}}"
    )
    (name, reading), (other, _) = schema.tables["t"].readings
    assert (schema.tables["t"].key, name, reading.node_type, reading.entity, other) == (
        ["007"],
        "no",
        "1.0",
        True,
        "null",
    )
    assert schema.task.split.unseen == 0.00005


def test_anchors_and_merges(parse):
    schema = parse("tables: {t: {columns: {a: &p {type: category, as: p}, b: {<<: *p, entity: true}}}}\n" + TASK)
    assert [(reading.node_type, reading.entity) for _, reading in schema.tables["t"].readings] == [
        ("p", None),
        ("p", True),
    ]


def test_names_may_hold_dots(parse):
    assert parse("tables: {a: {}, a.b: {}}\ntask: {predict: a.b.c.d}").target == ("a.b", "c.d")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tables:\n  t:\n    colums: {}\n" + TASK, r"line 3 \(tables.t.colums\).*Did you mean 'columns'"),
        ("tables:\n  t:\n    key: a\n    key: b\n" + TASK, r"line 4 .*already given on line 3"),
        ("tables:\n  t:\n    columns:\n      a: numbr\n" + TASK, r"line 4 .*Did you mean 'number'"),
        ("tables:\n  t:\n    columns:\n      a:\n" + TASK, r"line 4 .*has no type"),
        ("tables: {t: {columns: {a: {type: number, sep: x}}}}\n" + TASK, "takes no 'sep'"),
        ("tables: {t: {columns: {a: {ref: tt}}}}\n" + TASK, "named 'tt'. Did you mean 't'"),
        ("tables: {t: {columns: {a: {type: category, as: t}}}}\n" + TASK, "with 'ref'"),
        ("tables: {t: {}}\ntask: {predict: y}", "line 2 .*not TABLE.COLUMN"),
        ("tables: {t: {}}\ntask: {predict: t.y, split: {random: [0.5, 0.2, 0.2]}}", "add up to 1"),
        ("tables: {t: {}}\ntask: {predict: t.y, split: {unseen: 2}}", "less than or equal to 1, not '2'"),
        ("tables: {t: {}, e: {edge: [a, b], columns: {a: {ref: t}}}}\n" + TASK, "edge's end 'b'"),
        ("tables: {t: {}, e: {edge: [a, b], columns: {a: {ref: t}, b: category, c: date}}}\n" + TASK, "no attribute"),
        ("tables: {t: {}}", r"\(task\): this setting is required"),
        ("tables: [t", "not valid YAML"),
        ("just words", "expected entries"),
        ("a: &a [*a]", "Check its aliases"),
    ],
)
def test_faults_name_their_place_and_remedy(parse, text, expected):
    with pytest.raises(InputError, match=r"s\.yaml.*" + expected):
        parse(text)
