"""The bare network on cells as a file has them."""

from contextlib import chdir
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from unicodedata import normalize

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hinctl
from hinctl.columns.date import CALENDAR, _parsed
from hinctl.onnx_builder import OnnxBuilder
from tests.support import BRIEF

CELLS = {
    "city": ["Cork", "  Cork ", "Évora", normalize("NFD", "Évora"), "San\xa0José\t", "", "\\N", "-"],
    "tags": ["a | b", " é|a", normalize("NFD", "é") + " ", "b||", ""],
    "note": ["ÉCOLE école", "МакДональд ЖИЗНЬ", "жизнь ΟΔΟΣ", "οδος İstanbul", normalize("NFD", "École") + " straße"],
    "day": ["2024-01-31T23:30:00-05:00", "2024-03-01 00:15:00+01", " 2024-02-29 ", "2023-12-31T10:00:00.5Z", ""],
    "team": ["1.0", "2.0", "NULL", ""],
}
SCHEMA = """
tables:
  t:
    key: id
    nulls: ["-"]
    columns: {city: category, tags: {type: set, sep: "|"}, note: text, day: date, team: {ref: team}}
  team: {key: id, columns: {}}
task: {predict: t.y}
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    draw = np.random.default_rng(0)
    rows = pd.DataFrame({name: draw.choice(cells, 500) for name, cells in CELLS.items()})
    with chdir(folder := tmp_path_factory.mktemp("raw")):
        rows.assign(id=range(500), y=draw.choice(["a", "b"], 500)).to_csv("t.csv", index=False)
        Path("team.csv").write_text("id\n1\n2\n")
        Path("schema.yaml").write_text(SCHEMA)
        hinctl.atomize(".")
        hinctl.train(model="ridge")
        hinctl.distill(inputs="keys", settings=BRIEF | {"width": 32})
        hinctl.export("student.model")
        hinctl.predict("student.onnx", "t.csv")
    return folder, rows


def test_it_answers_as_predict_does_on_the_training_files_own_cells(exported):
    folder, rows = exported
    session = onnxruntime.InferenceSession(folder / "student.onnx")
    chances, unknown = session.run(["probabilities", "unknown"], {name: rows[name].to_numpy(object) for name in CELLS})
    assert not unknown.any()
    np.testing.assert_allclose(chances[:, 1], pd.read_csv(folder / "predictions.csv")["p_b"], atol=1e-6)
    assert chances[:, 1].std() > 1e-4


@pytest.mark.parametrize("day", ["2023-02-29", "2024-04-31", "31/01/2024", "2024-01-01T10:00+25:00", "1900-02-29"])
def test_it_refuses_what_is_no_iso_date(exported, day):
    session = onnxruntime.InferenceSession(exported[0] / "student.onnx")
    feed = {name: np.array([""], object) for name in CELLS}
    session.run(None, feed)
    with pytest.raises(Exception, match="Cast"):
        session.run(None, feed | {"day": np.array([day], object)})


def test_a_damaged_file_is_refused(exported, tmp_path):
    whole = (exported[0] / "student.onnx").read_bytes()
    onnx.save(onnx.load_from_string(whole), path := tmp_path / "copy.onnx")
    hinctl.load(path)
    places = [*np.linspace(0, len(whole) - 30, 20).astype(int), *range(len(whole) - 30, len(whole))]
    for damaged in (whole[:-26], *(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places)):
        path.write_bytes(damaged)
        with pytest.raises(hinctl.InputError, match=r"damaged|cut short"):
            hinctl.load(path)


@pytest.fixture(scope="module")
def date_reader():
    op = OnnxBuilder()
    op.input("text", object, ["rows"], "")
    days, calendar = _parsed(op, "text")
    op.output("days", days, np.float64, ["rows", 1])
    op.output("calendar", calendar, np.int64, ["rows", 3])
    return onnxruntime.InferenceSession(op.finished({}).SerializeToString())


@given(st.lists(st.tuples(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-48, 56)), min_size=1))
def test_dates_with_offsets_are_read_in_utc(date_reader, drawn):
    moments = [moment.replace(tzinfo=timezone(timedelta(minutes=15 * quarters))) for moment, quarters in drawn]
    moments += [datetime(2000, month, 1, tzinfo=timezone(timedelta(hours=1))) for month in range(1, 13)]
    days, calendar = date_reader.run(None, {"text": np.array([moment.isoformat() for moment in moments], object)})
    np.testing.assert_allclose(days[:, 0], [moment.timestamp() / 86400 for moment in moments], atol=1e-8, rtol=0)
    for places, moment in zip(calendar, moments, strict=True):
        keys = moment.astimezone(UTC).strftime("month %m,weekday %u,hour %H").split(",")
        assert [CALENDAR[place] for place in places if place >= 0] == keys[: 3 if moment.timestamp() % 86400 else 2]
