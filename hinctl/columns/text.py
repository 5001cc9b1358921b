"""One node for each word: a lower-case run of two or more word characters. Missing text makes no edge."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hinctl.columns.base import NO_ENTRY, Atoms, Column
from hinctl.columns.plain import plain_text
from hinctl.columns.sets import Set
from hinctl.data.cells import Cells
from hinctl.schema.models import Reading

if TYPE_CHECKING:
    from hinctl.onnx_builder import OnnxBuilder

WORD = r"[\pL\pM\pN_]{2,}"


class Text(Set):
    FORM = "words"
    MEANING = "Text."

    def atomize(self, cells: Cells, reading: Reading) -> Atoms:
        words = f"regexp_extract_all(lower(nfc_normalize({cells.text})), '{WORD}')"
        return Atoms(words, values=words, words=True)

    def from_python(self, values: Sequence[Any], column: Column) -> np.ndarray:
        return np.array([_lowered(value) for value in values], object)

    def onnx_entries(self, op: "OnnxBuilder", given: str, column: Column, entries: dict[str, int], unknown: int) -> str:
        # The C locale is the one that every machine has. It lowers ASCII letters only.
        forms = str.upper, str.title
        cased = {form(word).encode().lower().decode(): entries[word] for word in entries for form in forms}
        texts = op("StringNormalizer", given, case_change_action="LOWER", locale="C", is_case_sensitive=1)
        words = op("Tokenizer", texts, mark=0, mincharnum=1, pad_value="", tokenexp=WORD)
        return op.look_up(words, cased | entries | {"": NO_ENTRY}, unknown)


def _lowered(value: Any) -> str:
    text = plain_text(value.strip() if type(value) is str else value)
    # Letter by letter, as DuckDB lowers.
    return text if text.isascii() else "".join(letter.lower()[0] for letter in text)
