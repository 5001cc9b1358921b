"""The labels of a `predict` task. Test labels are only copied, and decide nothing."""

import re
from dataclasses import dataclass

from hinctl.columns.sets import items
from hinctl.compiler.plan import Plan
from hinctl.data.cells import Cells
from hinctl.data.manifest import Target
from hinctl.data.spelling.missing import is_present
from hinctl.data.spelling.numbers import decimal_marks, parse_number
from hinctl.data.store import PARTS
from hinctl.errors import listed
from hinctl.progress import log

MAX_CLASSES = 10_000
# Whole numbers with more distinct values than this are a quantity, unless their name says that they are codes.
MAX_NUMBERED_CLASSES = 20
CODE_NAME = re.compile(r"(?i:(^|[^a-z])(id|class|label|category|code|type))$|[a-z](Id|ID|Class|Code|Type)$")


@dataclass(frozen=True)
class Label:
    cells: Cells
    kind: str
    # SQL for a row's label: a text, a list of texts or a DOUBLE.
    parsed: str

    @property
    def each(self) -> str:
        return f"unnest({self.parsed})" if self.kind == "multilabel" else self.parsed


def read_label(plan: Plan) -> Label:
    task, cells = plan.schema.task, _cells(plan)
    is_listed = cells.is_list or not _any_known(cells, f"NOT regexp_full_match({cells.text}, '(?s)\\[.*\\]')")
    if task.kind == "multilabel" or (task.kind is None and (task.sep or is_listed)):
        return Label(cells, "multilabel", f"list_sort({items(cells, task.sep)})")
    if task.kind == "regress" or (task.kind is None and _is_quantity(plan)):
        return Label(cells, "regress", parse_number(cells))
    text, whole = cells.text, r"'-?(0|[1-9]\d*)(\.0+)?'"
    if _any_known(cells, f"NOT regexp_full_match({text}, {whole}) AND {is_present(cells)}"):
        return Label(cells, "classify", text)
    # Among numbered classes, 1.0 is 1 and NA is no label.
    number = f"CASE WHEN regexp_full_match({text}, {whole}) THEN split_part({text}, '.', 1) ELSE {text} END"
    return Label(cells, "classify", f"(CASE WHEN {is_present(cells)} THEN {number} END)")


def known_labels(plan: Plan) -> Cells:
    """The label column in the training and validation rows alone: only those may decide anything."""
    cells = _cells(plan)
    return cells.table.derive(cells, f"SELECT {cells.sql} FROM parted WHERE part <> 'test'")


def write_labels(plan: Plan, label: Label) -> Target:
    """Create `split`, and `labels` and `test_labels` with one row for each node and class or value."""
    schema, cells, workspace = plan.schema, label.cells, label.cells.table.workspace
    each = "unnest(label)" if label.kind == "multilabel" else "label"
    labels = f"FROM (SELECT id, {each} AS label FROM data.targets WHERE part {{}} 'test') WHERE label IS NOT NULL"
    workspace.run(
        f"""CREATE TABLE data.targets AS SELECT id, part, unseen, together, {label.parsed} AS label FROM parted;
        CREATE VIEW split AS SELECT id, part, unseen FROM data.targets WHERE part IS NOT NULL;
        CREATE VIEW labels AS {labels.format("<>")};
        CREATE VIEW test_labels AS {labels.format("=")}"""
    )
    sizes = dict(workspace.rows("SELECT part, count(*) FROM split GROUP BY part"))
    advice = _advice_on_shares(plan, sizes)
    for part in PARTS[:2]:
        if not workspace.rows(f"SELECT 1 FROM data.targets WHERE part = '{part}' AND label IS NOT NULL LIMIT 1"):
            raise cells.error(f"no {part} row has a label. {advice or 'Add labelled rows, or change task.split.'}")
    if advice:
        log.warning("The split is far from its shares. %s", advice)
    unseen = workspace.value("SELECT count(*) FROM split WHERE unseen")
    return Target(
        table=schema.target[0],
        column=schema.target[1],
        kind=label.kind,
        classes=[] if label.kind == "regress" else _classes(cells),
        split={part: sizes.get(part, 0) for part in PARTS} | {"unseen": unseen},
        metapaths=schema.task.metapaths,
    )


def _advice_on_shares(plan: Plan, sizes: dict[str, int]) -> str | None:
    """A random split that draws only a few large groups of rows cannot come out as asked."""
    split, total = plan.schema.task.split, sum(sizes.values())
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
    return bool(cells.table.workspace.rows(f"SELECT 1 FROM parted WHERE part <> 'test' AND {condition} LIMIT 1"))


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
