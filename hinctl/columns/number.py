"""A number joins its table's dense block and its quantile atoms. NaN, infinity and words like NA are missing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hinctl.columns.base import Atoms, Column, ColumnType
from hinctl.columns.plain import NotPlain
from hinctl.data.cells import Cells
from hinctl.data.manifest import Encoder
from hinctl.data.spelling.numbers import parse_number
from hinctl.schema.models import Reading

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder

NUMBERS = (int, float, np.integer, np.floating)


class Number(ColumnType):
    FORM = "number"
    DTYPE = np.float64
    MEANING = "A number; a duration in seconds. NaN if missing."
    IS_NUMERIC = True

    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        number = parse_number(cells, lenient=reading.invalid == "missing")
        return Atoms(number, number=number)

    def input_sql(self, atoms: Atoms, column: Column) -> str:
        return f"coalesce({atoms.number}, 'NaN'::DOUBLE)"

    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        if not all(value is None or isinstance(value, NUMBERS) for value in values):
            raise NotPlain
        numbers = np.array(values, np.float64)
        if column.limit is not None and (np.abs(numbers) > column.limit).any():
            raise NotPlain
        return numbers

    def onnx_number(self, op: "OnnxBuilder", given: str) -> str:
        return op("Unsqueeze", given, [1])

    def example(self, draw: np.random.Generator, column: Column, keys: list[str], encoder: Encoder | None) -> Any:
        return float(draw.normal(encoder.mean[0], encoder.scale[0]) if encoder else draw.uniform(1, 3))
