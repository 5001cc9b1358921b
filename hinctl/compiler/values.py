"""Node types whose nodes are the distinct values of columns, and the edges from rows to them."""

from typing import Literal

from hinctl.columns.text import mixed_case_words
from hinctl.compiler.attributes import Attribute
from hinctl.compiler.writer import Writer
from hinctl.data.spelling.keys import spelling_of


def write_vocabularies(writer: Writer, attributes: list[Attribute]) -> None:
    """One node type for each name. A value that only unseen rows have is an unseen node, and comes last."""
    by_type: dict[str, list[Attribute]] = {}
    for attribute in attributes:
        if attribute.atoms.value or attribute.atoms.values:
            by_type.setdefault(attribute.node_type, []).append(attribute)
    for name, sharers in by_type.items():
        query = f"SELECT row_number() OVER (ORDER BY unseen, key) - 1 AS id, key, unseen FROM ({_vocabulary(sharers)})"
        is_entity = any(sharer.is_entity for sharer in sharers)
        writer.add_nodes(name, query, kind="values", role="entity" if is_entity else "feature")
        if not any(sharer.atoms.words for sharer in sharers):
            seen = writer.workspace.connection.sql(f"SELECT key FROM {writer.nodes(name)} WHERE NOT unseen")
            writer.node_types[-1].spelling = spelling_of(seen.to_arrow_table()["key"])


def write_value_edges(writer: Writer, attribute: Attribute) -> None:
    words = attribute.atoms.words
    edges = f"""SELECT source, id AS target{", count(*) AS weight" if words else ""}
        FROM ({mentions(attribute, once=not words)}) JOIN {writer.nodes(attribute.node_type)} USING (key)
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
    if words:
        writer.encoders[-1].profile.mixed_case = mixed_case_words(attribute.table[attribute.column])


def mentions(attribute: Attribute, only: Literal["seen", "unseen"] | None = None, once: bool = False) -> str:
    """A query for each `key` that each `source` row names; with `once`, without a row's repeats."""
    atoms = attribute.atoms
    staged = attribute.table
    where = {"seen": f" WHERE NOT ({staged.unfitted})", "unseen": f" WHERE ({staged.unfitted})", None: ""}[only]
    rows = f"FROM {staged.sql}{where}"
    if atoms.value:
        return f"SELECT rowid AS source, {atoms.value} AS key {rows}"
    # For short lists this is several times quicker than list_distinct, which builds a hash table for each.
    items = "list_filter(items, lambda item, place: list_position(items, item) = place)" if once else "items"
    return f"SELECT source, unnest({items}) AS key FROM (SELECT rowid AS source, {atoms.values} AS items {rows})"


def _vocabulary(sharers: list[Attribute]) -> str:
    valued = [sharer for sharer in sharers if not sharer.atoms.words]
    keys = [f"SELECT key, false AS unseen FROM ({mentions(sharer, 'seen')})" for sharer in valued]
    keys += [
        f"SELECT key, true FROM ({mentions(sharer, 'unseen')})" for sharer in valued if sharer.table.unfitted != "false"
    ]
    tables = [sharer.table for sharer in sharers]
    words = [
        f"SELECT key, source + ({tables.index(sharer.table)}::BIGINT << 40) AS place FROM ({mentions(sharer, 'seen')})"
        for sharer in sharers
        if sharer.atoms.words
    ]
    if words:
        repeated = f"FROM ({' UNION ALL '.join(words)}) GROUP BY key HAVING min(place) < max(place)"
        keys.append(f"SELECT key, false AS unseen {repeated}")
    named = " UNION ALL ".join(keys)
    return f"SELECT key, bool_and(unseen) AS unseen FROM ({named}) WHERE key IS NOT NULL GROUP BY key"
