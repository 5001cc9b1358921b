"""The flat table: a row's own columns, its parents' columns, and counts and means over its child rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from hinctl.data.manifest import Manifest
from hinctl.graph.hin import Graph, Matrix
from hinctl.graph.reads import Read, reads_of

# scikit-learn takes no more categories in a column.
MAX_CATEGORIES, MIN_USES = 254, 5
# How a value enters: as a number, as a column of its own that indicates it, or as a code in its relation's column.
NUMBER, INDICATOR, CODE = range(3)


def read_matrix(graph: Graph, read: Read) -> Matrix:
    """For each node: of its own relation, or added up over its child rows."""
    arcs = {(arc.relation.name, arc.to_source): arc for arc in graph.arcs}
    own = arcs[read.relation.name, read.to_source].weights if read.relation else None
    if not read.via:
        return own
    children = arcs[read.via.name, False]
    if own is None:
        return np.log1p(np.diff(children.weights.indptr), dtype=np.float32)[:, None] / np.float32(2)
    return (children.weights if read.is_bag else children.mean) @ own


def flat_reads(manifest: Manifest) -> list[tuple[Read | None, Read]]:
    """Each read, with the foreign key to the parent that it is about. Quantiles are left out: trees make their own."""
    derived = {each.name for each in manifest.node_types if each.role == "derived"}
    reads: list[tuple[Read | None, Read]] = []
    for read in reads_of(manifest, manifest.target.table, with_keys=True):
        reads += [(None, read)]
        if read.relation and read.relation.kind == "link" and not read.via:
            of_parent = reads_of(manifest, read.sender, with_keys=True)
            reads += [
                (read, each) for each in of_parent if each.relation and not each.via and each.relation.kind != "pair"
            ]
    return [(parent, read) for parent, read in reads if read.sender not in derived]


def is_numbers(read: Read) -> bool:
    return read.relation is not None and read.relation.name == f"{read.relation.source}/numbers"


@dataclass(frozen=True)
class FlatTable:
    # A row for each value that is kept: its place in `flat_reads`, its node, and how it enters.
    values: np.ndarray

    @classmethod
    def fitted(cls, graph: Graph, rows: np.ndarray, indicators: int, is_whole: bool) -> Self:
        """The commonest values in `rows` get the `indicators`. Only a whole table has codes, and vectors."""
        values, contenders, uses = [np.zeros((0, 3), np.int64)], [np.zeros((0, 3), np.int64)], [np.zeros(0)]
        for place, (parent, read) in enumerate(flat_reads(graph.manifest)):
            block = _block(graph, parent, read, rows)
            if not read.is_bag:
                varied = np.flatnonzero(np.ptp(block, axis=0) > 0)
                values += [_entries(place, varied, NUMBER)] * (is_whole or is_numbers(read) or not read.relation)
                continue
            counts = (block != 0).sum(axis=0)
            common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= MIN_USES)]
            if is_whole and np.diff(block.indptr).max(initial=0) <= 1 and (block.data == 1).all():
                values.append(_entries(place, common[:MAX_CATEGORIES], CODE))
            else:
                contenders.append(_entries(place, common, INDICATOR))
                uses.append(counts[common])
        winners = np.argsort(-np.concatenate(uses), kind="stable")[:indicators]
        return cls(np.vstack([*values, np.vstack(contenders)[winners]]))

    def of(self, graph: Graph, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and which columns are codes."""
        columns, is_code, reads = [np.zeros((len(rows), 0), np.float32)], list[bool](), flat_reads(graph.manifest)
        for place in np.unique(self.values[:, 0]):
            _, nodes, forms = self.values[self.values[:, 0] == place].T
            block = _block(graph, *reads[place], rows)
            if forms[0] == NUMBER:
                # A missing number is stored as exactly the mean.
                columns.append(np.where(block[:, nodes] == 0, np.nan, block[:, nodes]))
            elif forms[0] == CODE:
                # Rare values share the code 0.
                codes = sparse.csr_array((block[:, nodes] != 0) * np.arange(1.0, len(nodes) + 1)).max(axis=1).toarray()
                columns.append(np.where(np.diff(block.indptr) > 0, codes.ravel(), np.nan)[:, None])
            else:
                columns.append(block[:, nodes].toarray())
            is_code += [forms[0] == CODE] * columns[-1].shape[1]
        return np.hstack(columns, dtype=np.float32), np.array(is_code, bool)


def _block(graph: Graph, parent: Read | None, read: Read, rows: np.ndarray) -> Matrix:
    return read_matrix(graph, parent)[rows] @ read_matrix(graph, read) if parent else read_matrix(graph, read)[rows]


def _entries(place: int, nodes: np.ndarray, form: int) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(place, nodes, form))
