"""A number joins its table's dense block and its quantile atoms. NaN, infinity and words like NA are missing."""

from hinctl.compiler.columns.atoms import Atoms
from hinctl.compiler.sql import literals
from hinctl.compiler.staging import Cells
from hinctl.schema.models import Reading

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "?")


def is_missing_word(cells: Cells) -> str:
    return f"lower({cells.sql}::VARCHAR) IN ({literals(MISSING_WORDS)})"


def atomize_number(cells: Cells, reading: Reading) -> Atoms:
    number = parse_number(cells)
    return Atoms(number, number=number)


def parse_number(cells: Cells) -> str:
    number = f"try_cast({cells.sql} AS DOUBLE)"
    cells.refuse(f"{number} IS NULL AND NOT {is_missing_word(cells)}", "is not a number. Mend it, or change the type.")
    return f"CASE WHEN isfinite({number}) THEN {number} END"
