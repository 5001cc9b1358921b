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


def check_dangling(link: ForeignKey) -> None:
    count, found = link.count_orphans()
    if count and link.reading.dangling == "error":
        raise link.cells.error(f"{found}. Add the missing rows, or set 'dangling: keep' or 'dangling: drop'.")
    if count:
        outcome = "kept as bare nodes" if link.reading.dangling == "keep" else "dropped"
        note = f"{link.child.name}.{link.cells.name}: {found}; {outcome}."
        link.child.remember(note, lambda: log.info("%s", note))


def write_rows(writer: Writer, staged: Staged, foreign_keys: list[ForeignKey]) -> None:
    """A table's rows, followed by a bare node for each missing parent that is kept."""
    query = f"SELECT rowid AS id, {key_of(staged)} AS key, {staged.unseen} AS unseen FROM {staged.sql}"
    if kept := [f"({link.orphans})" for link in foreign_keys if link.parent is staged and _keeps(link)]:
        query += f""" UNION ALL
            SELECT {staged.count} + row_number() OVER (ORDER BY key) - 1, key, bool_and(unseen)
            FROM ({" UNION ALL ".join(kept)}) GROUP BY key"""
    writer.add_nodes(staged.name, query, kind="rows", role="entity")


def write_foreign_key(writer: Writer, link: ForeignKey) -> None:
    name = relation_name(link.child.name, link.child.table, link.column, link.reading)
    query = f"""SELECT source, id AS target
        FROM (SELECT rowid AS source, {link.value} AS key FROM {link.child.sql}) JOIN ({_parents(writer, link)})
        USING (key)"""
    writer.add_edges(name, query, source=link.child.name, target=link.parent.name, kind="link", structural=True)
    writer.encoders.append(Encoder(table=link.child.name, column=link.column, type="ref", relation=name))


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


def _keeps(link: ForeignKey) -> bool:
    return link.reading.dangling == "keep"


def _parents(writer: Writer, link: ForeignKey) -> str:
    real_rows = "" if _keeps(link) else f" WHERE id < {link.parent.count}"
    return f"SELECT id, key FROM {writer.nodes(link.parent.name)}{real_rows}"
