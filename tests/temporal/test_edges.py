"""What an example sees, and what its label counts, at the edges."""

from datetime import datetime

import numpy as np
import pytest

from hinctl.data.loading import load_tables
from hinctl.data.sql import open_workspace
from hinctl.errors import InputError
from hinctl.schema.models import read_schema
from hinctl.temporal.candidates import paths_of
from hinctl.temporal.clock import DAY, Clock, Span
from hinctl.temporal.compute import RowsAt, compute
from hinctl.temporal.examples import PART, forecast_examples
from hinctl.temporal.features import PastFeature, Term, Window
from hinctl.temporal.forecast import Forecast
from hinctl.temporal.periods import data_span, forecast_cutoffs
from hinctl.temporal.timeline import Timeline
from hinctl.temporal.visibility import Visibility
from tests.support import write_tables

SCHEMA = """
tables:
  user: {key: id, columns: {}, %(user)s}
  sale: {key: id, time: at, columns: {user: {ref: user}, %(columns)s}}
  %(more)s
task: {forecast: user, over: sale, horizon: %(horizon)s, label: "%(label)s", %(task)s}
"""
DEFAULTS = {"user": "", "columns": "", "more": "", "horizon": "10d", "label": "count(*)", "task": ""}


class Shop:
    def __init__(self, workspace, folder, tables, changes):
        write_tables(folder, {"user": "id\nA\nB\n", **tables, "schema.yaml": SCHEMA % (DEFAULTS | changes)})
        schema = read_schema(folder / "schema.yaml")
        self.timeline = Timeline(Visibility(schema, []), load_tables(workspace, folder, schema), {})
        self.forecast = Forecast(self.timeline)

    def at(self, cutoff):
        return RowsAt(np.arange(2), np.full(2, self.timeline.clock.moment(cutoff, "")))

    def past(self, cutoff, aggregate="count", table="sale", column=None, span=None):
        """Of A and of B."""
        path = next(path for path in paths_of(self.timeline.visibility) if path.end == table)
        term = Term("number", column) if column else Term()
        feature = PastFeature(path, aggregate, term, Window("span", span) if span else Window())
        return next(compute([feature], self.timeline, self.at(cutoff)))[1].tolist()

    def labels(self, cutoff):
        return self.forecast.labels(self.at(cutoff)).to_pylist()

    def entities(self, cutoff):
        return self.timeline.keys("user").take(self.forecast.examples(self.at(cutoff).cutoffs[:1]).rows).to_pylist()


@pytest.fixture
def shop(tmp_path):
    with open_workspace(tmp_path / "work") as workspace:
        yield lambda tables, **changes: Shop(workspace, tmp_path / "tables", tables, changes)


def sales(*times, header="at"):
    return f"id,user,{header}\n" + "".join(f"{number},A,{time}\n" for number, time in enumerate(times))


def moment(text):
    return Clock("instant").moment(text, "")


def test_a_row_at_the_cutoff_is_past_and_one_at_the_horizons_end_is_label(shop):
    times = "2024-01-01", "2024-01-11", "2024-01-11 00:00:01", "2024-01-21", "2024-01-21 00:00:01"
    found = shop({"sale": sales(*times)})
    assert found.past("2024-01-11") == [2, 0]
    assert found.past("2024-01-11", span="10d") == [1, 0]
    assert found.labels("2024-01-11") == [2, 0]


@pytest.mark.parametrize(("known", "wait"), [("always", 0), ("15d", 15), ("paid_on", 25)])
@pytest.mark.parametrize("split", ["", "split: {time: [2024-07-01, 2024-10-01]}"])
def test_a_label_that_reads_a_late_cell_is_known_before_its_part_ends(shop, known, wait, split):
    days = np.arange("2024-01-01", "2025-01-01", dtype="M8[D]")
    table = sales(*(f"{day},1,{day + 25}" for day in days), header="at,paid,paid_on")
    columns = f"paid: {{type: number, known: {known}}}"
    found = shop({"sale": table}, columns=columns, label="sum(Paid)", task=split)
    examples = forecast_examples(found.forecast)
    parts = np.array(examples.columns[PART].to_pylist())
    for part, end in zip(("train", "valid", "test"), (*examples.starts, moment("2024-12-31")), strict=True):
        spare = (end - examples.rows_at.cutoffs[parts == part].max()) / DAY - 10 - wait
        assert 0 <= spare < 10
    assert examples.delay == (10 + wait) * DAY


def test_a_date_among_timestamps_is_seen_once_its_day_is_over(shop):
    tables = {"sale": sales("2024-01-01 09:00"), "call": "user,day\nA,2024-01-05\n"}
    found = shop(tables, more="call: {time: day, columns: {user: {ref: user}}}")
    assert found.past("2024-01-05T23:59", table="call") == [0, 0]
    assert found.past("2024-01-06", table="call") == [1, 0]


def test_a_parent_with_a_date_alone_waits_likewise(shop):
    timeline = shop({"sale": sales("2024-01-05 09:00"), "user": "id,day\nA,2024-01-05\n"}, user="time: day").timeline
    up = timeline.visibility.parents("sale")[1]
    cutoffs = np.array([moment("2024-01-05T09:00"), moment("2024-01-06")])
    assert timeline.climbed(up, np.zeros(2, int), cutoffs).tolist() == [-1, 0]


def test_offsets_are_taken_to_utc(shop):
    found = shop({"sale": sales("2024-01-10T23:30:00-02:00", "2024-01-11T01:00:00+02:00")})
    assert found.past("2024-01-11") == [1, 0]
    assert found.past("2024-01-10T20:00-05:30") == [2, 0]


def test_a_row_with_no_time_is_neither_past_nor_label(shop):
    found = shop({"sale": sales("2024-01-01", "", "2024-01-15")})
    assert found.past("2030-01-01") == [2, 0]
    assert found.labels("2024-01-11") == [1, 0]


def test_a_child_dated_before_its_parent_waits_for_it(shop):
    tables = {"sale": sales("2024-01-10"), "note": "sale,day\n0,2024-01-02\n"}
    found = shop(tables, more="note: {time: day, columns: {sale: {ref: sale}}}")
    assert found.past("2024-01-09", table="note") == [0, 0]
    assert found.past("2024-01-10", table="note") == [1, 0]


def test_a_cell_is_read_from_when_it_is_known(shop):
    rows = sales("2024-01-01,5,2024-01-20", "2024-01-02,7,", header="at,paid,paid_on")
    found = shop({"sale": rows}, columns="paid: {type: number, known: paid_on}")
    assert found.past("2024-01-19", "sum", column="paid") == [0, 0]
    assert found.past("2024-01-20", "sum", column="paid") == [5, 0]


def test_an_entity_with_no_history_exists_only_if_its_table_says_so(shop):
    tables = {"sale": sales("2024-01-05")}
    assert shop(tables).entities("2024-01-04") == []
    assert shop(tables).entities("2024-03-01") == ["A"]
    assert shop(tables, task="active: 30d").entities("2024-03-01") == []
    always = shop(tables, user="time: none")
    assert always.entities("2024-01-04") == ["A", "B"]
    np.testing.assert_array_equal(always.past("2024-01-07", "since_last"), [2, np.nan])


@pytest.mark.parametrize(
    ("label", "wanted"),
    [
        ("sum(price)", [7, 0]),
        ("avg(price)", [3.5, None]),
        ("count(*) = 0", ["false", "true"]),
        ("1 + sum(sale.price) FILTER (price > 9)", [1, 1]),
    ],
)
def test_an_empty_sum_is_zero_and_null_is_no_label(shop, label, wanted):
    rows = sales("2024-01-02,3", "2024-01-03,4", header="at,price")
    assert shop({"sale": rows}, label=label).labels("2024-01-01") == wanted


def test_earlier_labels_are_not_read_where_their_cells_come_late(shop):
    tables = {"sale": sales("2024-01-02,3", header="at,price")}
    for columns, is_read in (("price: number", True), ("price: {type: number, known: 30d}", False), ("", False)):
        forecast = shop(tables, label="sum(price)", columns=columns).forecast
        assert bool(forecast.earlier_label_features([])) == is_read


@pytest.mark.parametrize(
    ("times", "horizon", "cutoff"),
    [
        ((2001, 2002, 2003, 2005), "2y", "2002"),
        ((1, 2, 3, 5), "2", "2"),
        ((202311, 202312, 202401, 202403), "2", "202312"),
    ],
)
def test_years_and_other_whole_numbers_are_times(shop, times, horizon, cutoff):
    found = shop({"sale": sales(*times)}, horizon=horizon)
    assert found.past(cutoff) == [2, 0]
    assert found.labels(cutoff) == [1, 0]
    assert found.timeline.clock.text(found.at(cutoff).cutoffs[0]) == cutoff


def test_a_huge_value_of_one_owner_does_not_round_anothers(shop):
    rows = "id,user,at,price\n1,A,2024-01-01,1e30\n2,B,2024-01-02,0.1\n"
    assert shop({"sale": rows}, columns="price: number").past("2024-02-01", "sum", column="price") == [1e30, 0.1]


def test_the_data_ends_before_sentinels_and_plans():
    real = moment("2024-01-01") + np.arange(300) * DAY
    strays = [moment("9999-12-31")] * 40 + [moment("2025-06-01"), moment("1900-01-01")]
    assert data_span(np.append(real, strays)) == (real[0], real[-1])


def test_a_window_past_the_end_makes_no_cutoff():
    first, valid, test, last = map(moment, ("2024-01-05", "2024-02-01", "2024-02-25", "2024-03-15"))
    span = Span(10, "d")
    found = forecast_cutoffs(span, span, (first, last), (valid, test), Clock("day"))
    assert {part: [Clock("day").text(time) for time in times] for part, times in found.items()} == {
        "train": ["2024-01-12", "2024-01-22"],
        "valid": ["2024-02-01", "2024-02-11"],
        "test": ["2024-02-25"],
    }
    with pytest.raises(InputError, match="No whole window of 30d fits before validation"):
        forecast_cutoffs(Span(30, "d"), span, (first, last), (valid, test), Clock("day"))


def test_a_month_after_a_last_day_is_the_next_months_last_day():
    later = Span(1, "mo").after(np.array([moment("2024-01-31T10:00"), moment("2024-09-30"), moment("2024-09-15")]))
    assert later.astype("M8[us]").tolist() == [
        datetime(2024, 2, 29, 10),
        datetime(2024, 10, 31),
        datetime(2024, 10, 15),
    ]
