"""A vector is a dense block with one node for each dimension. A missing vector or entry counts as the mean."""

from hinctl.columns.atoms import Atoms
from hinctl.data.cells import Cells
from hinctl.schema.models import Reading


def atomize_vector(cells: Cells, reading: Reading) -> Atoms:
    vector = cells.sql
    if not cells.is_list:
        # "[1, 2]", "1,2" and NumPy's "[1 2]" all mean the same.
        vector = rf"regexp_split_to_array(trim({cells.text}, '[]() '), '[\s,;|]+')"
    vector = f"try_cast({vector} AS FLOAT[])"
    entries = f"list_count({cells.sql})" if cells.is_list else f"len({vector})"
    is_unreadable = f"{vector} IS NULL OR list_count({vector}) < {entries}"
    # Vectors are large, so all that is asked of a good column is asked in one scan.
    width, widest, any_unreadable = cells.summary(f"min(len({vector})), max(len({vector})), bool_or({is_unreadable})")
    if any_unreadable or width != widest:
        cells.refuse(is_unreadable, "is not a list of numbers, such as [0.5, 1].")
        (width,) = cells.summary(f"mode(len({vector}))")
        cells.refuse(f"len({vector}) <> {width}", f"does not have the {width} entries of the other rows. Mend it.")
    return Atoms(vector, vector=vector, width=width or 0)
