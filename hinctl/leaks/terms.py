"""Numbers that features derive from columns, and that a label may be a threshold of: aggregates and differences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from hinctl.data.staging import Staged
from hinctl.leaks.routes import Route

# Of each table, in sums and differences; and of differences in all.
MAX_NUMBERS = 8
MAX_DIFFERENCES = 200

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


def terms_along(route: Route, numbers: list[Number], count: int) -> list[Term]:
    """Its last table's numbers if a row has one of each. Otherwise their aggregates, after the count of its rows."""
    wanted = []
    if route.shape.endswith("d") and not route.keys[-1].reading.trusted:
        wanted.append((f"count({route.name})", "count(key)", route.keys[-1].column, False))
    for column, number, is_date in numbers[:MAX_NUMBERS]:
        path = ".".join(filter(None, [route.name, column]))
        for name in ["max"] if route.is_to_one else ["max", "min"] if is_date else ["max", "min", "sum", "mean"]:
            title = path if route.is_to_one else f"{name}({path})"
            wanted.append((title, f"{name}({number})", column, is_date))
    if not wanted:
        return []
    places = f"(SELECT place FROM sampled WHERE place % {route.stride} = 0)"
    selected = ", ".join(f"coalesce({sql}::DOUBLE, 'NaN') AS v{index}" for index, (_, sql, *_) in enumerate(wanted))
    query = f"SELECT place, {selected} FROM {places} LEFT JOIN {route.rows} USING (place) GROUP BY place"
    found = route.end.workspace.connection.sql(query).fetchnumpy()
    terms = []
    for index, (name, _, column, is_date) in enumerate(wanted):
        values = np.full(count, np.nan)
        values[found["place"]] = found[f"v{index}"]
        terms.append(Term(name, values, route.end, column, is_date))
    return terms


def differences(own: list[Term], others: list[Term]) -> Iterator[Term]:
    """Among the target's numbers, among its dates, and between its dates and other tables'."""
    dates = [term for term in others if term.is_date]
    pairs = [
        (one, other) for other, one in (*combinations(own, 2), *product(own, dates)) if one.is_date == other.is_date
    ]
    for one, other in pairs[:MAX_DIFFERENCES]:
        with np.errstate(all="ignore"):
            gaps = one.values - other.values
        # The later date is the likelier to have been recorded after the label.
        if one.is_date and (gaps < 0).sum() > (gaps > 0).sum():
            one, other, gaps = other, one, -gaps
        yield Term(f"{one.name} - {other.name}", gaps, one.table, one.column)
