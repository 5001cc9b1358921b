"""The task's labels. Test labels are copied to a table of their own, and decide nothing."""

from hinctl.compiler.columns.sets import items
from hinctl.compiler.staging import Cells
from hinctl.errors import listed
from hinctl.graph.manifest import Target
from hinctl.graph.store import PARTS
from hinctl.schema.models import Schema

MOST_CLASSES = 10_000


def label_of(cells: Cells, schema: Schema) -> str:
    return items(cells, schema.task.sep) if _kind(cells, schema) == "multilabel" else cells.text


def write_labels(cells: Cells, schema: Schema) -> Target:
    """Create `labels` and `test_labels`, each with one row for a node and a class."""
    database, kind = cells.table.database, _kind(cells, schema)
    label = f"unnest({label_of(cells, schema)})" if kind == "multilabel" else cells.text
    for table, parts in (("labels", "part <> 'test'"), ("test_labels", "part = 'test'")):
        database.run(
            f"""CREATE TABLE {table} AS FROM (SELECT rowid::INT AS id, {label} AS label FROM {cells.table.sql})
            WHERE label IS NOT NULL AND id IN (SELECT id FROM split WHERE {parts})"""
        )
    labelled = database.column("SELECT DISTINCT part FROM split SEMI JOIN labels USING (id)")
    for part in PARTS[:2]:
        if part not in labelled:
            raise cells.error(f"no {part} row has a label. Add labelled rows, or change 'task.split'.")
    classes = database.column(
        f"SELECT DISTINCT label FROM labels ORDER BY try_cast(label AS DOUBLE), label LIMIT {MOST_CLASSES + 1}"
    )
    _check_classes(cells, classes, schema)
    sizes = dict(database.rows("SELECT part, count(*) FROM split GROUP BY part"))
    unseen = database.value("SELECT count(*) FROM split WHERE unseen")
    return Target(
        table=schema.target[0],
        column=schema.target[1],
        kind=kind,
        classes=classes,
        split={part: sizes.get(part, 0) for part in PARTS} | {"unseen": unseen},
        metapaths=schema.task.metapaths,
    )


def _kind(cells: Cells, schema: Schema) -> str:
    return schema.task.kind or ("multilabel" if schema.task.sep or cells.is_list else "classify")


def _check_classes(cells: Cells, classes: list[str], schema: Schema) -> None:
    if len(classes) < 2:
        raise cells.error(f"every training and validation label is {listed(classes)}. A task needs two classes.")
    if len(classes) > MOST_CLASSES:
        raise cells.error(f"over {MOST_CLASSES:,} classes, such as {listed(classes[:3])}. Predict a coarser column.")
