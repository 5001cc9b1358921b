"""A table's settings for reading its file."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, field_validator

from hinctl.errors import quoted
from hinctl.schema.strict import Name, Strict, as_list, invalid


class ReaderSettings(Strict):
    delimiter: Name | None = None
    # true: the file has a header. false: it has none. A list: it has none, and these are the columns' names.
    header: bool | list[Name] = True
    encoding: Name | None = None
    decimal: Literal[".", ","] | None = None
    date_format: Name | None = None
    nulls: Annotated[list[str], BeforeValidator(as_list, str | list[str])] = Field([])
    skip: int | None = Field(None, ge=0)

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
        if delimiter and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise invalid(f"{quoted(delimiter)} is not a delimiter. Give one character, or the word tab.")
        return delimiter

    @field_validator("header", mode="before")
    @classmethod
    def _truth_or_names(cls, header: Any) -> Any:
        try:
            return header if isinstance(header, list) else TypeAdapter(bool).validate_python(header)
        except ValidationError as error:
            raise invalid(f"give true, false or a list of names, not {quoted(header)}.") from error

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        """UTF-8 is the default, and so is no setting at all."""
        try:
            "".encode(encoding or "utf-8")
        except LookupError as error:
            raise invalid(f"{quoted(encoding)} is no encoding. Try utf-8, cp1252, latin-1 or utf-16.") from error
        return None if encoding is None or codecs.lookup(encoding).name.startswith("utf-8") else encoding

    @field_validator("date_format")
    @classmethod
    def _has_a_year(cls, date_format: str | None) -> str | None:
        if date_format and "%y" not in date_format.lower():
            raise invalid(f"{quoted(date_format)} has no year. Write it with strptime's codes, as in '%d/%m/%Y'.")
        return date_format
