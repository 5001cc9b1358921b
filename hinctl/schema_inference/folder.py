"""Which of a folder's files inference reads."""

import re
from pathlib import Path
from typing import NamedTuple

from hinctl.data.expressions import is_expression
from hinctl.data.loading import derive_label, load_table
from hinctl.data.sources.catalog import Entry, list_tables
from hinctl.data.sql import Workspace
from hinctl.errors import InputError, listed, quoted, suggestion
from hinctl.progress import log
from hinctl.schema.models import Table, split_target, table_named
from hinctl.schema_inference.draft import Draft

READABLE = ".csv, .tsv, .parquet, .jsonl, SQLite and DuckDB files"
UNREADABLE = (".json", ".xlsx", ".xls", ".ods", ".feather", ".zip")


class Folder(NamedTuple):
    drafts: dict[str, Draft]
    entries: dict[str, Entry]
    main: Draft
    # None where the main table's links are the target.
    label: str | None


def open_folder(
    workspace: Workspace, folder: Path, target: str, encoding: str | None, is_forecast: bool = False
) -> Folder:
    skipped = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in UNREADABLE]
    entries = {}
    for entry in list_tables(folder):
        if (path := folder / entry.source).is_file() and not path.stat().st_size:
            skipped.append(path)
        else:
            entries[entry.name] = entry
    if skipped:
        log.warning(
            "Not read: %s. hinctl reads %s that are not empty.", listed(path.name for path in skipped), READABLE
        )
    if not entries:
        raise InputError(f"{folder} holds no tables. hinctl reads {READABLE}.")
    if is_forecast and not table_named(target, entries):
        raise InputError(f"--forecast {quoted(target)} is no table in {folder}. {suggestion(target, entries)}")
    if not (parts := table_named(target, entries) or split_target(target, entries)):
        hint = suggestion(target.partition(".")[0], entries)
        raise InputError(f"--target {quoted(target)} is not TABLE.COLUMN for a table in {folder}. {hint}")
    drafts = {
        name: _draft(
            workspace, folder, entry, encoding, (parts[-1], target) if parts[1:] and name == parts[0] else None
        )
        for name, entry in entries.items()
    }
    main = drafts[parts[0]]
    label = main.staged[parts[-1]].name if parts[1:] else None
    for draft in list(drafts.values()):
        has_same_columns = {*draft.profiles, *filter(None, [label])} == {*main.profiles}
        if draft is not main and len(draft.profiles) > 1 and has_same_columns:
            note = "Left out %s, which has the columns of %s. To add its rows, use 'sql' with UNION ALL BY NAME."
            log.warning(note, draft.name, main.name)
            del drafts[draft.name], entries[draft.name]
    return Folder(drafts, entries, main, label)


def _draft(
    workspace: Workspace, folder: Path, entry: Entry, encoding: str | None, label: tuple[str, str] | None
) -> Draft:
    """`label` is the target's column, and the whole of what the user wrote."""
    named = label[:1] if label and not is_expression(label[1]) else ()
    given = Table(source=entry.source, encoding=encoding if entry.is_text else None)
    staged = load_table(workspace, folder, entry.name, given, named)
    names = staged.source.names
    # Years and counters do name columns, but fractions do not, and names are not all numbers.
    is_data = any(re.fullmatch(r"-?\d+\.\d+", name) for name in names) or all(name.isdecimal() for name in names)
    if staged.source.delimiter and is_data and names != [str(index) for index in range(len(names))]:
        log.warning("%s has no header, so its columns are column1, column2 and so on.", staged.source.label)
        given = given.model_copy(update={"header": False})
        staged = load_table(workspace, folder, entry.name, given)
    if label:
        derive_label(staged, *label)
    return Draft(staged, given)
