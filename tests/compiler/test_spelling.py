from datetime import datetime

import pytest

from hinctl import InputError
from tests.support import TASK, with_task


@pytest.fixture
def read(build):
    def read(kind, values, settings="", delimiter=",", **others):
        table = with_task(x=values, **others).replace('","', f'"{delimiter}"')
        columns = ", ".join(f"{name}: {kind}" for name in ("x", *others))
        weights = build(f"tables: {{t: {{key: id, columns: {{{columns}}}, {settings}}}}}\n{TASK}", t=table).weights(
            "t/numbers"
        )
        return [weights[str(row), "x"] for row in range(1, len(values) + 1)]

    return read


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.234", "1e3", "-.5", "inf", "N/A"], [1.234, 1000, -0.5, None, None]),
        (["1,234.5", "12,34,567", "7"], [1234.5, 1234567, 7]),
        (["1.234,5", "0,125", "1.234"], [1234.5, 0.125, 1234]),
        (["1 234,5", "1\u202f000", "\u22123"], [1234.5, 1000, -3]),
        (["1'234.5", "2"], [1234.5, 2]),
        (["5,50 €", "-2 €", "(7 €)"], [5.5, -2, -7]),
        (["12.5%", "7 %"], [0.125, 0.07]),
    ],
)
def test_numbers(read, values, expected):
    assert read("number", values) == expected


@pytest.mark.parametrize(("values", "delimiter"), [(["1,234", "5"], ","), (["1.234", "5"], ";")])
def test_an_ambiguous_number_is_never_guessed(read, values, delimiter):
    with pytest.raises(InputError, match=f"'{values[0]}' .*'decimal'"):
        read("number", values, delimiter=delimiter)
    assert {read("number", values, f"decimal: '{mark}'", delimiter)[0] for mark in ".,"} == {1.234, 1234}
    assert read("number", values, delimiter=delimiter, other=["2" + values[0][1] + "5", "1"]) == [1.234, 5]


def test_two_currencies_are_refused(read):
    with pytest.raises(InputError, match=r"'€5' .*one currency"):
        read("number", ["$5", "€5"])


def test_invalid_numbers_may_count_as_missing(read):
    assert read("{type: number, invalid: missing}", ["1.5", "DNF"]) == [1.5, None]


def test_durations(read):
    assert read("duration", ["1:27.5", "14:01:34", "49.1", "-"]) == [87.5, 50494, 49.1, None]


def days(*moment):
    return pytest.approx((datetime(*moment) - datetime(1970, 1, 1)).total_seconds() / 86400, abs=1e-9)


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-31", "2024-02-03T18:30:00Z"],
        ["2024/1/31", "2024-02-03 20:30:00+02:00"],
        ["31/01/2024", "03/02/2024 18:30"],
        ["1/31/24", "2/3/24 6:30 PM"],
        ["31.01.2024", "3.2.2024 18:30:00"],
        ["31-Jan-24", "3 February 2024, 18:30"],
        ["January 31, 2024", "Sat, Feb 3 2024 6:30:00 pm"],
        ["20240131", "2024.02.03 18:30"],
    ],
)
def test_dates(read, values):
    assert read("date", [*values, "NA"]) == [days(2024, 1, 31), days(2024, 2, 3, 18, 30), None]


def test_an_ambiguous_date_is_never_guessed(read):
    values = ["01/01/2024", "02/03/2024 12:00"]
    with pytest.raises(InputError, match=r"'02/03/2024 12:00' .*either order.*'date_format'"):
        read("date", values)
    assert read("date", values, "date_format: '%d/%m/%Y'")[1] == days(2024, 3, 2, 12)
    assert read("date", values, "date_format: '%m/%d/%Y'")[1] == days(2024, 2, 3, 12)


@pytest.mark.parametrize(
    "values", [["2024-01-31", "2024-02-30"], ["31/01/2024", "01/31/2024"], ["2024-01-31", "45000"]]
)
def test_impossible_dates(read, values):
    with pytest.raises(InputError, match="is not a date"):
        read("date", values)
