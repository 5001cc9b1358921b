"""A vector is a dense block with one node for each dimension. A missing vector or entry counts as the mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hinctl.columns.base import Atoms, Column, ColumnType
from hinctl.columns.plain import NotPlain
from hinctl.data.cells import Cells
from hinctl.data.manifest import Encoder
from hinctl.schema.models import Reading


class Vector(ColumnType):
    FORM = "vector"
    DTYPE = np.float32
    MEANING = "A vector. NaN if missing."

    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        vector = cells.sql
        if not cells.is_list:
            # "[1, 2]", "1,2" and NumPy's "[1 2]" all mean the same.
            vector = rf"regexp_split_to_array(trim({cells.text}, '[]() '), '[\s,;|]+')"
        vector = f"try_cast({vector} AS FLOAT[])"
        entries = f"list_count({cells.sql})" if cells.is_list else f"len({vector})"
        is_unreadable = f"{vector} IS NULL OR list_count({vector}) < {entries}"
        # Vectors are large, so all that is asked of a good column is asked in one scan.
        width, widest, any_unreadable = cells.summary(
            f"min(len({vector})), max(len({vector})), bool_or({is_unreadable})"
        )
        if any_unreadable or width != widest:
            cells.refuse(is_unreadable, "is not a list of numbers, such as [0.5, 1].")
            (width,) = cells.summary(f"mode(len({vector}))")
            cells.refuse(f"len({vector}) <> {width}", f"does not have the {width} entries of the other rows. Mend it.")
        return Atoms(vector, vector=vector, width=width or 0)

    def from_arrow(self, values: pa.ChunkedArray, column: Column) -> np.ndarray:
        block = vectors_as_block(values, column.width, np.float32)
        return np.where(block == np.inf, np.nan, block) if (block == np.inf).any() else block

    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        block = np.array([np.full(column.width, np.nan) if value is None else value for value in values], np.float32)
        if len(values) and block.shape != (len(values), column.width):
            raise NotPlain
        block[block == np.inf] = np.nan
        return block.reshape(-1, column.width)

    def example(self, draw: np.random.Generator, column: Column, keys: list[str], encoder: Encoder | None) -> Any:
        return draw.normal(encoder.mean, encoder.scale).astype(np.float32) if encoder else None


class EncodedText(Vector):
    """Text with a sentence encoder. An exported network takes its vector."""

    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        return Atoms(cells.text, sentence=cells.text)


def vectors_as_block(column: pa.ChunkedArray, width: int, dtype: type) -> np.ndarray:
    """NaN where a vector is missing."""
    vectors = column.combine_chunks()
    entries = vectors.flatten().to_numpy(zero_copy_only=False).reshape(-1, width).astype(dtype, copy=False)
    if not vectors.null_count:
        return entries
    block = np.full((len(vectors), width), np.nan, entries.dtype)
    block[vectors.is_valid().to_numpy(zero_copy_only=False)] = entries
    return block
