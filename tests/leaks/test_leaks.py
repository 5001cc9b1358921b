import random

import pytest

import hinctl
from hinctl import InputError
from tests.support import write_tables

COUNT = 300
DRAW = random.Random(0)
SCORE = [round(DRAW.random(), 4) for _ in range(COUNT)]
LABEL = ["yes" if score > 0.7 else "no" for score in SCORE]


def csv(**columns):
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


def own(reading, values, label=LABEL, task=""):
    schema = f"tables: {{t: {{key: id, columns: {{x: {reading}}}}}}}\ntask: {{predict: t.y, {task}}}"
    return schema, {"t": csv(id=range(COUNT), x=values, y=label)}


def in_parent(reading, values):
    schema = f"tables: {{t: {{key: id, columns: {{p_id: {{ref: p}}}}}}, p: {{key: id, columns: {{x: {reading}}}}}}}"
    tables = {"t": csv(id=range(COUNT), p_id=range(COUNT), y=LABEL), "p": csv(id=range(COUNT), x=values)}
    return schema + "\ntask: {predict: t.y}", tables


def in_child(reading, values):
    schema = f"tables: {{t: {{key: id, columns: {{}}}}, c: {{columns: {{t_id: {{ref: t}}, x: {reading}}}}}}}"
    tables = {"t": csv(id=range(COUNT), y=LABEL), "c": csv(t_id=[*range(COUNT)] * 2, x=values * 2)}
    return schema + "\ntask: {predict: t.y}", tables


def far_away(reading, values, way):
    """Two joins from the target, both up or both down."""
    links = {
        "up": ("m_id: {ref: m}", "f_id: {ref: f}, n: category", ""),
        "down": ("", "t_id: {ref: t}", "m_id: {ref: m}, "),
    }
    of_target, of_middle, of_far = links[way]
    tables = f"t: {{key: id, columns: {{{of_target}}}}}, m: {{key: id, columns: {{{of_middle}}}}}"
    schema = f"tables: {{{tables}, f: {{key: id, columns: {{{of_far}x: {reading}}}}}}}\ntask: {{predict: t.y}}"
    keys = dict.fromkeys(("id", "t_id", "m_id", "f_id"), range(COUNT))
    return schema, {"t": csv(**keys, y=LABEL), "m": csv(**keys, n=["a"] * COUNT), "f": csv(**keys, x=values)}


def with_difference():
    starts = [DRAW.randrange(1900, 1990) for _ in range(COUNT)]
    ends = [f"{start + int(score * 10)}-06-01" for start, score in zip(starts, SCORE, strict=True)]
    schema = "tables: {t: {key: id, columns: {x: {type: date}, first: date}}}\ntask: {predict: t.y}"
    return schema, {"t": csv(id=range(COUNT), x=ends, first=[f"{start}-06-01" for start in starts], y=LABEL)}


def with_count():
    owners = [row for row, score in enumerate(SCORE) for _ in range(1 + int(score * 10))]
    schema = "tables: {t: {key: id, columns: {}}, c: {columns: {t_id: {ref: t}}}}\ntask: {predict: t.y}"
    return schema, {"t": csv(id=range(COUNT), y=LABEL), "c": csv(t_id=owners)}


RENAMED = [{"yes": "gone", "no": "here"}[label] for label in LABEL]
LEAKS = {
    "a copy": own("{type: category}", LABEL),
    "a renaming": own("{type: category}", RENAMED),
    "a renaming with gaps and a typo": own("{type: category}", ["gnoe", *[""] * 60, *RENAMED[61:]]),
    "a threshold": own("{type: number}", SCORE),
    "a threshold on a date": own("{type: date}", [f"{1900 + int(score * 100)}-01-01" for score in SCORE]),
    "presence": own("{type: number}", [DRAW.random() if label == "yes" else "" for label in LABEL]),
    "a rare class's flag": own(
        "{type: number}", [int(row % 30 == 0) for row in range(COUNT)], [int(row % 30 == 0) for row in range(COUNT)]
    ),
    "presence in most of a class": own(
        "{type: category}", [DRAW.choice("abc") if score > 0.78 else "" for score in SCORE]
    ),
    "a grandparent's column": far_away("{type: category}", RENAMED, "up"),
    "a grandchild's column": far_away("{type: category}", RENAMED, "down"),
    "a threshold on a difference": with_difference(),
    "a tag": own("{type: set, sep: '|'}", [f"t{DRAW.randrange(9)}|{name}" for name in RENAMED]),
    "a parent's column": in_parent("{type: category}", RENAMED),
    "a parent's number": in_parent("{type: number}", SCORE),
    "a child's column": in_child("{type: category}", RENAMED),
    "a child's number": in_child("{type: number}", SCORE),
    "a rescaled quantity": own("{type: number}", [round(-1 / (1 + score), 6) for score in SCORE], SCORE),
    "a band of a quantity": own("{type: category}", LABEL, SCORE),
    "one of several labels": own(
        "{type: category}", RENAMED, [f"{label}|z{DRAW.randrange(5)}" for label in LABEL], "sep: '|'"
    ),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_written_leak_is_an_error_until_trusted(build, name):
    schema, tables = LEAKS[name]
    with pytest.raises(InputError, match=r"(?s)\.csv, column 'x': .* t\.y.*'ignore'.*'trusted: true'"):
        build(schema, **tables)
    assert build(schema.replace("{type:", "{trusted: true, type:"), **tables).result["edges"]


@pytest.mark.parametrize("name", LEAKS)
def test_inference_leaves_a_leak_out_and_says_so(tmp_path, caplog, name):
    write_tables(tmp_path, LEAKS[name][1])
    tables = hinctl.init(tmp_path, target="t.y")["schema"]["tables"]
    assert [table["columns"]["x"] for table in tables.values() if "x" in table["columns"]] == [[{"type": "ignore"}]]
    assert "LEAK" in (tmp_path / "schema.yaml").read_text()
    assert "Left out" in caplog.text


@pytest.mark.parametrize(
    ("schema", "tables"),
    [
        own("number", [score + DRAW.gauss(0, 0.1) for score in SCORE]),
        own("category", [name if DRAW.random() < 0.9 else DRAW.choice(RENAMED) for name in RENAMED]),
        own("category", range(COUNT)),
        own("category", [f"{name}{DRAW.randrange(20)}" for name in RENAMED]),
        own("category", [0] * (COUNT - 1) + [1], ["yes" if row % 20 == 0 else "no" for row in range(COUNT)]),
        own("number", [score + DRAW.gauss(0, 0.05) for score in SCORE], SCORE),
    ],
)
def test_strong_signal_is_no_leak(build, schema, tables):
    assert build(schema, **tables).result["edges"]


def test_a_child_table_for_one_class_is_a_leak(build):
    schema, tables = in_child("ignore", LABEL)
    tables["c"] = csv(t_id=[row for row in range(COUNT) if LABEL[row] == "yes"])
    with pytest.raises(InputError, match=r"c\.csv, column 't_id': whether a row"):
        build(schema, **tables)


def test_a_label_that_is_a_threshold_on_a_count_is_a_leak(build):
    schema, tables = with_count()
    with pytest.raises(InputError, match=r"column 't_id': thresholds on count\(c\) give the label"):
        build(schema, **tables)
    assert build(schema.replace("ref: t", "ref: t, trusted: true"), **tables).result["edges"]


def test_a_difference_in_a_child_and_a_count_of_one_value_are_leaks(build):
    dated = with_difference()[1]["t"].replace("id,", "t_id,", 1)
    failures = [(row, "ok" if turn > score * 10 else "bad") for row, score in enumerate(SCORE) for turn in range(11)]
    counted = csv(t_id=[row for row, _ in failures], x=[state for _, state in failures])
    for columns, child, term in (
        ("x: date, first: date", dated, r"c\.first - c\.x"),
        ("x: category", counted, "c.x = "),
    ):
        schema = f"tables: {{t: {{key: id, columns: {{}}}}, c: {{columns: {{t_id: {{ref: t}}, {columns}}}}}}}"
        with pytest.raises(InputError, match=f"thresholds on .*{term}"):
            build(schema + "\ntask: {predict: t.y}", t=csv(id=range(COUNT), y=LABEL), c=child)


def test_a_finer_spelling_is_left_out_by_inference_and_allowed_in_writing(build, tmp_path, caplog):
    schema, tables = own("category", [f"{name}{DRAW.randrange(3)}" for name in RENAMED])
    assert build(schema, **tables).result["edges"]
    assert "settles the label" in caplog.text
    assert hinctl.init(tmp_path, target="t.y", force=True)["schema"]["tables"]["t"]["columns"]["x"] == [
        {"type": "ignore"}
    ]


def test_test_labels_decide_nothing(build):
    parts = ["test"] * 260 + ["train", "valid"] * 20
    table = csv(
        id=range(COUNT), x=LABEL[:260] + ["yes", "no"] * 20, y=LABEL[:260] + ["yes", "yes", "no", "no"] * 10, part=parts
    )
    assert build(own("category", LABEL, task="split: {column: part}")[0], t=table).result["edges"] == {"t->t.x": COUNT}
