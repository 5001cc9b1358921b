"""One node for each distinct item of a list. Empty items are dropped, and a repeated item counts once."""

from hinctl.columns.atoms import MISSING, Atoms
from hinctl.data.cells import Cells, as_text
from hinctl.data.sql import literal, trimmed
from hinctl.schema.models import Reading


def atomize_set(cells: Cells, reading: Reading) -> Atoms:
    values = _pieces(cells, reading.sep)
    if reading.missing == "node":
        values = f"CASE WHEN list_count({values}) > 0 THEN {values} ELSE [{MISSING}] END"
    return Atoms(f"list_sort(list_distinct({values}))", values=values)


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
