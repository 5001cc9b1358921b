"""One node for each distinct item of a list. Empty items are dropped, and a repeated item counts once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hinctl.columns.base import BLANK, MISSING, NO_ENTRY, TRIMMED, Atoms, Column, ColumnType
from hinctl.columns.plain import NotPlain, is_missing, plain_text
from hinctl.data.cells import Cells, as_text
from hinctl.data.manifest import Encoder
from hinctl.data.sql import literal, trimmed
from hinctl.schema.models import Reading

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder

MAX_EXAMPLE_ITEMS = 8
# An item that stands for none, since some operators refuse a batch with no items at all.
FILLER = "\x01"


class Set(ColumnType):
    FORM = "items"
    MEANING = "Items with {sep!r} between them."

    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        values = _pieces(cells, reading.sep)
        if reading.missing == "node":
            values = f"CASE WHEN list_count({values}) > 0 THEN {values} ELSE [{MISSING}] END"
        return Atoms(f"list_sort(list_distinct({values}))", values=values)

    def input_sql(self, atoms: Atoms, column: Column) -> str:
        return f"coalesce(array_to_string({atoms.values}, {literal(column.sep or ' ')}), '')"

    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        return np.array([_joined(value, column) for value in values], object)

    def onnx_entries(self, op: "OnnxBuilder", given: str, column: Column, entries: dict[str, int], unknown: int) -> str:
        is_node = column.reading.missing == "node"
        texts = op("StringConcat", given, op.text(column.sep + FILLER)) if is_node else given
        found = op.look_up(_trimmed_items(op, texts, column.sep), entries | {"": NO_ENTRY, FILLER: NO_ENTRY}, unknown)
        if not is_node:
            return found
        is_empty = op("Equal", op("ReduceMax", found, [1]), NO_ENTRY)
        return op.joined([found, op("Where", is_empty, entries.get("", unknown), NO_ENTRY)], axis=1)

    def example(self, draw: np.random.Generator, column: Column, keys: list[str], encoder: Encoder | None) -> Any:
        drawn = draw.choice(keys or [""], draw.integers(1, MAX_EXAMPLE_ITEMS)).tolist()
        return (column.sep or " ").join([*drawn, drawn[0]])


def _trimmed_items(op: "OnnxBuilder", texts: str, sep: str) -> str:
    """[texts, items]"""
    if len(sep) == 1:
        inner = rf"^\x{{{ord(sep):x}}}"
        return op.tokens(texts, f"[{inner}{BLANK}]([{inner}]*[{inner}{BLANK}])?")
    pieces = op("StringSplit", op("StringConcat", texts, op.text(sep + FILLER)), delimiter=sep, outputs=2)
    return op("Flatten", op.tokens(pieces, TRIMMED))


def _joined(value: Any, column: Column) -> str:
    sep = column.sep
    if type(value) is str:
        if sep != column.reading.sep:
            raise NotPlain
        text = plain_text(value)
        # Most cells need no look at their items.
        if text.isprintable() and f" {sep}" not in text and f"{sep} " not in text:
            return text
        value = text.split(sep)
    if type(value) is list:
        texts = [plain_text(item, null="") for item in value]
        if not any(sep in text for text in texts):
            return sep.join(texts)
    if is_missing(value):
        return ""
    raise NotPlain


def listing(cells: Cells) -> str:
    """Text such as ["a", "b"] or ['a', 'b'] as a list, and NULL for any other."""
    return f"coalesce(try(from_json({cells.text}, '[\"VARCHAR\"]')), try_cast({cells.text} AS VARCHAR[]))"


def items(cells: Cells, sep: str | None) -> str:
    return f"list_distinct({_pieces(cells, sep)})"


def _pieces(cells: Cells, sep: str | None) -> str:
    """The trimmed items of a cell, which is a list, text with `sep` between its items, or a list written out."""
    if cells.is_list:
        pieces, item = cells.sql, as_text("item", cells.dtype.rpartition("[")[0])
    elif sep:
        pieces, item = f"string_split({cells.text}, {literal(sep)})", "item"
    elif not cells.any(f"{listing(cells)} IS NULL"):
        pieces, item = listing(cells), "item"
    else:
        raise cells.error("say what stands between the items of a cell, as in 'sep: \"|\"'.")
    return f"list_transform({pieces}, lambda item: {trimmed(item)})"
