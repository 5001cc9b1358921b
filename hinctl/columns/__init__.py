"""The column types, one file each, with all of a type's forms: in SQL, from Python values, and in ONNX."""

from hinctl.columns.base import ColumnType
from hinctl.columns.category import Category, Reference
from hinctl.columns.date import Date
from hinctl.columns.duration import Duration
from hinctl.columns.number import Number
from hinctl.columns.sets import Set
from hinctl.columns.text import Text
from hinctl.columns.vector import EncodedText, Vector
from hinctl.schema.models import COLUMN_SETTINGS, Reading

COLUMN_TYPES: dict[str, ColumnType] = {
    "category": Category(),
    "ref": Reference(),
    "set": Set(),
    "text": Text(),
    "number": Number(),
    "date": Date(),
    "duration": Duration(),
    "vector": Vector(),
}
_ENCODED_TEXT = EncodedText()


def register(name: str, column_type: ColumnType, settings: set[str]) -> None:
    """Offer another type to schemas. `settings` are those of a reading that it takes."""
    COLUMN_TYPES[name] = column_type
    COLUMN_SETTINGS[name] = settings


def type_of(reading: Reading) -> ColumnType:
    return _ENCODED_TEXT if reading.encoder else COLUMN_TYPES[reading.type]
