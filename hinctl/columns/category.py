"""One node for each distinct value. A missing value makes no edge, unless the column says `missing: node`."""

from hinctl.columns.atoms import MISSING, Atoms
from hinctl.data.cells import Cells
from hinctl.schema.models import Reading


def atomize_category(cells: Cells, reading: Reading) -> Atoms:
    value = f"coalesce({cells.text}, {MISSING})" if reading.missing == "node" else cells.text
    return Atoms(value, value=value)
