"""The migration of teachers that were stored in format 1. All other files of that format open as they are."""

import numpy as np

from hinctl.artifacts.card import Card
from hinctl.data.examples import Examples
from hinctl.data.manifest import Manifest
from hinctl.features.inputs import Input, inputs_of
from hinctl.graph.hin import Graph
from hinctl.models.ensemble import Ensemble
from hinctl.models.model import Arrays, Model

RENAMED = {"decoder.forms": "head.forms", "fame.direction": "head.direction"}
FOREST = ("table", "roots", "owners", "columns", "children", "cuts", "values")
DEPTH = 6
# Rows times trees in one pass, which then stays in the cache.
BLOCK_ENTRIES = 1 << 15


def migrated(card: Card, model: Model, arrays: Arrays) -> tuple[Model, Arrays]:
    """A model that is built from its card, and its file's arrays, ready for `load`."""
    if card.format_version > 1:
        return model, arrays
    members = [
        StoredForest(member.task, member.selection, member.settings) if member.NAME == StoredForest.NAME else member
        for member in model.members
    ]
    renamed = {RENAMED.get(name, name): array for name, array in arrays.items()}
    return members[0] if len(members) == 1 else Ensemble(members), renamed


class StoredForest(Model):
    """Its trees split on standardised, clipped numbers and on means of those, which no raw feature can stand for."""

    NAME = "trees"

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        raise NotImplementedError("A stored forest only predicts")

    def save(self) -> Arrays:
        return self.arrays

    def load(self, arrays: Arrays) -> None:
        self.arrays = {name: arrays[name] for name in ("intercept", *(f"forest_{part}" for part in FOREST))}

    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        table, roots, owners, columns, children, cuts, values = (self.arrays[f"forest_{part}"] for part in FOREST)
        flat = _flat_table(graph, table, rows)
        # Each column twice: a missing value is below every cut in the first copy, and above it in the second.
        doubled = np.hstack([np.where(np.isnan(flat), end, flat) for end in (-np.inf, np.inf)])
        sums = []
        for block in np.array_split(doubled, 1 + len(rows) * len(roots) // BLOCK_ENTRIES):
            starts = np.arange(len(block))[:, None] * block.shape[1]
            nodes = roots
            # A leaf leads to itself.
            for _ in range(DEPTH):
                nodes = children.take(2 * nodes + (block.take(starts + columns.take(nodes)) > cuts.take(nodes)))
            sums.append(values.take(nodes) @ np.eye(self.task.outputs)[owners])
        return self.arrays["intercept"] + np.vstack(sums).astype(np.float32)


def _flat_table(graph: Graph, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`table` has a row for each column: its place in `_flat_inputs`, its node, and 0 for a number."""
    inputs = _flat_inputs(graph.manifest)
    columns = []
    for place in np.unique(table[:, 0]):
        _, nodes, forms = table[table[:, 0] == place].T
        parent, own = inputs[place]
        block = (parent.matrix(graph)[rows] @ own.matrix(graph) if parent else own.matrix(graph)[rows])[:, nodes]
        columns.append(block.toarray() if forms[0] else np.where(block == 0, np.nan, block))
    return np.hstack(columns, dtype=np.float32)


def _flat_inputs(manifest: Manifest) -> list[tuple[Input | None, Input]]:
    """Each input of the target, followed by a parent's own, with the foreign key to that parent."""
    inputs: list[tuple[Input | None, Input]] = []
    for own in inputs_of(manifest, manifest.target.table, with_keys=True):
        inputs.append((None, own))
        if own.steps[0].leads_to_parent:
            of_parent = inputs_of(manifest, own.end, with_keys=True)
            inputs += [(own, other) for other in of_parent if not other.via and not other.relation.is_edge_table]
    return [(parent, own) for parent, own in inputs if not own.relation.holds_quantiles]
