"""Whether the label belongs to a parent and merely repeats on its rows, as a patient's diagnosis on each visit."""

from collections.abc import Iterator
from dataclasses import dataclass

from hinctl.compiler.labels import Label
from hinctl.compiler.links import End, end_value
from hinctl.compiler.plan import Plan
from hinctl.data.keys import ForeignKey, key_of
from hinctl.schema_inference import names
from hinctl.schema_inference.draft import Choice

# Fewer owners than this cannot be split in three, and fewer with several rows show nothing.
MIN_OWNERS = 30
MIN_REPEATING = 10
# A category that is not named as an id names things only if each has few rows. A town with many is a plain column.
MAX_ROWS_OF_A_THING = 8
# How far an owner's rows may disagree, as a share of how far any two rows do. A parent's parent has to do better.
MAX_DISAGREEMENT, MAX_FAR_DISAGREEMENT = 0.25, 0.1
# For a number: the same, of its variance.
MAX_VARIANCE_SHARE = 0.05
# Disagreements that chance would have given.
MIN_EXPECTED = 8
SAMPLE_ROWS, SAMPLE_OWNERS = 100_000, 2000


@dataclass(frozen=True)
class _Owner:
    # As the split's `group` names it, and as SQL over the target.
    columns: list[str]
    value: str
    is_key: bool
    tolerance: float


def group_by_label_owner(plan: Plan, label: Label) -> Choice | None:
    """The split's `group`, for the coarsest owner. Only the training and validation rows are looked at."""
    found = [(count, owner.columns) for owner in _candidates(plan, label) if (count := _owners(plan, owner, label))]
    if not found:
        return None
    _, columns = min(found)
    why = f"rows with the same {columns[0]} mostly have the same label, so they stay in one part"
    return Choice({"group": columns[0] if len(columns) == 1 else columns}, why)


def _candidates(plan: Plan, label: Label) -> Iterator[_Owner]:
    for end in filter(_may_own, plan.readings_of(label.cells.table)):
        yield _Owner([end.column, *end.reading.further], end_value(end), _is_key(end), MAX_DISAGREEMENT)
        if isinstance(end, ForeignKey) and end.parent is not end.child:
            for far in filter(_may_own, plan.readings_of(end.parent)):
                columns = [f"{end.column}.{column}" for column in (far.column, *far.reading.further)]
                yield _Owner(columns, end.of_parent(end_value(far)), _is_key(far), MAX_FAR_DISAGREEMENT)


def _may_own(end: End) -> bool:
    return end.reading.type in ("ref", "category")


def _is_key(end: End) -> bool:
    return isinstance(end, ForeignKey) or names.is_id_like(end.column)


def _sample(plan: Plan, owner: _Owner, label: Label) -> tuple[str, int]:
    """A table of training and validation rows' `owner` and `label`, and how many owners each of its own stands for.

    Of a large table it has some owners with all of their rows; or if owners are few, some rows of each.
    """
    target = label.cells.table
    workspace = target.workspace
    stride = max(1, target.count // SAMPLE_ROWS)
    owner_stride = 1
    if stride > 1:
        distinct = workspace.value(f"SELECT approx_count_distinct({owner.value}) FROM {target.sql}")
        owner_stride = max(1, min(stride, distinct // SAMPLE_OWNERS))
    where = f"hash({owner.value}) % {owner_stride} = 0 AND hash({key_of(target)}) % {stride // owner_stride} = 0"
    # In one query, DuckDB would draw every row's part before it took the sample.
    workspace.run(f"CREATE OR REPLACE TEMP TABLE drawn AS {plan.parts.rows(where)}")
    rows = f"SELECT {owner.value} AS owner, {label.parsed} AS label FROM drawn WHERE part <> 'test'"
    workspace.run(f"CREATE OR REPLACE TEMP TABLE owned AS FROM ({rows}) WHERE owner IS NOT NULL AND label IS NOT NULL")
    return "FROM owned", owner_stride


def _owners(plan: Plan, owner: _Owner, label: Label) -> int:
    """About their number, or 0 if the label is not theirs."""
    target = label.cells.table
    rows, stride = _sample(plan, owner, label)
    total, distinct = target.workspace.row(f"SELECT count(*), count(DISTINCT owner) FROM ({rows})")
    if distinct < MIN_OWNERS or (not owner.is_key and total > MAX_ROWS_OF_A_THING * distinct):
        return 0
    # For each owner: its rows, and how far they disagree. For numbers that goes by rank, so that no outlier decides.
    if label.has_classes:
        counts = f"SELECT *, count(*) AS size FROM ({rows}) GROUP BY ALL"
        by_owner = "SELECT sum(size) AS total, sum(size) - max(size) AS odd FROM counts GROUP BY owner"
        chance = "SELECT 1 - max(total) / sum(total) FROM (SELECT sum(size) AS total FROM counts GROUP BY label)"
    else:
        counts = f"SELECT owner, percent_rank() OVER (ORDER BY label) AS place FROM ({rows})"
        by_owner = "SELECT count(*) AS total, count(*) * var_pop(place) AS odd FROM counts GROUP BY owner"
        chance = "SELECT var_pop(place) FROM counts"
    owners, repeating, repeats, odd, by_chance = target.workspace.row(
        f"""WITH counts AS MATERIALIZED ({counts})
        SELECT count(*), count(*) FILTER (total > 1), sum(total - 1), sum(odd), ({chance}) FROM ({by_owner})"""
    )
    if repeating < MIN_REPEATING:
        return 0
    expected = repeats * by_chance
    if not label.has_classes:
        return stride * owners if odd < MAX_VARIANCE_SHARE * expected else 0
    return stride * owners if expected >= MIN_EXPECTED and odd <= owner.tolerance * expected else 0
