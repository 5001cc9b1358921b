"""Rows as nodes, and the edges between them: foreign keys and edge tables."""

from hinctl.compiler.attributes import Attribute, relation_name
from hinctl.compiler.columns.number import parse_number
from hinctl.compiler.keys import ForeignKey, key_of
from hinctl.compiler.staging import Staged
from hinctl.compiler.writer import Writer
from hinctl.graph.manifest import Encoder
from hinctl.progress import log


def check_dangling(link: ForeignKey) -> None:
    count, found = link.count_orphans()
    if count and link.reading.dangling == "error":
        raise link.cells.error(f"{found}. Add the missing rows, or set 'dangling: keep' or 'dangling: drop'.")
    if count:
        outcome = "kept as bare nodes" if link.reading.dangling == "keep" else "dropped"
        log.info("%s.%s: %s; %s.", link.child.name, link.cells.name, found, outcome)


def write_rows(writer: Writer, staged: Staged, foreign_keys: list[ForeignKey]) -> None:
    """A table's rows, followed by a bare node for each missing parent that is kept."""
    query = f"SELECT rowid AS id, {key_of(staged)} AS key, unseen FROM {staged.sql}"
    if kept := [f"({link.orphans})" for link in foreign_keys if link.parent is staged and _keeps(link)]:
        query += f""" UNION ALL
            SELECT (SELECT count(*) FROM {staged.sql}) + row_number() OVER (ORDER BY key) - 1, key, bool_and(unseen)
            FROM ({" UNION ALL ".join(kept)}) GROUP BY key"""
    writer.add_nodes(staged.name, query, kind="rows", role="entity")


def write_foreign_key(writer: Writer, link: ForeignKey) -> None:
    name = relation_name(link.child, link.column, link.reading)
    query = f"""SELECT source, id AS target
        FROM (SELECT rowid AS source, {link.value} AS key FROM {link.child.sql}) JOIN ({_parents(writer, link)})
        USING (key)"""
    writer.add_edges(name, query, source=link.child.name, target=link.parent.name, kind="link", structural=True)
    writer.encoders.append(Encoder(table=link.child.name, column=link.column, type="ref", relation=name))


def edge_weight(staged: Staged) -> str:
    """An edge table's weight. A row that gives none weighs 1."""
    return f"coalesce({parse_number(staged[staged.table.weight])}, 1)" if staged.table.weight else "1"


def write_edge_table(writer: Writer, staged: Staged, ends: list[ForeignKey | Attribute], weight: str) -> None:
    """One edge for each distinct pair, with the weights of its rows added up."""
    types, values, nodes = [], [], []
    for end in ends:
        if isinstance(end, ForeignKey):
            types.append(end.parent.name)
            values.append(end.value)
            nodes.append(_parents(writer, end))
        else:
            types.append(end.node_type)
            values.append(end.atoms.parsed)
            nodes.append(f"FROM {writer.nodes(end.node_type)}")
        writer.encoders.append(
            Encoder(table=staged.name, column=end.column, type=end.reading.type, relation=staged.name)
        )
    # Sorted, the sum is the same whatever the order of the rows.
    total = "sum(weight ORDER BY weight)" if staged.table.weight else "count(*)"
    query = f"""SELECT sources.id AS source, targets.id AS target, {total} AS weight
        FROM (SELECT {values[0]} AS source_key, {values[1]} AS target_key, {weight} AS weight FROM {staged.sql})
        JOIN ({nodes[0]}) sources ON source_key = sources.key JOIN ({nodes[1]}) targets ON target_key = targets.key
        GROUP BY ALL"""
    writer.add_edges(staged.name, query, weighted=True, source=types[0], target=types[1], kind="pair", structural=True)


def _keeps(link: ForeignKey) -> bool:
    return link.reading.dangling == "keep"


def _parents(writer: Writer, link: ForeignKey) -> str:
    real_rows = "" if _keeps(link) else f" WHERE id < (SELECT count(*) FROM {link.parent.sql})"
    return f"SELECT id, key FROM {writer.nodes(link.parent.name)}{real_rows}"
