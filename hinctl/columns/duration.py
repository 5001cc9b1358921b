"""A duration or a time of day, such as 1:27.452 or 14:01:34, is a number of seconds. One colon means minutes."""

from typing import Any

import numpy as np

from hinctl.columns.base import Atoms, Column
from hinctl.columns.number import Number
from hinctl.data.cells import Cells
from hinctl.data.manifest import Encoder
from hinctl.data.spelling.missing import is_present
from hinctl.schema.models import Reading

CLOCK = r"(\d+:){0,2}\d+([.,]\d+)?"


class Duration(Number):
    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        fits = f"regexp_full_match({cells.text}, '{CLOCK}')"
        problem = "is not a duration, such as 1:30:00. Mend it, or change the type."
        cells.refuse(f"NOT {fits} AND {is_present(cells)}", problem)
        parts = f"try_cast(string_split(replace({cells.text}, ',', '.'), ':') AS DOUBLE[])"
        seconds = f"(CASE WHEN {fits} THEN list_reduce({parts}, lambda total, part: total * 60 + part) END)"
        return Atoms(seconds, number=seconds)

    def example(self, draw: np.random.Generator, column: Column, keys: list[str], encoder: Encoder | None) -> Any:
        return int(min(abs(super().example(draw, column, keys, encoder)), 1e15))
