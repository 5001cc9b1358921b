"""A number joins its table's dense block and its quantile atoms. NaN, infinity and words like NA are missing."""

from hinctl.columns.atoms import Atoms
from hinctl.data.cells import Cells
from hinctl.data.spelling.numbers import parse_number
from hinctl.schema.models import Reading


def atomize_number(cells: Cells, reading: Reading) -> Atoms:
    number = parse_number(cells, lenient=reading.invalid == "missing")
    return Atoms(number, number=number)
