"""Python values straight to a network's inputs. A value that takes more than trimming is left to the compiler."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any
from unicodedata import normalize

import numpy as np

from hinctl.data.keys import NULL_WORDS, WHOLE_NUMBER
from hinctl.data.sql import BLANKS
from hinctl.runtime.signature import Column
from hinctl.schema.models import Table

Feed = dict[str, np.ndarray]
# For each table, each column's values.
Tables = Mapping[str, Mapping[str, Sequence[Any]]]

_is_whole = re.compile(WHOLE_NUMBER).fullmatch
_is_day = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?").fullmatch
NUMBERS = (int, float, np.integer, np.floating)


class NotPlain(Exception):
    pass


def is_clean(text: str) -> bool:
    """Whether staging leaves it as it is, and a reference reads it as it is."""
    try:
        return _key(text) == text
    except NotPlain:
        return False


class PlainFeeder:
    def __init__(self, tower: str, tables: dict[str, Table], inputs: list[Column]) -> None:
        self.tower, self.key = tower, tables[tower].key
        self.readers = [(each, self._reader(each)) for each in inputs]
        has_related = len(tables) > 1
        self.is_possible = not (has_related and len(self.key) != 1) and not any(
            table.where or table.nulls or table.date_format or any(each.further for _, each in table.readings)
            for table in tables.values()
        )

    def feed(self, tables: Tables) -> Feed:
        """Raises NotPlain."""
        if not self.is_possible:
            raise NotPlain
        try:
            return self._feed(tables)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise NotPlain from error

    def _feed(self, tables: Tables) -> Feed:
        feed, kept, places = {}, {}, None
        for column, read in self.readers:
            values = read(tables[column.table][column.column])
            if column.form == "parent":
                keys = [_key(each) for each in tables[self.tower][self.key[0]]]
                places = places or {key: place for place, key in enumerate(keys)}
                if len(places) < len(keys) or "" in places:
                    raise NotPlain
                values = np.array([places.get(key, -1) for key in values], np.int64)
                kept[column.group] = values >= 0
            feed[column.name] = values[kept[column.group]] if column.group else values
        return feed

    def _reader(self, column: Column) -> Callable[[Sequence[Any]], np.ndarray]:
        if column.form == "vector":
            return lambda values: _vectors(values, column.width)
        if column.form == "number":
            return lambda values: np.array([_number(each) for each in values], np.float64)
        if column.form == "items":
            return lambda values: np.array([_items(each, column) for each in values], object)
        read = {"date": _date, "words": _words}.get(column.form, _key if column.reading.ref else _text)
        return lambda values: np.array([read(each) for each in values], object)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _trimmed(text: str) -> str:
    """The compiler's `trimmed`, but for the rarer blanks."""
    usual = text if text.isascii() else normalize("NFC", text).replace("\xa0", " ")
    clean = usual.strip(BLANKS if text < "!" or text.endswith((" ", "\t", "\n")) else " ")
    if clean != clean.strip():
        raise NotPlain
    return clean


def _text(value: Any, null: str = "\\N") -> str:
    if type(value) is str:
        text = _trimmed(value)
        return "" if text == null else text
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    if type(value) is bool:
        return str(value)
    if _is_missing(value):
        return ""
    raise NotPlain


def _key(value: Any) -> str:
    """What NULL or 1.0 refers to depends on the parent's keys."""
    text = _text(value)
    if text in NULL_WORDS or _is_whole(text):
        raise NotPlain
    return text


def _items(value: Any, column: Column) -> str:
    sep = column.sep
    if type(value) is str:
        if sep != column.reading.sep:
            raise NotPlain
        text = _text(value)
        # Most cells need no look at their items.
        if text.isprintable() and f" {sep}" not in text and f"{sep} " not in text:
            return text
        value = text.split(sep)
    if type(value) is list:
        items = [_text(each, null="") for each in value]
        if not any(sep in each for each in items):
            return sep.join(items)
    if _is_missing(value):
        return ""
    raise NotPlain


def _words(value: Any) -> str:
    text = _text(value.strip() if type(value) is str else value)
    # Letter by letter, as DuckDB lowers.
    return text if text.isascii() else "".join(letter.lower()[0] for letter in text)


def _date(value: Any) -> str:
    text = value.isoformat() if isinstance(value, date) else _text(value)
    if text and not (_is_day(text) and np.datetime64(text) is not None):
        raise NotPlain
    return text


def _number(value: Any) -> float:
    if value is None:
        return math.nan
    if not isinstance(value, NUMBERS):
        raise NotPlain
    return float(value)


def _vectors(values: Sequence[Any], width: int) -> np.ndarray:
    block = np.array([np.full(width, np.nan) if each is None else each for each in values], np.float32)
    if len(values) and block.shape != (len(values), width):
        raise NotPlain
    block[block == np.inf] = np.nan
    return block.reshape(-1, width)
