"""Words that stand for a missing number or date. In a category they are ordinary values: NA is also Namibia."""

from hinctl.data.cells import Cells
from hinctl.data.sql import literals

MISSING_WORDS = (
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "nil", "-", "--", "\u2013", "\u2014", "?", "."),
    *("#n/a", "#div/0!", "#value!", "#num!", "0000-00-00", "0000-00-00 00:00:00"),
)


def is_present(cells: Cells) -> str:
    return f"lower({cells.sql}::VARCHAR) NOT IN ({literals(MISSING_WORDS)})"
