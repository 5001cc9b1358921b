"""One node for each distinct item of a list. Empty items are dropped, and a repeated item counts once."""

from hinctl.compiler.cells import Cells, as_text
from hinctl.compiler.columns.atoms import MISSING, Atoms
from hinctl.compiler.sql import literal, trimmed
from hinctl.schema.models import Reading


def atomize_set(cells: Cells, reading: Reading) -> Atoms:
    values = items(cells, reading.sep)
    if reading.missing == "node":
        values = f"coalesce(nullif({values}, []), [{MISSING}])"
    return Atoms(f"list_sort({values})", values=values)


def listing(cells: Cells) -> str:
    """Text such as ["a", "b"] or ['a', 'b'] as a list, and NULL for any other."""
    return f"coalesce(try(from_json({cells.text}, '[\"VARCHAR\"]')), try_cast({cells.text} AS VARCHAR[]))"


def items(cells: Cells, sep: str | None) -> str:
    """The distinct items of a cell, which is a list, text with `sep` between its items, or a list written out."""
    if cells.is_list:
        pieces, item = cells.sql, as_text("item", cells.dtype.rpartition("[")[0])
    elif sep:
        pieces, item = f"string_split({cells.text}, {literal(sep)})", "item"
    elif not cells.any(f"{listing(cells)} IS NULL"):
        pieces, item = listing(cells), "item"
    else:
        raise cells.error("say what stands between the items of a cell, as in 'sep: \"|\"'.")
    cleaned = f"list_transform({pieces}, lambda item: {trimmed(item)})"
    # For short lists this is several times quicker than list_distinct, which builds a hash table for each.
    firsts = "list_filter(items, lambda item, place: item IS NOT NULL AND list_position(items, item) = place)"
    return f"list_transform([{cleaned}], lambda items: {firsts})[1]"
