"""The pairs of a `link` task. A pair that is held out anywhere is an edge nowhere."""

from hinctl.compiler.bridges import cut_bridges
from hinctl.compiler.links import End, end_type, end_value, numbered_pairs
from hinctl.compiler.writer import Writer
from hinctl.data.keys import joined
from hinctl.data.manifest import Target
from hinctl.data.split import Parts
from hinctl.data.sql import literal
from hinctl.data.staging import Staged
from hinctl.data.store import PARTS
from hinctl.errors import InputError, listed
from hinctl.schema.models import TaskSettings


def is_link(staged: Staged, task: TaskSettings) -> str:
    """SQL for whether a row is a real link, and not one of the task's fixed negative pairs."""
    if not task.label or staged.name not in task.link:
        return "true"
    cells = staged[task.label]
    truth = f"try_cast({cells.text} AS BOOLEAN)"
    cells.refuse(f"{truth} IS NULL", "is not a link's label. Write 1 for a link and 0 for a pair that is none.")
    return f"coalesce({truth}, true)"


def write_pairs(writer: Writer, task: TaskSettings, tables: list[tuple[Staged, list[End]]]) -> Target:
    """Create `pairs` and `test_pairs`, and take the held-out links out of every relation."""
    workspace = writer.workspace
    queries = []
    for staged, ends in tables:
        rows = f"({Parts(staged, task.split, _identity(ends)).rows()}) WHERE part IS NOT NULL"
        pairs = numbered_pairs(writer, rows, ends, f"part, {is_link(staged, task)} AS label")
        types = [literal(end_type(end)) for end in ends]
        # The same for a pair and its reverse, in whichever table they stand.
        pair = f"list_sort([row({types[0]}, source), row({types[1]}, target)])"
        queries.append(f"SELECT {literal(staged.name)} AS relation, *, {pair} AS pair FROM ({pairs})")
    # A link that stands in several parts counts in the last of them only.
    workspace.run(
        f"""CREATE TEMP TABLE all_pairs AS SELECT DISTINCT relation, source, target, part, label
        FROM ({" UNION ALL ".join(queries)}) QUALIFY NOT label OR part = max(part) OVER (PARTITION BY pair, label);
        CREATE TABLE pairs AS FROM all_pairs WHERE part <> 'test';
        CREATE TABLE test_pairs AS FROM all_pairs WHERE part = 'test'"""
    )
    for staged, (source, target) in tables:
        is_held = f"relation = {literal(staged.name)} AND label AND part <> 'train'"
        held = f"SELECT source, target FROM all_pairs WHERE {is_held}"
        writer.remove_pairs((end_type(source), end_type(target)), held)
        cut_bridges(writer, (end_type(source), end_type(target)), held)
    sizes = dict(workspace.rows("SELECT part, count(*) FROM all_pairs WHERE label GROUP BY part"))
    for part in PARTS[:2]:
        if part not in sizes:
            raise InputError(f"No link of {listed(task.link)} is in the {part} part. Add rows, or change 'task.split'.")
    return Target(
        table=end_type(tables[0][1][0]),
        column="",
        kind="link",
        classes=[],
        split={part: sizes.get(part, 0) for part in PARTS} | {"unseen": 0},
        links=task.link,
        negatives=task.negatives,
    )


def _identity(ends: list[End]) -> str:
    first, second = (end_value(end) for end in ends)
    return f"({joined([f'least({first}, {second})', f'greatest({first}, {second})'])})"
