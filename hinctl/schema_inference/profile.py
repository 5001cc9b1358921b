"""Facts about a column, each from all of its cells and found only when asked for."""

from functools import cached_property

from hinctl.data.cells import Cells
from hinctl.data.keys import is_unique
from hinctl.data.spelling.dates import date_readings
from hinctl.data.spelling.missing import is_present
from hinctl.data.spelling.numbers import decimal_marks

NUMBER_TYPES = ("INT", "DOUBLE", "FLOAT", "DECIMAL")
DATE_SHAPE = r"\d[-/. ]\pL*\d|\d[-/. ]?\pL{3}|\pL{3}[. ]+\d|^\d{8}$"


class Profile:
    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.name = cells.name
        self.rows = cells.table.count

    @cached_property
    def filled(self) -> int:
        return self.cells.summary(f"count({self.cells.text})")[0]

    @cached_property
    def distinct(self) -> int:
        return self.cells.summary(f"count(DISTINCT {self.cells.text})")[0]

    @cached_property
    def is_constant(self) -> bool:
        (first,) = self.cells.summary(f"min({self.cells.text}) = max({self.cells.text})")
        return bool(first)

    @property
    def variety(self) -> float:
        """The share of filled cells that hold a new value."""
        return self.distinct / max(1, self.filled)

    @property
    def is_unique(self) -> bool:
        return self.filled == self.rows and is_unique([self.cells])

    @property
    def is_plain(self) -> bool:
        """Whether each cell is one value, and not a list, a structure or bytes."""
        return not self.cells.is_list and not self.cells.dtype.startswith(("STRUCT", "MAP", "UNION", "BLOB"))

    def every(self, pattern: str) -> bool:
        """Whether there is a value, and every value matches."""
        cells = self.cells
        differs = f"NOT regexp_full_match({cells.text}, '{pattern}') AND {is_present(cells)}"
        return not cells.any(differs) and cells.any(is_present(cells))

    def share(self, condition: str) -> float:
        return self.cells.summary(f"avg(({condition})::INT)")[0] or 0.0

    @cached_property
    def is_integer(self) -> bool:
        return self.every(r"-?\d+(\.0+)?")

    @cached_property
    def is_number(self) -> bool:
        cells = self.cells
        if not cells.is_text:
            return any(name in cells.dtype for name in NUMBER_TYPES) and self.is_plain and "INTERVAL" not in cells.dtype
        return cells.any(is_present(cells)) and bool(decimal_marks(cells))

    @cached_property
    def is_date(self) -> bool:
        if self.cells.dtype.startswith(("DATE", "TIMESTAMP")):
            return self.is_plain
        return self.every(f".*(?:{DATE_SHAPE}).*") and bool(date_readings(self.cells))

    @cached_property
    def words(self) -> float:
        """The mean number of words in a cell."""
        return self.cells.summary(f"avg(len(string_split({self.cells.text}, ' ')))")[0] or 0.0
