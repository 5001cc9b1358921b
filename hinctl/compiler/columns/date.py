"""A date is a number of days, plus a node for its month, its weekday and, if it has a time, its hour."""

from hinctl.compiler.columns.atoms import Atoms
from hinctl.compiler.columns.number import is_missing_word
from hinctl.compiler.staging import Cells
from hinctl.schema.models import Reading


def atomize_date(cells: Cells, reading: Reading) -> Atoms:
    moment = _parse_date(cells)
    hour = f"CASE WHEN {moment}::TIME <> TIME '00:00' THEN strftime({moment}, 'hour %H') END"
    calendar = f"[strftime({moment}, 'month %m'), strftime({moment}, 'weekday %u'), {hour}]"
    return Atoms(moment, values=calendar, number=f"epoch({moment}) / 86400")


def _parse_date(cells: Cells) -> str:
    moment = f"try_cast({cells.sql} AS TIMESTAMP)"
    # DuckDB would read 01/02/03 as the year 1.
    year_first = rf"regexp_matches({cells.sql}::VARCHAR, '^(\d{{4}}|-?infinity)')"
    cells.refuse(
        f"({moment} IS NULL OR NOT {year_first}) AND NOT {is_missing_word(cells)}",
        "is not a date. Write it as 2024-01-31, or change the type.",
    )
    return f"(CASE WHEN isfinite({moment}) THEN {moment} END)"
