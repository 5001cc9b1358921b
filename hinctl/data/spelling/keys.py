"""Other spellings of a category's values: 10115.0 for 10115, and TRUE, yes or 1 for true."""

from typing import Literal
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

Spelling = Literal["truth", "whole"] | None
TRUTHS = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")


def spelling_of(keys: pa.ChunkedArray) -> Spelling:
    """What all of a column's values are. Where it has both 1 and 1.0, as versions may, those stay apart."""
    if len(keys) <= 3:
        words = {key.lower() for key in keys.to_pylist() if key}
        if len(words) == 2 and all(words & set(truth) for truth in TRUTHS):
            return "truth"
    bare, pointed = (pc.any(pc.match_substring_regex(keys, rf"^-?\d+{end}$")).as_py() for end in ("", r"\.0"))
    return "whole" if bool(bare) != bool(pointed) else None


def other_spellings(key: str, spelling: Spelling) -> list[str]:
    """Of one value of a column with this `spelling`."""
    folded = key.lower()
    if spelling == "truth" or folded in ("true", "false"):
        words = [word for truth in TRUTHS if folded in truth for word in truth] if spelling == "truth" else [folded]
        return [case(word) for word in words for case in (str.lower, str.title, str.upper)]
    if spelling == "whole" and key.removeprefix("-").removesuffix(".0").isdecimal():
        return [key.removesuffix(".0") if key.endswith(".0") else f"{key}.0"]
    return []


def uncleaned(key: str) -> list[str]:
    """What staging turns into this key, apart from blanks around it: decomposed letters, and no-break spaces."""
    decomposed = key if key.isascii() else normalize("NFD", key)
    return [text for text in (decomposed, decomposed.replace(" ", "\xa0"), key.replace(" ", "\xa0")) if text != key]
