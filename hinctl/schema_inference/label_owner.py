"""Whether the label belongs to a parent and merely repeats on its rows, as a patient's diagnosis on each visit."""

from hinctl.compiler.labels import Label
from hinctl.compiler.links import End, end_value
from hinctl.compiler.plan import Plan
from hinctl.data.keys import ForeignKey
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Choice

# Fewer parents than this cannot be split in three, and fewer with several rows show nothing.
MIN_PARENTS = 30
MIN_REPEATING = 10
# How often a parent's rows may disagree, as a share of how often any two rows do.
MAX_DISAGREEMENT = 0.1
# Disagreements that chance would have given.
MIN_EXPECTED = 8


def group_by_label_owner(plan: Plan, label: Label) -> Choice | None:
    """The split's `group`, for the coarsest such parent. Only the training and validation rows are looked at."""
    target = label.cells.table
    found = []
    for end in plan.readings_of(target):
        is_id = end.reading.type == "category" and names.is_id_like(end.column)
        if (isinstance(end, ForeignKey) or is_id) and (parents := _parents_that_own(plan, label, end)):
            found.append((parents, [end.column, *end.reading.further]))
    if not found:
        return None
    parents, columns = min(found)
    why = f"rows with the same {columns[0]} have the same label, so each of the {parents:,} stays in one part"
    return Choice({"group": columns[0] if len(columns) == 1 else columns}, why)


def _parents_that_own(plan: Plan, label: Label, end: End) -> int:
    """Their number, or 0."""
    target = label.cells.table
    rows = f"""SELECT {end_value(end)} AS parent, {label.parsed} AS label FROM {target.sql}
        WHERE rowid IN (SELECT id FROM parted WHERE part <> 'test')"""
    counts = f"SELECT *, count(*) AS size FROM ({rows}) WHERE parent IS NOT NULL AND label IS NOT NULL GROUP BY ALL"
    parents, repeating, repeats, disagreeing, chance = target.workspace.row(
        f"""WITH counts AS MATERIALIZED ({counts}),
            by_parent AS (SELECT sum(size) AS total, max(size) AS commonest FROM counts GROUP BY parent),
            by_label AS (SELECT sum(size) AS total FROM counts GROUP BY label)
        SELECT count(*), count(*) FILTER (total > 1), sum(total - 1), sum(total - commonest),
            (SELECT 1 - max(total) / sum(total) FROM by_label) FROM by_parent"""
    )
    if parents < MIN_PARENTS or repeating < MIN_REPEATING or repeats * chance < MIN_EXPECTED:
        return 0
    return parents if disagreeing <= MAX_DISAGREEMENT * chance * repeats else 0
