"""The labels of a `predict` task. Test labels are copied to a table of their own, and decide nothing."""

import re
from dataclasses import dataclass

from hinctl.compiler.cells import Cells
from hinctl.compiler.columns.sets import items
from hinctl.compiler.spelling.numbers import decimal_marks, parse_number
from hinctl.errors import listed
from hinctl.graph.manifest import Target
from hinctl.graph.store import PARTS
from hinctl.schema.models import Schema

MOST_CLASSES = 10_000
# Whole numbers with more distinct values than this are a quantity, unless their name says that they are codes.
MOST_NUMBERED_CLASSES = 20
CODE_NAME = re.compile(r"(?i:(^|[^a-z])(id|class|label|category|code|type))$|[a-z](Id|ID|Class|Code|Type)$")
KNOWN = "rowid IN (SELECT id FROM split WHERE part <> 'test')"


@dataclass(frozen=True)
class Label:
    cells: Cells
    kind: str
    # SQL for a row's label: a text, a list of texts or a DOUBLE.
    parsed: str

    @property
    def each(self) -> str:
        return f"unnest({self.parsed})" if self.kind == "multilabel" else self.parsed


def read_label(cells: Cells, schema: Schema) -> Label:
    """Needs the `split` table, as only training and validation rows may decide the kind."""
    task = schema.task
    kind = task.kind or (
        "multilabel" if task.sep or cells.is_list else "regress" if _is_quantity(cells) else "classify"
    )
    if kind == "multilabel":
        return Label(cells, kind, f"list_sort({items(cells, task.sep)})")
    return Label(cells, kind, parse_number(cells) if kind == "regress" else cells.text)


def known_labels(cells: Cells) -> Cells:
    """The column in the training and validation rows alone."""
    return cells.table.subset(cells, KNOWN)


def write_labels(label: Label, schema: Schema) -> Target:
    """Create `labels` and `test_labels`, each with one row for a node and a class or value."""
    cells, database = label.cells, label.cells.table.database
    for table, parts in (("labels", "part <> 'test'"), ("test_labels", "part = 'test'")):
        database.run(
            f"""CREATE TABLE {table} AS FROM (SELECT rowid::INT AS id, {label.each} AS label FROM {cells.table.sql})
            WHERE label IS NOT NULL AND id IN (SELECT id FROM split WHERE {parts})"""
        )
    labelled = database.column("SELECT DISTINCT part FROM split SEMI JOIN labels USING (id)")
    for part in PARTS[:2]:
        if part not in labelled:
            raise cells.error(f"no {part} row has a label. Add labelled rows, or change 'task.split'.")
    sizes = dict(database.rows("SELECT part, count(*) FROM split GROUP BY part"))
    unseen = database.value("SELECT count(*) FROM split WHERE unseen")
    return Target(
        table=schema.target[0],
        column=schema.target[1],
        kind=label.kind,
        classes=[] if label.kind == "regress" else _classes(cells),
        split={part: sizes.get(part, 0) for part in PARTS} | {"unseen": unseen},
        metapaths=schema.task.metapaths,
    )


def _is_quantity(cells: Cells) -> bool:
    if CODE_NAME.search(cells.name) or not cells.any(f"regexp_matches({cells.sql}::VARCHAR, '\\d')"):
        return False
    known = known_labels(cells)
    if not decimal_marks(known) or known.any(f"regexp_matches({known.sql}::VARCHAR, '^0\\d')"):
        return False
    number = parse_number(known)
    distinct, has_fractions = known.summary(f"count(DISTINCT {number}), bool_or({number} <> trunc({number}))")
    return distinct > (2 if has_fractions else MOST_NUMBERED_CLASSES)


def _classes(cells: Cells) -> list[str]:
    classes = cells.table.database.column(
        f"FROM (SELECT DISTINCT label FROM labels) ORDER BY try_cast(label AS DOUBLE), label LIMIT {MOST_CLASSES + 1}"
    )
    if len(classes) < 2:
        raise cells.error(f"every training and validation label is {listed(classes)}. A task needs two classes.")
    if len(classes) > MOST_CLASSES:
        raise cells.error(f"over {MOST_CLASSES:,} classes, such as {listed(classes[:3])}. Predict a coarser column.")
    return classes
