"""CSV and TSV files. Every cell is read as text, so no type is ever decided from a sample.

DuckDB's own sniffer is not used: given a ragged file it skips data rows until the rest agree.
"""

import csv
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from hinctl.data.sources.preamble import MAX_TITLE_ROWS, digest_of, settings_for
from hinctl.data.sources.source import Request, Source, file_literal
from hinctl.data.sources.text_file import as_utf8, open_text, wrong_encoding
from hinctl.data.sql import literal
from hinctl.errors import InputError

DELIMITERS = (",", "\t", ";", "|")
HEAD_CHARACTERS = 200_000
HEAD_ROWS = 200


@dataclass(frozen=True)
class Layout:
    delimiter: str
    # Rows before the data.
    skip: int
    names: list[str]
    # Larger is likelier: expected names found, then how well the rows agree with the header, then its width.
    evidence: tuple[int, float, int]
    skipped: list[int] = field(default_factory=list)


def open_delimited(path: Path, request: Request) -> Source:
    readable = as_utf8(path, request)
    table = request.table
    with open_text(readable) as file:
        head = file.readlines(HEAD_CHARACTERS)
    if head and "\0" in head[0]:
        raise wrong_encoding(path, table.encoding)
    delimiters = [table.delimiter] if table.delimiter else DELIMITERS
    layouts = [layout for delimiter in delimiters if (layout := _layout(head, delimiter, request))]
    if not layouts:
        raise InputError(f"{path} is empty. It needs at least a header row.")
    layout = max(layouts, key=lambda candidate: candidate.evidence)
    if request.untidy:
        readable = _evened_out(readable, layout, request)
    columns = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(len(layout.names)))
    query = f"""FROM read_csv({file_literal(readable)}, auto_detect = false, header = false, skip = {layout.skip},
        delim = {literal(layout.delimiter)}, quote = '"', escape = '"', columns = {{{columns}}},
        compression = '{"gzip" if readable.suffix.lower() == ".gz" else "none"}', hive_partitioning = false)"""
    return Source(str(path), query, layout.names, [path], layout.delimiter, layout.skipped)


def _evened_out(path: Path, layout: Layout, request: Request) -> Path:
    """A copy with one kind of line end, no blank lines, and spare empty cells fitted to the header."""
    copy = request.workspace.scratch_file(".txt")
    width = len(layout.names)
    with open_text(path) as text, copy.open("w", encoding="utf-8", newline="") as written:
        reader = csv.reader(text, delimiter=layout.delimiter, strict=True)
        writer = csv.writer(written, delimiter=layout.delimiter)
        try:
            for number, row in enumerate(reader):
                filled = [index for index, cell in enumerate(row) if cell.strip()]
                # A blank line is no row, unless it is the one cell of a row or is still to be skipped.
                if not filled and len(row) <= 1 < width and number >= layout.skip:
                    continue
                writer.writerow(row[: max(width, filled[-1] + 1)] if filled else [""] * width)
        except csv.Error:
            return path  # DuckDB will name the fault and its line.
    return copy


def _layout(head: list[str], delimiter: str, request: Request) -> Layout | None:
    table = request.table
    records: list[list[str]] = []
    try:
        for row in islice(csv.reader(head, delimiter=delimiter, skipinitialspace=True), (table.skip or 0) + HEAD_ROWS):
            records.append([cell.strip() for cell in row])
    except csv.Error:
        pass  # A cell too long for this module. The rows before it are enough, and DuckDB reads them all.
    if request.new:
        table = settings_for(records, request, request.new)
    rows = [(number, row) for number, row in enumerate(records) if any(row) and number >= (table.skip or 0)]
    if not rows:
        if not isinstance(table.header, list):
            return None
        fits = any(len(row) == len(table.header) for row in records)
        return Layout(delimiter, table.skip or 0, table.header, (fits, 1, 0))
    width = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0][0]
    if table.header is not True:
        names = table.header or [f"column{index}" for index in range(1, width + 1)]
        evidence = len(names) == width, _agreement(rows, width), width
        return Layout(delimiter, table.skip or 0, names, evidence, list(map(digest_of, records[: table.skip or 0])))

    wanted = {name.casefold() for name in request.expected}

    def likelihood(numbered: tuple[int, list[str]]) -> tuple[int, bool]:
        row = numbered[1]
        filled = sum(map(bool, row))
        is_title = width > 1 and (not any(row[1:]) or (2 * filled < width and not row[-1]) or 2 * len(row) < width)
        return len(wanted & {cell.casefold() for cell in row}), not is_title

    number, header = max(rows[: MAX_TITLE_ROWS if table.skip is None else 1], key=likelihood)
    below = [numbered for numbered in rows if numbered[0] >= number]
    names = [name or f"column{index}" for index, name in enumerate(header, 1)]
    return Layout(
        delimiter, number + 1, names, (likelihood((number, header))[0], _agreement(below, len(header)), len(header))
    )


def _agreement(rows: list[tuple[int, list[str]]], width: int) -> float:
    """The share of rows with this many cells. One cell in each row shows only that the delimiter is absent."""
    return sum(len(row) == width for _, row in rows) / len(rows) if width > 1 else 0.5
