"""Node types whose nodes are the distinct values of columns, and the edges from rows to them."""

from hinctl.compiler.attributes import Attribute
from hinctl.compiler.writer import Writer


def write_vocabularies(writer: Writer, attributes: list[Attribute]) -> None:
    """One node type for each name. Only rows that training may see give it nodes."""
    by_type: dict[str, list[Attribute]] = {}
    for attribute in attributes:
        if attribute.atoms.value or attribute.atoms.values:
            by_type.setdefault(attribute.node_type, []).append(attribute)
    for name, sharers in by_type.items():
        query = f"SELECT row_number() OVER (ORDER BY key) - 1 AS id, key, false AS unseen FROM ({_vocabulary(sharers)})"
        is_entity = any(sharer.is_entity for sharer in sharers)
        writer.add_nodes(name, query, kind="values", role="entity" if is_entity else "feature")


def write_value_edges(writer: Writer, attribute: Attribute) -> None:
    words = attribute.atoms.words
    edges = f"""SELECT source, id AS target{", count(*) AS weight" if words else ""}
        FROM ({_mentions(attribute)}) JOIN {writer.nodes(attribute.node_type)} USING (key)
        {"GROUP BY ALL" if words else ""}"""
    writer.add_edges(
        attribute.name,
        edges,
        weighted=words,
        source=attribute.table.name,
        target=attribute.node_type,
        kind="attribute",
        structural=attribute.is_entity,
    )
    writer.encoders.append(attribute.encoder(attribute.name))


def _mentions(attribute: Attribute, where: str = "true") -> str:
    key = attribute.atoms.value or f"unnest({attribute.atoms.values})"
    return f"SELECT rowid AS source, {key} AS key FROM {attribute.table.sql} WHERE {where}"


def _vocabulary(sharers: list[Attribute]) -> str:
    keys = [f"SELECT key FROM ({_mentions(sharer, 'NOT unseen')})" for sharer in sharers if not sharer.atoms.words]
    tables = [sharer.table for sharer in sharers]
    if words := [
        f"SELECT key, source + ({tables.index(sharer.table)}::BIGINT << 40) AS place FROM ({mentions})"
        for sharer in sharers
        if sharer.atoms.words
        for mentions in [_mentions(sharer, "NOT unseen")]
    ]:
        keys.append(f"SELECT key FROM ({' UNION ALL '.join(words)}) GROUP BY key HAVING min(place) < max(place)")
    return f"SELECT DISTINCT key FROM ({' UNION ALL '.join(keys)}) WHERE key IS NOT NULL"
