"""The importance of each switch of a selection, by ablation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hinctl.data.manifest import Manifest
from hinctl.graph.selection import Selection


def removal_costs(
    manifest: Manifest, selection: Selection, score: Callable[[Selection], float] | None
) -> list[dict[str, Any]]:
    """For each node type and relation: its columns, whether it is kept, and how far `score` rises without it."""
    parts = []
    for node_type in manifest.node_types:
        relations = {relation.name for relation in manifest.relations if relation.target == node_type.name}
        without = replace(selection, nodes=tuple(name for name in selection.nodes if name != node_type.name))
        parts.append((node_type.name, "node", set() if node_type.kind == "rows" else relations, without))
    for relation in manifest.relations:
        without = replace(selection, edges=tuple(name for name in selection.edges if name != relation.name))
        parts.append((relation.name, "edge", {relation.name}, without))
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "switch": switch,
            "columns": _columns(manifest, relations),
            "kept": without != selection,
            "cost": round(score(without.live(manifest)) - score(selection), 4)
            if score and without != selection
            else None,
        }
        for name, switch, relations, without in parts
    ]
    return sorted(rows, key=lambda row: (not row["kept"], -(row["cost"] or 0)))


def _columns(manifest: Manifest, relations: set[str]) -> list[str]:
    read = [relation for relation in manifest.relations if relation.name in relations]
    encoders = [encoder for relation in read for encoder in manifest.encoders_of(relation)]
    return list(dict.fromkeys(f"{encoder.table}.{encoder.column}" for encoder in encoders))
