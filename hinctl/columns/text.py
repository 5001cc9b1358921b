"""One node for each word: a lower-case run of two or more word characters. Missing text makes no edge.

With an `encoder`, the text is a vector instead.
"""

from hinctl.columns.atoms import Atoms
from hinctl.data.cells import Cells
from hinctl.schema.models import Reading

WORD = r"[\pL\pM\pN_]{2,}"


def atomize_text(cells: Cells, reading: Reading) -> Atoms:
    if reading.encoder:
        return Atoms(cells.text, sentence=cells.text)
    words = f"regexp_extract_all(lower(nfc_normalize({cells.text})), '{WORD}')"
    return Atoms(words, values=words, words=True)
