"""The pairs of links with time. temporal/links.py has put their edge tables in the form that is read here."""

from hinctl.compiler.links import End, numbered_pairs
from hinctl.compiler.pairs import remove_held_out, store_pairs
from hinctl.compiler.writer import Writer
from hinctl.data.manifest import Target
from hinctl.data.sql import literal
from hinctl.data.staging import Staged
from hinctl.data.timing import LinkTiming
from hinctl.schema.models import TaskSettings

# A row is an event at its time, or else a link to predict at that cut-off.
PART, TIME, IS_EVENT = "#part", "#time", "#event"


def write_timed_pairs(
    writer: Writer, task: TaskSettings, tables: list[tuple[Staged, list[End]]], timing: LinkTiming
) -> Target:
    """The graph's edges become the events before validation."""
    workspace = writer.workspace
    queries = []
    for staged, ends in tables:
        carried = f"{staged[PART].sql} AS part, {staged[TIME].sql} AS time, {staged[IS_EVENT].sql} AS is_event"
        queries.append(
            f"SELECT {literal(staged.name)} AS relation, * FROM ({numbered_pairs(writer, staged.sql, ends, carried)})"
        )
    workspace.run(
        f"""CREATE TEMP TABLE timed_rows AS {" UNION ALL ".join(queries)};
        CREATE TEMP TABLE trained AS SELECT relation, source, target, count(*) AS weight FROM timed_rows
            WHERE part = 'train' GROUP BY ALL;
        CREATE TEMP TABLE all_pairs AS
            SELECT relation, source, target, 'train' AS part, true AS label, 0::BIGINT AS cutoff,
                false AS unseen FROM trained
            UNION ALL SELECT relation, source, target, part, true, time,
                (relation, source) NOT IN (SELECT relation, source FROM trained)
            FROM timed_rows WHERE NOT is_event"""
    )
    history = "SELECT relation, source, target, part, time FROM timed_rows WHERE is_event"
    target = store_pairs(writer, task, tables, "FROM all_pairs", history)
    target.link_timing = timing
    # A forecast's tables say themselves what is known when.
    if not target.links_repeat:
        remove_held_out(writer, tables, "all_pairs")
        target.is_split_drawn = True
    for relation in (relation for relation in writer.relations if relation.name in task.link):
        workspace.run(f"DELETE FROM {writer.edges(relation)}")
        edges = f"SELECT source, target, weight FROM trained WHERE relation = {literal(relation.name)}"
        relation.count = workspace.value(f"INSERT INTO {writer.edges(relation)} {edges}")
    return target
