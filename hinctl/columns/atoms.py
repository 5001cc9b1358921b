"""What an atomizer returns."""

from dataclasses import dataclass

# The key of the node that `missing: node` makes. No real value is empty, so none can collide with it.
MISSING = "''"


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
