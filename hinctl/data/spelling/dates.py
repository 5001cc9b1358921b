"""2024-01-31, 31/01/2024, 1/31/24, 31.01.2024, 31 Jan 2024, January 31, 2024 and 20240131, with or without a time."""

from hinctl.data.cells import Cells
from hinctl.data.spelling.missing import is_present
from hinctl.data.sql import literal, literals

# Each reads a date whose separators have become single spaces. Where two fit a column and disagree, it is ambiguous.
ORDERS = {
    "day first": (r"\d\d?[-/. ]+\d\d?[-/. ]+(\d{4}|\d\d)", "%d %m %Y", "%d %m %y"),
    # Nobody writes the month first with dots.
    "month first": (r"\d\d?[-/]\d\d?[-/](\d{4}|\d\d)", "%m %d %Y", "%m %d %y"),
    "short year first": (r"\d\d-\d\d-\d\d", "%y %m %d"),
}
# These mean the same whichever order a column uses.
UNMISTAKABLE = [
    (r"\d{4}[-/. ]\d\d?[-/. ]\d\d?", "%Y %m %d"),
    (r"\d{4}[-/]\d\d", "%Y %m"),
    (r"(19|20)\d{6}", "%Y%m%d"),
    (r"\d\d?[-/. ]*\pL+[-/., ]*(\d{4}|\d\d)", "%d %b %Y", "%d %B %Y", "%d%b%Y", "%d %b %y", "%d %B %y"),
    (r"\pL+[-/. ]+\d\d?[-/., ]+\d{4}", "%b %d %Y", "%B %d %Y"),
]
TIME = r"(?i)(?:T|[, ]+)(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)?$"
WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)\pL*[., ]+"


def parse_date(cells: Cells) -> str:
    """The column as TIMESTAMPs in UTC. Raises if a cell is no date, or if the column can be read in two ways."""
    readings = date_readings(cells)
    if not readings:
        likeliest = min(_candidates(cells), key=lambda moment: cells.summary("count(*)", _unreadable(cells, moment)))
        remedy = "Mend it, list it in 'nulls', or set the table's 'date_format'."
        cells.refuse(_unreadable(cells, likeliest), f"is not a date as the other rows spell them. {remedy}")
    by_order = dict(zip(ORDERS, _candidates(cells), strict=False))
    if orders := [name for name, moment in by_order.items() if moment in readings]:
        column = cells.name.casefold()
        spelling = cells.table.trained_spellings.get(column, "")
        if trained := by_order.get(spelling):
            if cells.keeps_to_training(_unreadable(cells, trained), f"{trained} <> {readings[0]}", spelling):
                readings = [trained]
        elif len(readings) == 1:
            cells.table.spellings[column] = orders[0]
    for other in readings[1:]:
        cells.refuse(
            f"{readings[0]} <> {other}",
            "may have its day and month in either order. Set the table's 'date_format', as in '%d/%m/%Y'.",
        )
    return f"(CASE WHEN isfinite({readings[0]}) THEN {readings[0]} END)"


def date_readings(cells: Cells) -> list[str]:
    """Each way of reading the column that fits all of it."""

    def fitting() -> list[str]:
        iso = _iso(cells)
        if not cells.table.table.date_format and not cells.any(_unreadable(cells, iso)):
            return [iso]
        return [moment for moment in _candidates(cells) if not cells.any(_unreadable(cells, moment))]

    return cells.table.remember(("date readings", cells.sql), fitting)


def _unreadable(cells: Cells, moment: str) -> str:
    return f"{moment} IS NULL AND {is_present(cells)}"


def _iso(cells: Cells) -> str:
    if cells.dtype.startswith(("DATE", "TIMESTAMP")):
        return f"try_cast({cells.sql} AS TIMESTAMP)"
    text = cells.text
    zoned = rf"regexp_matches({text}, ':\d\d(\.\d+)? ?[-+]\d\d(:?\d\d)?$')"
    # Without the test for a full year, DuckDB would read 01/02/03 as the year 1.
    return rf"""(CASE WHEN NOT regexp_matches({text}, '^(\d{{4}}[-/]|-?infinity)') THEN NULL
        WHEN {zoned} THEN try_cast(regexp_replace({text}, ' ([-+])', '\1') AS TIMESTAMPTZ)::TIMESTAMP
        ELSE try_cast({text} AS TIMESTAMP) END)"""


def _candidates(cells: Cells) -> list[str]:
    if stated := cells.table.table.date_format:
        # A table has one setting, so its other date columns may add a time, or be spelt unmistakably.
        whole, day = (f"try_strptime({text}, {literal(stated)})::TIMESTAMP" for text in (cells.text, _day(cells)))
        return [f"coalesce({whole}, {day} + {_time(cells)}, {_iso(cells)}, {_spelt(cells, UNMISTAKABLE)})"]
    return [f"coalesce({_iso(cells)}, {_spelt(cells, [*UNMISTAKABLE, order])})" for order in ORDERS.values()]


def _day(cells: Cells) -> str:
    return f"regexp_replace(regexp_replace({cells.text}, '{TIME}', ''), '{WEEKDAY}', '')"


def _time(cells: Cells) -> str:
    clock = (
        f"trim(upper(regexp_extract({cells.text}, '{TIME}', 1) || ' ' || regexp_extract({cells.text}, '{TIME}', 2)))"
    )
    formats = literals(["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p"])
    return f"(try_strptime(coalesce(nullif({clock}, ''), '0:00'), [{formats}]) - TIMESTAMP '1900-01-01')"


def _spelt(cells: Cells, spellings: list[tuple[str, ...]]) -> str:
    cases = []
    for pattern, *formats in spellings:
        # %Y would take 24 for the year 24.
        full = [spelling for spelling in formats if "%Y" in spelling]
        short = [spelling for spelling in formats if "%y" in spelling]
        for condition, chosen in (("", full), ("NOT ", short)):
            if chosen:
                fits = rf"regexp_full_match(day, '{pattern}') AND {condition}regexp_matches(day, '\d{{4}}')"
                cases.append(
                    f"WHEN {fits} THEN try_strptime(regexp_replace(day, '[-/., ]+', ' ', 'g'), [{literals(chosen)}])"
                )
    return f"(list_transform([{_day(cells)}], lambda day: CASE {' '.join(cases)} END)[1] + {_time(cells)})"
