"""Collects node types and relations as tables of the `.hin` file."""

from typing import Any

from hinctl.data.manifest import Encoder, Manifest, NodeType, Relation
from hinctl.data.sql import Workspace, literal
from hinctl.data.store import edge_table, node_table
from hinctl.errors import InputError, quoted


class Writer:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.node_types: list[NodeType] = []
        self.relations: list[Relation] = []
        self.encoders: list[Encoder] = []
        self._edge_views: list[str] = []
        workspace.run("CREATE SCHEMA data")

    def add_nodes(self, name: str, query: str, **description: Any) -> None:
        """`query` gives `id` (0, 1, ...), `key` and `unseen`."""
        _refuse_repeat("node types", name, [node_type.name for node_type in self.node_types])
        table = node_table(len(self.node_types))
        count = self.workspace.value(f"CREATE TABLE {table} AS SELECT id::INT AS id, key, unseen FROM ({query})")
        unseen = self.workspace.value(f"SELECT count(*) FROM {table} WHERE unseen")
        self.node_types.append(NodeType(name=name, count=count, unseen=unseen, **description))

    def add_listed_nodes(self, name: str, keys: list[str], **description: Any) -> None:
        listing = f"[{', '.join(literal(key) for key in keys)}]::VARCHAR[]"
        query = f"SELECT unnest(range({len(keys)})) AS id, unnest({listing}) AS key, false AS unseen"
        self.add_nodes(name, query, **description)

    def nodes(self, name: str) -> str:
        return node_table([node_type.name for node_type in self.node_types].index(name))

    def add_edges(self, name: str, query: str, *, weighted: bool = False, **description: Any) -> None:
        """`query` gives `source`, `target` and, if weighted, `weight`."""
        columns = "source::INT AS source, target::INT AS target" + (", weight::DOUBLE AS weight" if weighted else "")
        view = f"source, target, {'weight' if weighted else '1.0::DOUBLE'}"
        self._add_relation(name, f"SELECT {columns} FROM ({query})", view, 1, weighted=weighted, **description)

    def add_block(self, name: str, query: str, row: str, width: int, **description: Any) -> None:
        """`query` gives `source` and the block's columns; `row` joins those into one list of `width` numbers."""
        view = f"source, unnest(range({width}))::INT, unnest({row})::DOUBLE"
        self._add_relation(name, query, view, width, kind="dense", weighted=True, **description)

    def remove_pairs(self, ends: tuple[str, str], pairs: str) -> None:
        """Delete, from every relation between two types and in either direction, the edges that `pairs` lists."""
        for index, relation in enumerate(self.relations):
            for types, columns in ((ends, "source, target"), (ends[::-1], "target, source")):
                if (relation.source, relation.target) == types and not relation.is_dense:
                    relation.count -= self.workspace.value(
                        f"DELETE FROM {edge_table(index)} WHERE ({columns}) IN ({pairs})"
                    )

    def edges(self, relation: Relation) -> str:
        return edge_table(self.relations.index(relation))

    def finish(self, manifest: Manifest) -> None:
        """Store the manifest, and views that show all nodes and all edges under their names."""
        nodes = [
            f"SELECT {literal(node_type.name)}, * FROM {node_table(index)}"
            for index, node_type in enumerate(self.node_types)
        ]
        edges = self._edge_views or ["SELECT '', '', '', 0, 0, 1.0::DOUBLE WHERE false"]
        self.workspace.run(
            f"""CREATE TABLE manifest AS SELECT {literal(manifest.model_dump_json())} AS content;
            CREATE VIEW nodes(type, id, key, unseen) AS {" UNION ALL ".join(nodes)};
            CREATE VIEW edges(relation, source_type, target_type, source, target, weight)
                AS {" UNION ALL ".join(edges)};
            CHECKPOINT"""
        )

    def _add_relation(self, name: str, query: str, view: str, edges_per_row: int, **description: Any) -> None:
        _refuse_repeat("relations", name, [relation.name for relation in self.relations])
        table = edge_table(len(self.relations))
        count = edges_per_row * self.workspace.value(f"CREATE TABLE {table} AS {query}")
        relation = Relation(name=name, count=count, **description)
        self.relations.append(relation)
        names = ", ".join(literal(text) for text in (name, relation.source, relation.target))
        self._edge_views.append(f"SELECT {names}, {view} FROM {table}")


def _refuse_repeat(what: str, name: str, taken: list[str]) -> None:
    if name in taken:
        raise InputError(f"Two {what} would be named {quoted(name)}. Rename a table, or give a column another 'as'.")
