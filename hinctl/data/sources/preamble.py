"""Where the data starts in a file of rows to score. It need not have the title or the header of training's file."""

import zlib

from hinctl.data.sources.source import NewFile, Request
from hinctl.schema.models import Table

MAX_TITLE_ROWS = 20


def digest_of(row: list[str]) -> int:
    return zlib.crc32("\0".join(row).encode())


def settings_for(records: list[list[str]], request: Request, new: NewFile) -> Table:
    """The table's settings, with the `skip` and `header` that this file has."""
    table = request.table
    skip = table.skip or 0

    def was_skipped(row: list[str]) -> bool:
        # A model of format 1 does not know those rows. A title or a header seldom has a digit.
        return digest_of(row) in new.skipped if new.skipped is not None else not any(map(str.isdigit, "".join(row)))

    wanted = {name.casefold() for name in request.expected}
    for number, row in enumerate(records[: skip + MAX_TITLE_ROWS]):
        is_replaced = table.header is not True and new.skipped is not None and number < skip and was_skipped(row)
        if 2 * len(wanted & {cell.casefold() for cell in row}) > len(wanted) and not is_replaced:
            return table.model_copy(update={"header": True, "skip": number})
    if table.header is True:
        return table.model_copy(update={"skip": None})
    width = len(next(filter(None, reversed(records)), []))

    without_task = [name for name in table.header or [] if name not in new.task_columns]
    header = without_task if without_task and len(without_task) == width else table.header
    is_wide = (len(header) if header else width) > 1
    titles = [number for number, row in enumerate(records[:skip]) if was_skipped(row) or (len(row) <= 1 and is_wide)]
    return table.model_copy(update={"skip": max(titles, default=-1) + 1, "header": header})
