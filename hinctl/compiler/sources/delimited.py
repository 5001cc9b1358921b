"""CSV and TSV files. Every cell is read as text, so no type is ever decided from a sample.

DuckDB's own sniffer is not used: given a ragged file it skips data rows until the rest agree.
"""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hinctl.compiler.sources.source import Request, Source, file_literal
from hinctl.compiler.sql import literal
from hinctl.errors import InputError

DELIMITERS = (",", "\t", ";", "|")
HEAD_CHARACTERS = 100_000
HEAD_ROWS = 200


@dataclass(frozen=True)
class Layout:
    delimiter: str
    # Rows up to and including the header.
    skip: int
    names: list[str]
    # Larger is likelier: expected names found, then whether rows agree with the header, then its width.
    evidence: tuple[int, bool, int]


def open_delimited(path: Path, request: Request) -> Source:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = "".join(file.readlines(HEAD_CHARACTERS))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    layouts = [layout for delimiter in DELIMITERS if (layout := _layout(head, delimiter, request.expected))]
    if not layouts:
        raise InputError(f"{path} is empty. It needs at least a header row.")
    layout = max(layouts, key=lambda candidate: candidate.evidence)
    columns = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(len(layout.names)))
    query = f"""FROM read_csv({file_literal(path)}, auto_detect = false, header = false, skip = {layout.skip},
        delim = {literal(layout.delimiter)}, quote = '"', escape = '"', columns = {{{columns}}},
        hive_partitioning = false)"""
    return Source(str(path), query, layout.names, [path])


def _layout(head: str, delimiter: str, expected: tuple[str, ...]) -> Layout | None:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    try:
        records = [[cell.strip() for cell in row] for row in islice(reader, HEAD_ROWS)]
    except csv.Error:
        return None
    rows = [(number, row) for number, row in enumerate(records, 1) if any(row)]
    if not rows:
        return None
    width = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0][0]
    wanted = {name.casefold() for name in expected}

    def found(row: list[str]) -> int:
        return len(wanted & {cell.casefold() for cell in row})

    def is_title(row: list[str]) -> bool:
        return width > 1 and (not any(row[1:]) or 2 * len(row) < width)

    skip, header = max(rows[:20], key=lambda numbered: (found(numbered[1]), not is_title(numbered[1])))
    agree = all(len(row) == len(header) for number, row in rows[:-1] if number > skip)
    return Layout(delimiter, skip, header, (found(header), agree and len(header) > 1, len(header)))
