"""DuckDB's long reports on a file that it cannot read, as short messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from hinctl.data.sources.text_file import wrong_encoding
from hinctl.errors import InputError
from hinctl.schema.models import Table


class UnevenRows(InputError):
    """Lines of a delimited file that do not fit its header, or each other."""


@contextmanager
def reading(label: str, table: Table) -> Iterator[None]:
    try:
        yield
    except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.IOException) as error:
        text = str(error)
        if isinstance(error, duckdb.IOException) and not re.search("(?i)gzip|Cannot open file|could not read", text):
            raise  # Not this file's fault: the disk may be full.
        raise _explained(label, table, text) from error


def _explained(label: str, table: Table, text: str) -> InputError:
    line = re.search(r"(?:Error on Line:|in line) (\d+)", text)
    place = f"{label}, line {line[1]}" if line else label
    if "not utf-8" in text:
        return wrong_encoding(place, table.encoding)
    if widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", text):
        found = "more" if int(widths[2]) > int(widths[1]) else widths[2]
        problem = f"the header has {widths[1]} cells, but this row has {found}"
        remedy = "Mend the row and quote cells that hold the delimiter, or set the table's 'delimiter' or 'skip'."
        return UnevenRows(f"{place}: {problem}. {remedy}")
    if "state machine reached an invalid state" in text:
        return UnevenRows(f"{place}: its quotes or line ends are uneven. Save it again as CSV.")
    if "Malformed JSON" in text:
        return InputError(f"{place} or the one before: this is not JSON. Write one JSON object on each line.")
    if "quote" in text.partition("Possible")[0]:
        return InputError(f'{place}: a quoted cell is not closed. Write a quote inside a cell as "".')
    return InputError(f"Cannot read {place}: {text.splitlines()[0]}. Check the file, or copy it again.")
