"""JSON Lines files. Every value is read as text, or a list of texts, and every line may add a column."""

from pathlib import Path

from hinctl.data.sources.source import Request, Source, file_literal
from hinctl.data.sources.text_file import as_utf8
from hinctl.data.sql import literal
from hinctl.errors import InputError


def open_json_lines(path: Path, request: Request) -> Source:
    lines = f"read_ndjson_objects({file_literal(as_utf8(path, request, without_mark=True))}, hive_partitioning = false)"
    fields = request.workspace.rows(
        f"""SELECT field.key, bool_or(field.type = 'ARRAY') AND bool_and(field.type IN ('ARRAY', 'NULL'))
        FROM {lines} AS line, json_each(line.json) AS field WHERE json_type(line.json) = 'OBJECT'
        GROUP BY field.key ORDER BY min(field.id), field.key"""
    )
    if not fields:
        raise InputError(f"{path} has no rows. Write one JSON object on each line.")
    cells = []
    for name, is_list in fields:
        pointer = literal("/" + name.replace("~", "~0").replace("/", "~1"))
        cells.append(f"""from_json(json -> {pointer}, '["VARCHAR"]')""" if is_list else f"(json ->> {pointer})")
    return Source(str(path), f"SELECT {', '.join(cells)} FROM {lines}", [name for name, _ in fields], [path])
