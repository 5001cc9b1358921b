"""The pairs of a `link` task. A pair that is held out anywhere is an edge nowhere."""

from hinctl.compiler.bridges import cut_bridges
from hinctl.compiler.links import End, end_type, end_value, numbered_pairs
from hinctl.compiler.writer import Writer
from hinctl.data.keys import joined
from hinctl.data.manifest import Target
from hinctl.data.split import Parts, fraction
from hinctl.data.sql import literal
from hinctl.data.staging import Staged
from hinctl.data.store import PARTS
from hinctl.errors import InputError, listed, quoted
from hinctl.schema.models import TaskSettings

# An unseen source is scored from so many of its links, or from all but one.
GIVEN_LINKS = 5


def is_link(staged: Staged, task: TaskSettings) -> str:
    """SQL for whether a row is a real link, and not one of the task's fixed negative pairs."""
    if not task.label or staged.name not in task.link:
        return "true"
    cells = staged[task.label]
    truth = f"try_cast({cells.text} AS BOOLEAN)"
    cells.refuse(f"{truth} IS NULL", "is not a link's label. Write 1 for a link and 0 for a pair that is none.")
    return f"coalesce({truth}, true)"


def write_pairs(writer: Writer, task: TaskSettings, tables: list[tuple[Staged, list[End]]]) -> Target:
    """Create the tables of pairs and of history, and take the held-out links out of every relation."""
    workspace = writer.workspace
    sources, targets = ({end_type(ends[side]) for _, ends in tables} for side in (0, 1))
    # A node that is also a target cannot leave the graph.
    holds_sources_out = not task.split.column and not sources & targets
    share = fraction(task.split.unseen * task.split.random[2])
    queries = []
    for staged, ends in tables:
        rows = f"({Parts(staged, task.split, _identity(ends)).rows()}) WHERE part IS NOT NULL"
        source, target = (f"sha1('{task.split.seed}:node:' || {end_value(end)})" for end in ends)
        unseen = f"{source} < {share}" if holds_sources_out else "false"
        turn = f"CASE WHEN {unseen} THEN {target} END"
        pairs = numbered_pairs(
            writer, rows, ends, f"part, {is_link(staged, task)} AS label, {unseen} AS unseen, {turn} AS turn"
        )
        types = [literal(end_type(end)) for end in ends]
        # The same for a pair and its reverse, in whichever table they stand.
        pair = f"list_sort([row({types[0]}, source), row({types[1]}, target)])"
        queries.append(
            f"SELECT {literal(staged.name)} AS relation, *, {pair} AS pair, {types[0]} AS kind FROM ({pairs})"
        )
    # A link that stands in several parts counts in the last of them only.
    workspace.run(
        f"""CREATE TEMP TABLE parted_pairs AS
        SELECT DISTINCT relation, source, target, part, label, unseen, turn, pair, kind
        FROM ({" UNION ALL ".join(queries)}) QUALIFY NOT label OR part = max(part) OVER (PARTITION BY pair, label);
        CREATE TEMP TABLE given_pairs AS SELECT pair FROM (SELECT DISTINCT pair, kind, source, turn FROM parted_pairs
            WHERE unseen AND label)
        QUALIFY row_number() OVER (PARTITION BY kind, source ORDER BY turn, pair)
            <= least({GIVEN_LINKS}, count(*) OVER (PARTITION BY kind, source) - 1);
        CREATE TEMP TABLE all_pairs AS SELECT relation, source, target, if(unseen, 'test', part::VARCHAR) AS part,
            label, 0::BIGINT AS cutoff, unseen, label AND pair IN (FROM given_pairs) AS is_given FROM parted_pairs"""
    )
    remove_held_out(writer, tables, "all_pairs")
    history = "SELECT relation, source, target, part, 0::BIGINT AS time FROM all_pairs WHERE is_given"
    stored = store_pairs(writer, task, tables, "SELECT * EXCLUDE is_given FROM all_pairs WHERE NOT is_given", history)
    return stored.model_copy(update={"is_split_drawn": not task.split.column})


def remove_held_out(writer: Writer, tables: list[tuple[Staged, list[End]]], pairs: str) -> None:
    for staged, (source, target) in tables:
        is_held = f"relation = {literal(staged.name)} AND label AND part <> 'train'"
        held = f"SELECT source, target FROM {pairs} WHERE {is_held}"
        writer.remove_pairs((end_type(source), end_type(target)), held)
        cut_bridges(writer, (end_type(source), end_type(target)), held)


def store_pairs(
    writer: Writer, task: TaskSettings, tables: list[tuple[Staged, list[End]]], pairs: str, history: str
) -> Target:
    """`pairs` and `history` are queries for those tables, with the test part."""
    workspace = writer.workspace
    for name, query in (("pairs", pairs), ("history", history)):
        workspace.run(
            f"""CREATE TABLE {name} AS FROM ({query}) WHERE part <> 'test';
            CREATE TABLE test_{name} AS FROM ({query}) WHERE part = 'test'"""
        )
    _set_excluded_apart(writer, task)
    sizes = dict(workspace.rows(f"SELECT part, count(*) FROM ({pairs}) WHERE label GROUP BY part"))
    for part in PARTS[:2]:
        if part not in sizes:
            raise InputError(f"No link of {listed(task.link)} is in the {part} part. Add rows, or change 'task.split'.")
    unseen = workspace.value("SELECT count(*) FROM test_pairs WHERE label AND unseen")
    return Target(
        table=end_type(tables[0][1][0]),
        column="",
        kind="link",
        classes=[],
        split={part: sizes.get(part, 0) for part in PARTS} | {"unseen": unseen},
        links=task.link,
        exclude=task.exclude,
        negatives=task.negatives,
    )


def _set_excluded_apart(writer: Writer, task: TaskSettings) -> None:
    """They may be from any time, so neither training nor a score may see them."""
    ends = {relation.name: (relation.source, relation.target) for relation in writer.relations}
    writer.workspace.run("CREATE TABLE excluded_pairs (relation VARCHAR, source INT, target INT, weight DOUBLE)")
    for relation in (relation for relation in writer.relations if relation.name in task.exclude):
        if relation.name in task.link or ends[relation.name] not in map(ends.get, task.link):
            wanted = " to ".join(ends[task.link[0]])
            raise InputError(f"task.exclude: {quoted(relation.name)} has to be another edge table from {wanted}.")
        writer.workspace.run(
            f"""INSERT INTO excluded_pairs SELECT {literal(relation.name)}, * FROM {writer.edges(relation)};
            DELETE FROM {writer.edges(relation)}"""
        )
        relation.count = 0


def _identity(ends: list[End]) -> str:
    first, second = (end_value(end) for end in ends)
    return f"({joined([f'least({first}, {second})', f'greatest({first}, {second})'])})"
