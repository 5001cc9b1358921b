"""Rows as nodes, and the edges between them: foreign keys and edge tables."""

from hinctl.compiler.attributes import Attribute, relation_name
from hinctl.compiler.writer import Writer
from hinctl.data.keys import ForeignKey, key_of
from hinctl.data.manifest import Encoder
from hinctl.data.spelling.numbers import parse_number
from hinctl.data.staging import Staged
from hinctl.progress import log

# One of the two columns of an edge table.
End = ForeignKey | Attribute


def check_dangling(foreign_key: ForeignKey) -> None:
    count, found = foreign_key.count_orphans()
    if count and foreign_key.reading.dangling == "error":
        raise foreign_key.cells.error(f"{found}. Add the missing rows, or set 'dangling: keep' or 'dangling: drop'.")
    if count:
        outcome = "kept as bare nodes" if foreign_key.reading.dangling == "keep" else "dropped"
        note = f"{foreign_key.child.name}.{foreign_key.cells.name}: {found}; {outcome}."
        foreign_key.child.remember(note, lambda: log.info("%s", note))


def write_rows(writer: Writer, staged: Staged, foreign_keys: list[ForeignKey]) -> None:
    """A table's rows, followed by a bare node for each missing parent that is kept."""
    query = f"SELECT rowid AS id, {key_of(staged)} AS key, {staged.unseen} AS unseen FROM {staged.sql}"
    incoming = [foreign_key for foreign_key in foreign_keys if foreign_key.parent is staged]
    if kept := [f"({foreign_key.orphans})" for foreign_key in incoming if _keeps(foreign_key)]:
        query += f""" UNION ALL
            SELECT {staged.count} + row_number() OVER (ORDER BY key) - 1, key, bool_and(unseen)
            FROM ({" UNION ALL ".join(kept)}) GROUP BY key"""
    writer.add_nodes(staged.name, query, kind="rows", role="entity")
    if any(foreign_key.has_decimal_points for foreign_key in incoming):
        writer.node_types[-1].spelling = "whole"


def write_foreign_key(writer: Writer, foreign_key: ForeignKey) -> None:
    child = foreign_key.child
    name = relation_name(child.name, child.table, foreign_key.column, foreign_key.reading)
    keys = f"SELECT rowid AS source, {foreign_key.value} AS key FROM {child.sql}"
    query = f"SELECT source, id AS target FROM ({keys}) JOIN ({_parents(writer, foreign_key)}) USING (key)"
    writer.add_edges(name, query, source=child.name, target=foreign_key.parent.name, kind="link", structural=True)
    writer.encoders.append(Encoder(table=child.name, column=foreign_key.column, type="ref", relation=name))


def edge_weight(staged: Staged) -> str:
    """An edge table's weight. A row that gives none weighs 1."""
    return f"coalesce({parse_number(staged[staged.table.weight])}, 1)" if staged.table.weight else "1"


def end_value(end: End) -> str:
    return end.value if isinstance(end, ForeignKey) else end.atoms.parsed


def end_type(end: End) -> str:
    return end.parent.name if isinstance(end, ForeignKey) else end.node_type


def numbered_pairs(writer: Writer, rows: str, ends: list[End], carried: str) -> str:
    """A query for the `source` and `target` ids of an edge table's `rows`, beside the `carried` columns."""
    source, target = (
        _parents(writer, end) if isinstance(end, ForeignKey) else f"FROM {writer.nodes(end.node_type)}" for end in ends
    )
    return f"""SELECT sources.id AS source, targets.id AS target, pair.* EXCLUDE (source_key, target_key)
        FROM (SELECT {end_value(ends[0])} AS source_key, {end_value(ends[1])} AS target_key, {carried} FROM {rows}) pair
        JOIN ({source}) sources ON source_key = sources.key JOIN ({target}) targets ON target_key = targets.key"""


def write_edge_table(writer: Writer, staged: Staged, ends: list[End], where: str) -> None:
    """One edge for each distinct pair among the rows that meet `where`, with the weights of its rows added up."""
    pairs = numbered_pairs(writer, f"{staged.sql} WHERE {where}", ends, f"{edge_weight(staged)} AS weight")
    # Sorted, the total is the same whatever the order of the rows.
    total = "list_sum(list_sort(list(weight)))" if staged.table.weight else "count(*)"
    writer.add_edges(
        staged.name,
        f"SELECT source, target, {total} AS weight FROM ({pairs}) GROUP BY ALL",
        weighted=True,
        source=end_type(ends[0]),
        target=end_type(ends[1]),
        kind="pair",
        structural=all(isinstance(end, ForeignKey) or end.is_entity for end in ends),
    )
    for end in ends:
        writer.encoders.append(
            Encoder(table=staged.name, column=end.column, type=end.reading.type, relation=staged.name)
        )


def _keeps(foreign_key: ForeignKey) -> bool:
    return foreign_key.reading.dangling == "keep"


def _parents(writer: Writer, foreign_key: ForeignKey) -> str:
    real_rows = "" if _keeps(foreign_key) else f" WHERE id < {foreign_key.parent.count}"
    return f"SELECT id, key FROM {writer.nodes(foreign_key.parent.name)}{real_rows}"
