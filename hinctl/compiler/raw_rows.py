"""The tables' cells as they were staged, kept in the `.hin` so that `evaluate` can score them as `predict` would."""

from hinctl.compiler.plan import Plan
from hinctl.data.store import raw_table

# In all tables. Beyond this, a second copy of the cells would take a fifth of the time to compile.
MAX_ROWS = 2_000_000


def is_large(plan: Plan) -> bool:
    return sum(staged.count for staged in plan.tables.values()) > MAX_ROWS


def write_raw_rows(plan: Plan) -> dict[str, list[str]]:
    """Of the target the rows that are evaluated, and of a large database only its unseen rows. Gives the columns."""
    target = plan.tables[plan.schema.target[0]]
    names = {}
    for index, (name, staged) in enumerate(plan.tables.items()):
        columns = list(dict.fromkeys(staged[column] for column in staged.table.columns_read))
        is_referred_to = any(foreign_key.parent is staged for foreign_key in plan.foreign_keys)
        where = "rowid IN (SELECT id FROM parted WHERE part <> 'train')" if staged is target else "true"
        where = staged.unseen if is_large(plan) else where
        if is_referred_to and not staged.table.key:
            # Its rows are known by their numbers, which must not change.
            where = "true"
        selected = ", ".join(["rowid::INT AS id", *(cells.sql for cells in columns)])
        staged.workspace.run(f"CREATE TABLE {raw_table(index)} AS SELECT {selected} FROM {staged.sql} WHERE {where}")
        names[name] = [cells.name for cells in columns]
    return names
