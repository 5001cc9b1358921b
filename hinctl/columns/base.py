"""What a column type provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from hinctl.data.cells import Cells
from hinctl.data.manifest import Encoder, NodeType
from hinctl.data.spelling.keys import other_spellings, uncleaned
from hinctl.schema.models import Reading

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder

# The key of the node that `missing: node` makes. No real value is empty, so none can collide with it.
MISSING = "''"
# In ONNX a key is looked up as its entry, a number above this one, which stands for no key at all.
NO_ENTRY = 0
# For patterns in ONNX: the characters that staging takes off a text's ends.
BLANK = r"\s\p{Z}"
TRIMMED = f"(?s)[^{BLANK}](.*[^{BLANK}])?"


@dataclass(frozen=True)
class Atoms:
    """SQL expressions over a staged row. NULL, or an empty list, makes no edge."""

    # The cell's meaning, the same however a file spells it.
    parsed: str
    # A text that names one node, or a list of texts that name several.
    value: str | None = None
    values: str | None = None
    # Whether `values` are words: repeats weigh the edge, and a word that only one row uses gets no node.
    words: bool = False
    # A DOUBLE that joins the table's block of numbers.
    number: str | None = None
    # A FLOAT list of `width` entries, which is a block of its own.
    vector: str | None = None
    width: int = 0
    # A text for the reading's sentence encoder to make a vector of.
    sentence: str | None = None


class Column(BaseModel):
    """One reading of one column, as an exported network takes it."""

    # Of its input. A set and its words share one.
    name: str = ""
    # Empty for the row's own columns. Otherwise the rows of `table` that refer to it, by one of their columns.
    group: str
    table: str
    column: str
    reading: Reading
    # Its type's FORM, or "parent" for the column by which a related row refers.
    form: str
    relation: str
    # For the form "parent": the group that it refers to, unless that is the rows to score.
    within: str = ""
    # The table of parents that its rows are of, or descend from. Empty for the rows to score and their descendants.
    root: str = ""
    # For percentages: the size beyond which a bare number is taken to have lost its sign.
    limit: float | None = None
    sep: str = ""
    width: int = 0


class ColumnType(ABC):
    # Readings of one column with the same form share an input. The input's element type, and what it holds.
    FORM: ClassVar[str]
    DTYPE: ClassVar[type] = object
    MEANING: ClassVar[str]
    # Whether it joins its table's block of numbers, and whether a cell names one node at most.
    IS_NUMERIC: ClassVar[bool] = False
    IS_SINGLE: ClassVar[bool] = False

    @abstractmethod
    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        """What a cell turns into. Raises for one that the type cannot read."""

    def input_sql(self, atoms: Atoms, column: Column) -> str:
        """SQL for a cell as the network's input."""
        return f"coalesce({atoms.value}, '')"

    def from_arrow(self, values: pa.ChunkedArray, column: Column) -> np.ndarray:
        """The input, from what `input_sql` selected."""
        return values.to_numpy()

    @abstractmethod
    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        """The input, from Python values. Raises NotPlain for one that takes more than trimming: SQL then reads it."""

    def spellings(self, keys: Iterable[str], node_type: NodeType, encoder: Encoder) -> dict[str, str]:
        """Other texts that a raw cell may have for these keys, each with its key."""
        others = {key: [*other_spellings(key, node_type.spelling), *uncleaned(key), key.strip()] for key in keys}
        return {other: key for key, of_key in others.items() for other in of_key if other}

    def onnx_entries(self, op: "OnnxBuilder", given: str, column: Column, entries: dict[str, int], unknown: int) -> str:
        """The entry of each key that a cell names, filled up with NO_ENTRY: [rows, keys]."""
        raise NotImplementedError

    def onnx_number(self, op: "OnnxBuilder", given: str) -> str:
        """A numeric type's number, NaN where it is missing: [rows, 1]."""
        raise NotImplementedError

    @abstractmethod
    def example(self, draw: np.random.Generator, column: Column, keys: list[str], encoder: Encoder | None) -> Any:
        """A Python value to check and time a network with, from some of the model's `keys` or its scales."""
