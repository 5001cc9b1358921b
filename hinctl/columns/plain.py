"""Python values as the text that staging would make of them."""

import math
import re
from typing import Any
from unicodedata import normalize

from hinctl.data.keys import NULL_WORDS, WHOLE_NUMBER
from hinctl.data.sql import BLANKS

_is_whole = re.compile(WHOLE_NUMBER).fullmatch


class NotPlain(Exception):
    """The value takes more than trimming, and is left to the compiler."""


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def plain_text(value: Any, null: str = "\\N") -> str:
    if type(value) is str:
        text = _trimmed(value)
        return "" if text == null else text
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    if type(value) is bool:
        return str(value)
    if is_missing(value):
        return ""
    raise NotPlain


def plain_key(value: Any) -> str:
    """What NULL or 1.0 refers to depends on the parent's keys."""
    text = plain_text(value)
    if text in NULL_WORDS or _is_whole(text):
        raise NotPlain
    return text


def _trimmed(text: str) -> str:
    """The compiler's `trimmed`, but for the rarer blanks."""
    usual = text if text.isascii() else normalize("NFC", text).replace("\xa0", " ")
    clean = usual.strip(BLANKS if text < "!" or text.endswith((" ", "\t", "\n")) else " ")
    if clean != clean.strip():
        raise NotPlain
    return clean
