"""The labels of a `predict` task. Test labels are only copied, and decide nothing."""

import re
from dataclasses import dataclass

from hinctl.compiler.plan import Plan
from hinctl.data.cells import Cells
from hinctl.data.manifest import Target
from hinctl.data.spelling.missing import is_present
from hinctl.data.spelling.numbers import decimal_marks, parse_number
from hinctl.data.store import PARTS
from hinctl.errors import listed
from hinctl.progress import log
from hinctl.tasks import TASKS
from hinctl.tasks.classes import ClassTask
from hinctl.tasks.rows import RowTask

MAX_CLASSES = 10_000
# Whole numbers with more distinct values than this are a quantity, unless their name says that they are codes.
MAX_NUMBERED_CLASSES = 20
CODE_NAME = re.compile(r"(?i:(^|[^a-z])(id|class|label|category|code|type))$|[a-z](Id|ID|Class|Code|Type)$")


KNOWN_ROWS = "FROM parted WHERE part <> 'test'"


@dataclass(frozen=True)
class Label:
    cells: Cells
    task: type[RowTask]
    # SQL for a row's label: a text, a list of texts or a DOUBLE.
    parsed: str

    @property
    def has_classes(self) -> bool:
        return issubclass(self.task, ClassTask)

    def items(self, label: str) -> str:
        """SQL that gives a row for each of a label's classes or values."""
        return f"unnest({label})" if self.task.IS_LIST else label


def read_label(plan: Plan) -> Label:
    cells = _cells(plan)
    task = TASKS[plan.schema.task.kind or _inferred_kind(plan)]
    assert issubclass(task, RowTask)
    return Label(cells, task, task.label_sql(cells, KNOWN_ROWS, plan.schema.task.sep))


def _inferred_kind(plan: Plan) -> str:
    cells = _cells(plan)
    is_listed = cells.is_list or not _any_known(cells, f"NOT regexp_full_match({cells.text}, '(?s)\\[.*\\]')")
    if plan.schema.task.sep or is_listed:
        return "multilabel"
    return "regress" if _is_quantity(plan) else "classify"


def known_labels(plan: Plan) -> Cells:
    """The label column in the training and validation rows alone: only those may decide anything."""
    cells = _cells(plan)
    return cells.table.derive(cells, f"SELECT {cells.sql} {KNOWN_ROWS}")


def write_labels(plan: Plan, label: Label) -> Target:
    """Create `split`, and `labels` and `test_labels` with one row for each node and class or value."""
    schema = plan.schema
    cells = label.cells
    workspace = label.cells.table.workspace
    items = label.items("label")
    labels = f"FROM (SELECT id, {items} AS label FROM data.targets WHERE part {{}} 'test') WHERE label IS NOT NULL"
    workspace.run(
        f"""CREATE TABLE data.targets AS SELECT id, part, unseen, together, {label.parsed} AS label FROM parted;
        CREATE VIEW split AS SELECT id, part, unseen FROM data.targets WHERE part IS NOT NULL;
        CREATE VIEW labels AS {labels.format("<>")};
        CREATE VIEW test_labels AS {labels.format("=")}"""
    )
    sizes = dict(workspace.rows("SELECT part, count(*) FROM split GROUP BY part"))
    remedy = _remedy_for_shares(plan, sizes)
    for part in PARTS[:2]:
        if not workspace.rows(f"SELECT 1 FROM data.targets WHERE part = '{part}' AND label IS NOT NULL LIMIT 1"):
            raise cells.error(f"no {part} row has a label. {remedy or 'Add labelled rows, or change task.split.'}")
    if remedy:
        log.warning("The split is far from its shares. %s", remedy)
    unseen = workspace.value("SELECT count(*) FROM split WHERE unseen")
    return Target(
        table=schema.target[0],
        column=schema.target[1],
        kind=label.task.KIND,
        classes=_classes(cells) if label.has_classes else [],
        split={part: sizes.get(part, 0) for part in PARTS} | {"unseen": unseen},
        metapaths=schema.task.metapaths,
    )


def _remedy_for_shares(plan: Plan, sizes: dict[str, int]) -> str | None:
    """A random split that draws only a few large groups of rows cannot come out as asked."""
    split = plan.schema.task.split
    total = sum(sizes.values())
    errors = (abs(sizes.get(part, 0) - share * total) for part, share in zip(PARTS, split.random, strict=True))
    if split.column or max(errors) <= max(0.1 * total, 3 * total**0.5):
        return None
    if split.group:
        return "There are too few groups: choose a finer 'task.split.group'."
    return "Rows with no key and the same attributes stay together: give a 'key', or set 'task.split.copies: apart'."


def _cells(plan: Plan) -> Cells:
    table, column = plan.schema.target
    return plan.tables[table][column]


def _any_known(cells: Cells, condition: str) -> bool:
    return bool(cells.table.workspace.rows(f"SELECT 1 {KNOWN_ROWS} AND {condition} LIMIT 1"))


def _is_quantity(plan: Plan) -> bool:
    cells = _cells(plan)
    is_word = f"NOT regexp_matches({cells.text}, '(?i)\\d|inf') AND {is_present(cells)}"
    if CODE_NAME.search(cells.name) or _any_known(cells, is_word):
        return False
    known = known_labels(plan)
    if not decimal_marks(known) or known.any(f"regexp_matches({known.sql}::VARCHAR, '^0\\d')"):
        return False
    number = parse_number(known)
    distinct, has_fractions = known.summary(f"count(DISTINCT {number}), bool_or({number} <> trunc({number}))")
    return distinct > (2 if has_fractions else MAX_NUMBERED_CLASSES)


def _classes(cells: Cells) -> list[str]:
    classes = cells.table.workspace.column(
        f"FROM (SELECT DISTINCT label FROM labels) ORDER BY try_cast(label AS DOUBLE), label LIMIT {MAX_CLASSES + 1}"
    )
    if len(classes) < 2:
        raise cells.error(f"every training and validation label is {listed(classes)}. A task needs two classes.")
    if len(classes) > MAX_CLASSES:
        raise cells.error(f"over {MAX_CLASSES:,} classes, such as {listed(classes[:3])}. Predict a coarser column.")
    return classes
