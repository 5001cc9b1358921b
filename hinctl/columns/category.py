"""One node for each distinct value. A missing value makes no edge, unless the column says `missing: node`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hinctl.columns.base import MISSING, NO_ENTRY, Atoms, Column, ColumnType
from hinctl.columns.plain import plain_key, plain_text
from hinctl.data.cells import Cells
from hinctl.data.manifest import Encoder
from hinctl.schema.models import Reading

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder


class Category(ColumnType):
    FORM = "key"
    MEANING = "A key or category. Empty if missing."
    IS_SINGLE = True

    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        value = f"coalesce({cells.text}, {MISSING})" if reading.missing == "node" else cells.text
        return Atoms(value, value=value)

    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        return np.array([plain_text(value) for value in values], object)

    def onnx_entries(self, op: "OnnxBuilder", given: str, column: Column, entries: dict[str, int], unknown: int) -> str:
        missing = entries.get("", unknown) if column.reading.missing == "node" else NO_ENTRY
        return op("Unsqueeze", op.look_up(given, entries | {"": missing}, unknown), [1])

    def example(self, draw: np.random.Generator, column: Column, keys: list[str], encoder: Encoder | None) -> Any:
        return str(draw.choice(keys or [""]))


class Reference(Category):
    """A foreign key. How its cells read depends on the parent's keys, so data/keys.py has its SQL."""

    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        return np.array([plain_key(value) for value in values], object)
