"""From a table's description to its staged rows: a source or an `sql` query, then `where`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa

from hinctl.data.cells import Cells
from hinctl.data.expressions import Expression, check_label_type, is_expression
from hinctl.data.sources import open_source
from hinctl.data.sources.catalog import list_tables
from hinctl.data.sources.failures import UnevenRows
from hinctl.data.sources.source import NewFile, Request, Source
from hinctl.data.spelling.dates import date_readings, parse_date
from hinctl.data.spelling.missing import is_present
from hinctl.data.spelling.numbers import decimal_marks, parse_number
from hinctl.data.sql import Workspace, identifier, literal
from hinctl.data.staging import Staged
from hinctl.errors import InputError, quoted
from hinctl.progress import log
from hinctl.schema.models import Schema, Table

TOTAL = "(?i)(grand )?totals?:?"


def load_tables(workspace: Workspace, folder: Path, schema: Schema) -> dict[str, Staged]:
    tables = {}
    for name, table in schema.tables.items():
        named = schema.columns_named(name)
        may_derive = bool(schema.task.predict) and name == schema.subject and is_expression(schema.task.predict or "")
        if may_derive:
            named.remove(schema.target[1])
        # Times and labels may read columns that are not listed.
        wanted = with_every_column(table) if may_derive or schema.is_timed else table
        tables[name] = load_table(workspace, folder, name, wanted, named)
        tables[name].table = table
        if may_derive:
            derive_label(tables[name], schema.target[1], schema.task.predict or "")
    return tables


def with_every_column(table: Table) -> Table:
    return table.model_copy(update={"columns": None})


def derive_label(staged: Staged, name: str, text: str) -> None:
    """Add the column `name` as the expression `text`, unless the table has one of that name."""
    if staged.has(name) or not is_expression(text):
        return
    expression = Expression(text)
    read = {reference: staged[reference[-1]] for reference in expression.references if staged.has(reference[-1])}
    if not read:
        # It is more likely a slip in a column's name.
        return
    names = {reference: f"v{place}" for place, reference in enumerate(read)}
    columns = ", ".join(f"{typed_for_label(cells)} AS {names[reference]}" for reference, cells in read.items())
    with users_sql(staged.name, "label"):
        rows = f"SELECT rowid AS id, {columns} FROM {staged.sql}"
        staged.add_column(name, f"SELECT id, {expression.over(names)} AS value FROM ({rows})")
    check_label_type(staged[name].dtype, expression)
    staged.label_sources = list(read.values())


def load_table(
    workspace: Workspace, folder: Path, name: str, table: Table, named: Iterable[str] = (), new: NewFile | None = None
) -> Staged:
    """`named` are the columns that the schema mentions. Only those are copied, where the schema lists all it needs."""
    named = tuple(named)
    if table.sql:
        with users_sql(name, "sql"):
            source = _run_query(workspace, folder, name, table)
            staged = Staged(workspace, name, table, source, None)
        if not table.key:
            # Row numbers are keys, and a query's own order may depend on the number of threads.
            staged.keep_rows(f"FROM {staged.sql} ORDER BY ALL")
    else:
        # Without a key every column counts towards whether a row is empty, and so towards the row numbers.
        is_complete = table.columns is not None and (table.key or table.edge) and not table.where
        staged = _read(folder, name, Request(workspace, table, named, new=new), named if is_complete else None)
    if table.where:
        _filter(staged, table.where)
    return staged


def staged_from_arrow(workspace: Workspace, name: str, table: Table, rows: pa.Table) -> Staged:
    """Empty rows are kept."""
    view = workspace.new_name("given")
    workspace.connection.register(view, rows.rename_columns([f"c{index}" for index in range(rows.num_columns)]))
    source = Source(f"Table {quoted(name)}", f"FROM {view}", rows.column_names, [])
    only = table.columns_read if table.key and not table.where else None
    staged = Staged(workspace, name, table, source, only, keeps_empty=True)
    if table.where:
        _filter(staged, table.where)
    return staged


def _read(folder: Path, name: str, request: Request, only: Iterable[str] | None) -> Staged:
    source = open_source(folder, name, request)
    is_scored = bool(request.new and request.new.is_scored)
    try:
        staged = Staged(request.workspace, name, request.table, source, only, keeps_empty=is_scored)
    except UnevenRows:
        if request.untidy:
            raise
        return _read(folder, name, replace(request, untidy=True), only)
    if source.delimiter and not is_scored:
        _drop_total(staged)
    return staged


def _drop_total(staged: Staged) -> None:
    """A spreadsheet's last row may add up the others."""
    first = staged.columns[0]
    last = staged.count - 1
    is_total = f"regexp_full_match({first.sql}, '{TOTAL}')"
    if first.any(f"rowid = {last} AND {is_total}") and not first.any(f"rowid < {last} AND {is_total}"):
        log.warning("%s: the last row is a total, and is left out.", staged.source.label)
        staged.keep_rows(f"FROM {staged.sql} WHERE rowid < {last}")


def _run_query(workspace: Workspace, folder: Path, name: str, table: Table) -> Source:
    """The query sees each table of the folder that it mentions, under its own name and its file's."""
    statements = workspace.connection.extract_statements(table.sql or "")
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise InputError(f"Table {quoted(name)}: 'sql' must be one SELECT query.")
    query = statements[0].query.strip().rstrip(";")
    files = []
    views: dict[str, str] = {}
    for entry in list_tables(folder):
        if _mentions(query, entry.stem):
            raw = load_table(workspace, folder, entry.name, table.reader_settings(entry.source))
            columns = ", ".join(f"{typed(cells)} AS {identifier(cells.name)}" for cells in raw.columns)
            views |= dict.fromkeys((entry.name, entry.source), f"SELECT {columns} FROM {raw.sql}")
            files += raw.source.files
    workspace.run(f"SET file_search_path = {literal(str(folder.absolute()))}")
    named = ", ".join(f"{identifier(view)} AS ({definition})" for view, definition in views.items())
    query = f"{'WITH ' + named if views else ''} FROM (\n{query}\n)"
    return Source(f"The 'sql' of table {quoted(name)}", query, workspace.column(f"DESCRIBE {query}"), files)


def _filter(staged: Staged, condition: str) -> None:
    with users_sql(staged.name, "where"):
        staged.keep_rows(f"FROM {staged.sql} WHERE rowid IN ({rows_meeting(staged, condition)}) ORDER BY rowid")


def rows_meeting(staged: Staged, condition: str) -> str:
    """A query for their ids."""
    mentioned = [cells for cells in staged.columns if _mentions(condition, cells.name.replace('"', '""'))]
    columns = "".join(f", {typed(cells)} AS {identifier(cells.name)}" for cells in mentioned)
    # Parsed as one expression, the text cannot end the statement or start another.
    expression = duckdb.SQLExpression(condition)
    return f'SELECT "#row" FROM (SELECT rowid AS "#row"{columns} FROM {staged.sql}) WHERE {expression}'


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) is not None


def typed(cells: Cells) -> str:
    """Text as numbers or dates where the whole column is such, and nothing is lost: 007 stays text."""
    if not cells.is_text or not cells.any(is_present(cells)):
        return cells.sql
    if not cells.any(f"try_cast({cells.sql} AS BIGINT)::VARCHAR IS DISTINCT FROM {cells.sql}"):
        return f"{cells.sql}::BIGINT"
    if len(decimal_marks(cells)) == 1 and not cells.any(rf"regexp_matches({cells.sql}, '^(0\d|\+|\d{{16}})')"):
        return parse_number(cells)
    if readings := date_readings(cells):
        return cells.sql if any(cells.any(f"{readings[0]} <> {other}") for other in readings[1:]) else parse_date(cells)
    return cells.sql


def typed_for_label(cells: Cells) -> str:
    """Dates with no time of day are DATEs, so that their difference is a number of days."""
    value = typed(cells)
    dtype = cells.table.workspace.rows(f"DESCRIBE SELECT {value} FROM {cells.table.sql}")[0][1]
    is_date = cells.is_text and dtype == "TIMESTAMP" and not cells.any(f"{value}::TIME <> TIME '00:00'")
    return f"{value}::DATE" if is_date else value


@contextmanager
def users_sql(table: str, setting: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.IOException, duckdb.NotSupportedError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Table {quoted(table)}: its '{setting}' fails. {reason}") from error
