"""One node for each word: a lower-case run of two or more word characters. Missing text makes no edge."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import numpy as np

from hinctl.columns.base import NO_ENTRY, Atoms, Column
from hinctl.columns.plain import plain_text
from hinctl.columns.sets import Set
from hinctl.data.cells import Cells
from hinctl.data.manifest import Encoder, NodeType
from hinctl.schema.models import Reading

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder

WORD = r"[\pL\pM\pN_]{2,}"
MAX_MIXED_CASE = 20_000


class Text(Set):
    FORM = "words"
    MEANING = "Text."

    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        words = f"regexp_extract_all(lower(nfc_normalize({cells.text})), '{WORD}')"
        return Atoms(words, values=words, words=True)

    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        return np.array([_lowered(value) for value in values], object)

    def spellings(self, keys: Iterable[str], node_type: NodeType, encoder: Encoder) -> dict[str, str]:
        """As the network lowers them. The C locale is the one that every machine has, and it lowers ASCII alone."""
        known = set(keys)
        cased = [*(text for word in known for text in _usual_cases(word)), *encoder.profile.mixed_case]
        return {
            normalize(form, text).encode().lower().decode(): _lowered(text)
            for text in sorted(cased)
            for form in ("NFC", "NFD")
            if _lowered(text) in known
        }

    def onnx_entries(self, op: "OnnxBuilder", given: str, column: Column, entries: dict[str, int], unknown: int) -> str:
        texts = op("StringNormalizer", given, case_change_action="LOWER", locale="C", is_case_sensitive=1)
        return op.look_up(op.tokens(texts, WORD), entries | {"": NO_ENTRY}, unknown)


def mixed_case_words(cells: Cells) -> list[str]:
    """Those of the seen rows that neither a capital first letter nor all capitals explain, such as McDÓNALD."""
    rows = f"FROM {cells.table.sql} WHERE strlen({cells.text}) > length({cells.text}) AND NOT {cells.table.unseen}"
    words = f"SELECT DISTINCT unnest(regexp_extract_all({cells.text}, '{WORD}')) AS word {rows}"
    found = cells.table.workspace.column(f"FROM ({words}) WHERE strlen(word) > length(word) AND word <> lower(word)")
    return sorted(word for word in found if word not in _usual_cases(_lowered(word)))[:MAX_MIXED_CASE]


def _usual_cases(word: str) -> list[str]:
    return [] if word.isascii() else [word, word.title(), word.upper()]


def _lowered(value: Any) -> str:
    text = plain_text(value.strip() if type(value) is str else value)
    # Letter by letter, as DuckDB lowers.
    return text if text.isascii() else "".join(letter.lower()[0] for letter in text)
