"""Numbers that features derive from columns, and that a label may be a threshold of: aggregates and differences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from hinctl.data.sql import literal
from hinctl.data.staging import Staged
from hinctl.leaks.routes import Route
from hinctl.wording import printable

# Of each table, in sums and differences; and of differences in all.
MAX_NUMBERS = 8
MAX_DIFFERENCES = 200
# Of each category, in counts.
MAX_VALUES = 6

# A column, SQL for its number, and whether that is a date.
Number = tuple[str, str, bool]


@dataclass(frozen=True)
class Term:
    # As the feature is named, such as max(order.placed).
    name: str
    # For each sampled row, NaN where there is none.
    values: np.ndarray
    # The column to leave out if it is a leak.
    table: Staged
    column: str
    is_date: bool = False
    # Whether it is more than one cell.
    is_derived: bool = True


class _Wanted(NamedTuple):
    name: str
    sql: str
    column: str
    is_date: bool = False
    is_derived: bool = True


def terms_along(route: Route, numbers: list[Number], categories: list[tuple[str, str]], count: int) -> list[Term]:
    """Its last table's numbers and their differences; aggregated, and with counts, if a row has many of its rows."""
    wanted = [*_of_numbers(route, numbers[:MAX_NUMBERS]), *_counts(route, categories[:MAX_NUMBERS])]
    if not wanted:
        return []
    places = f"(SELECT place FROM sampled WHERE place % {route.stride} = 0)"
    selected = ", ".join(f"coalesce({term.sql}::DOUBLE, 'NaN') AS v{index}" for index, term in enumerate(wanted))
    query = f"SELECT place, {selected} FROM {places} LEFT JOIN {route.rows} USING (place) GROUP BY place"
    found = route.end.workspace.connection.sql(query).fetchnumpy()
    terms = []
    for index, term in enumerate(wanted):
        values = np.full(count, np.nan)
        values[found["place"]] = found[f"v{index}"]
        terms.append(Term(term.name, values, route.end, term.column, term.is_date, term.is_derived))
    return terms


def _of_numbers(route: Route, numbers: list[Number]) -> Iterator[_Wanted]:
    def path(column: str) -> str:
        return f"{route.name}.{column}" if route.name else column

    for column, number, is_date in numbers:
        if route.is_to_one:
            yield _Wanted(path(column), f"max({number})", column, is_date, is_derived=False)
        else:
            for name in ("max", "min") if is_date else ("max", "min", "sum", "mean"):
                yield _Wanted(f"{name}({path(column)})", f"{name}({number})", column, is_date)
    dates = [(column, number) for column, number, is_date in numbers if is_date and route.name]
    for (first, earlier), (second, later) in combinations(dates, 2):
        difference = f"{path(second)} - {path(first)}"
        for name in ["max"] if route.is_to_one else ["max", "min", "mean"]:
            title = difference if route.is_to_one else f"{name}({difference})"
            yield _Wanted(title, f"{name}(({later}) - ({earlier}))", second)


def _counts(route: Route, categories: list[tuple[str, str]]) -> Iterator[_Wanted]:
    """Of all its rows; and of children, also of those with each common value."""
    if route.shape.endswith("d") and not route.keys[-1].reading.trusted:
        yield _Wanted(f"count({route.name})", "count(key)", route.keys[-1].column)
    for column, value in categories if route.shape in ("d", "dd") else []:
        by_use = f"FROM {route.rows} WHERE named IS NOT NULL GROUP BY named ORDER BY count(*) DESC, named"
        for key in route.end.workspace.column(f"SELECT {value} AS named {by_use} LIMIT {MAX_VALUES}"):
            matching = f"count(key) FILTER ({value} = {literal(key)})"
            yield _Wanted(f"count({route.name}.{column} = {printable(key)})", f"({matching})", column)


def differences(own: list[Term], others: list[Term]) -> Iterator[Term]:
    """Among the target's numbers and among its dates, and between those and its parents' or its children's dates."""
    others = [term for term in others if term.is_date or not term.is_derived]
    pairs = [
        (one, other) for other, one in (*combinations(own, 2), *product(own, others)) if one.is_date == other.is_date
    ]
    for one, other in pairs[:MAX_DIFFERENCES]:
        with np.errstate(all="ignore"):
            gaps = one.values - other.values
        # The later date is the likelier to have been recorded after the label.
        if one.is_date and (gaps < 0).sum() > (gaps > 0).sum():
            one, other, gaps = other, one, -gaps
        yield Term(f"{one.name} - {other.name}", gaps, one.table, one.column)
