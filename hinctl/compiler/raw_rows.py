"""The tables' cells as they were staged, kept in the `.hin` so that `evaluate` can score them as `predict` would."""

from hinctl.compiler.plan import Plan
from hinctl.data.store import raw_table


def write_raw_rows(plan: Plan) -> dict[str, list[str]]:
    """Of the target only the rows that are evaluated, unless rows are known by their numbers. Gives the columns."""
    target = plan.tables[plan.schema.target[0]]
    names = {}
    for index, (name, staged) in enumerate(plan.tables.items()):
        columns = list(dict.fromkeys(staged[column] for column in staged.table.columns_read))
        is_referred_to = any(foreign_key.parent is staged for foreign_key in plan.foreign_keys)
        is_whole = staged is not target or (is_referred_to and not staged.table.key)
        where = "" if is_whole else "WHERE rowid IN (SELECT id FROM parted WHERE part <> 'train')"
        selected = ", ".join(["rowid::INT AS id", *(cells.sql for cells in columns)])
        staged.workspace.run(f"CREATE TABLE {raw_table(index)} AS SELECT {selected} FROM {staged.sql} {where}")
        names[name] = [cells.name for cells in columns]
    return names
