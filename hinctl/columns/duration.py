"""A duration or a time of day, such as 1:27.452 or 14:01:34, is a number of seconds. One colon means minutes."""

from hinctl.columns.atoms import Atoms
from hinctl.data.cells import Cells
from hinctl.data.spelling.missing import is_present
from hinctl.schema.models import Reading

CLOCK = r"(\d+:){0,2}\d+([.,]\d+)?"


def atomize_duration(cells: Cells, reading: Reading) -> Atoms:
    fits = f"regexp_full_match({cells.text}, '{CLOCK}')"
    cells.refuse(
        f"NOT {fits} AND {is_present(cells)}", "is not a duration, such as 1:30:00. Mend it, or change the type."
    )
    parts = f"try_cast(string_split(replace({cells.text}, ',', '.'), ':') AS DOUBLE[])"
    seconds = f"(CASE WHEN {fits} THEN list_reduce({parts}, lambda total, part: total * 60 + part) END)"
    return Atoms(seconds, number=seconds)
