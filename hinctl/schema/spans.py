"""Spans of time as a schema spells them: 90m, 12h, 30d, 2w, 3mo, 1y, or a bare number of years or steps."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from hinctl.errors import quoted
from hinctl.schema.strict import invalid

SPELLING = "Write it as 90m, 12h, 30d, 2w, 3mo or 1y."
_SPAN = re.compile(r"(\d{1,9})(m|h|d|w|mo|y|)")
_MOMENT = re.compile(r"-?\d+|\d{4}-\d\d-\d\d.*")


def parse_span(text: str) -> tuple[int, str] | None:
    """Its count and its unit, which may be empty."""
    match = _SPAN.fullmatch(text)
    return (int(match[1]), match[2]) if match else None


def is_moment(text: str) -> bool:
    """Whether it is a date or a whole number, and so no column's name."""
    return bool(_MOMENT.fullmatch(text))


def _span(given: Any) -> str:
    text = str(given).replace(" ", "")
    if not (parsed := parse_span(text)) or not parsed[0]:
        raise invalid(f"{quoted(given)} is not a span of time above 0. {SPELLING}")
    return text


def _span_or_all(given: Any) -> str:
    return "all" if given == "all" else _span(given)


_WRITTEN = WithJsonSchema({"type": ["string", "integer"]})
Span = Annotated[str, BeforeValidator(_span), _WRITTEN]
SpanOrAll = Annotated[str, BeforeValidator(_span_or_all), _WRITTEN]
# A date, a year or a column's name. From Python it may come as a date or a number.
Moment = Annotated[str, BeforeValidator(str), _WRITTEN]
