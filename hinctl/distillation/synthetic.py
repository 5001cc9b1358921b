"""Rows that do not exist, put together from those that do.

On real rows alone a student cannot tell which of a row's keys the teacher's answer came from. Asked about the same keys
in other company, the teacher shows what each one means.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from hinctl.compiler.blocks import quantile_keys
from hinctl.graph.hin import Arc, Graph, Matrix
from hinctl.graph.newcomers import echoing_relations

# Each relation comes from another row with this chance. Of its keys, a share of up to this is made unknown.
SWAP_CHANCE, MAX_DROPPED = 0.15, 0.9
# So many for each real row, within these bounds, as long as their inputs have no more entries than the last.
FOR_EACH_ROW, MIN_ROWS, MAX_ROWS, MAX_ENTRIES = 24, 30_000, 200_000, 40_000_000
DENSE_SPEED = 4
ROWS_AT_ONCE = 12_000
# Where new rows bring fewer unknown values than this, a key is only dropped, which is far cheaper.
MIN_UNKNOWN = 0.05


def affordable_rows(graph: Graph) -> int:
    """Call it once the teacher has scored the graph, so that what it pre-propagates is known."""
    inputs = [arc.weights for arc in graph.arcs if arc.receiver == graph.target]
    inputs += [reached[graph.target] for reached in graph.spread.values() if graph.target in reached]
    entries = sum(each.size / (DENSE_SPEED if isinstance(each, np.ndarray) else 1) for each in inputs)
    wanted = np.clip(FOR_EACH_ROW * graph.target_count, MIN_ROWS, MAX_ROWS)
    return int(min(wanted, MAX_ENTRIES * graph.target_count / max(1, entries)))


class SyntheticRows:
    """They come after the real rows. They listen to the graph, but it does not hear them, nor they each other."""

    def __init__(self, graph: Graph, donors: np.ndarray, count: int, draw: np.random.Generator) -> None:
        self.real, self.count, bases = graph, count, np.resize(draw.permutation(donors), count)

        def swapped() -> np.ndarray:
            return np.where(draw.random(count) < SWAP_CHANCE, np.resize(draw.permutation(donors), count), bases)

        numbers, echoing = _mixed_numbers(graph, swapped), echoing_relations(graph.manifest)
        # For each arc into the target: the rows' edges, and those whose value stands for one that is unknown.
        self.known: dict[Arc, Matrix] = {}
        self.unknown: dict[Arc, sparse.csr_array] = {}
        for arc in filter(lambda each: each.receiver == graph.target, graph.arcs):
            if arc.relation.name in numbers:
                self.known[arc] = numbers[arc.relation.name]
            elif arc.is_dense:
                self.known[arc] = arc.weights[swapped()]
            else:
                self.known[arc], lost = _thinned(arc.weights[swapped()], draw)
                self.unknown |= {arc: lost} if arc.relation.name in echoing and _has_unknown_values(arc) else {}

    def for_student(self) -> Graph:
        return self._graph(slice(0, self.count), {})

    def for_teacher(self) -> Iterator[tuple[Graph, np.ndarray]]:
        """Graphs with a part of the rows each, and those rows. With a node for each unknown value, all are too many."""
        real = self.real.target_count
        for part in np.array_split(np.arange(self.count), -(-self.count // max(ROWS_AT_ONCE, real))):
            yield self._graph(slice(part[0], part[-1] + 1), self.unknown), real + np.arange(len(part))

    def _graph(self, part: slice, unknown: dict[Arc, sparse.csr_array]) -> Graph:
        real, count = self.real, part.stop - part.start
        sizes, strangers = real.sizes | {real.target: real.target_count + count}, {}
        for arc, edges in unknown.items():
            lost = edges[part].tocoo()
            strangers[arc.relation.name] = (
                lost.data,
                lost.row + real.target_count,
                sizes[arc.sender] + np.arange(lost.nnz),
            )
            sizes[arc.sender] += lost.nnz
        arcs = []
        for arc in real.arcs:
            weights, shape = arc.weights, (sizes[arc.receiver], sizes[arc.sender])
            if arc in self.known:
                both = [weights, self.known[arc][part]]
                weights = np.vstack(both) if arc.is_dense else sparse.vstack(both, format="csr")
            weights = _resized(weights, shape)
            if arc.relation.name in strangers:
                data, *ends = strangers[arc.relation.name]
                weights = weights + sparse.csr_array((data, ends if arc in self.known else ends[::-1]), shape)
            arcs.append(Arc(arc.relation, arc.to_source, weights))
        keys = {
            name: pa.chunked_array([*each.chunks, pa.nulls(sizes[name] - len(each), each.type)])
            for name, each in real.keys.items()
        }
        return replace(real, keys=keys, arcs=arcs, spread={})


def _has_unknown_values(arc: Arc) -> bool:
    """The share of edges whose value occurs once is the chance that a new edge's value is unknown (Good and Turing)."""
    return int(np.sum(np.bincount(arc.weights.indices) == 1)) >= MIN_UNKNOWN * max(1, arc.weights.nnz)


def _mixed_numbers(graph: Graph, donors: Callable[[], np.ndarray]) -> dict[str, Matrix]:
    """Each number comes from a row of its own, and its quantile with it."""
    numbers, quantiles = (f"{graph.target}/{form}" for form in ("numbers", "quantiles"))
    weights = {arc.relation.name: arc.weights for arc in graph.arcs if arc.to_source}
    if quantiles not in weights:
        return {}
    encoders, columns, atoms = [each for each in graph.manifest.encoders if each.relation == numbers], [], 0
    for index, encoder in enumerate(encoders):
        rows, is_own = donors(), np.isin(graph.keys[quantiles], quantile_keys(encoder.column, encoder.cuts))
        columns.append(weights[numbers][rows, index])
        atoms = atoms + (weights[quantiles] @ sparse.diags_array(is_own.astype(np.float32), format="csr"))[rows]
    return {numbers: np.column_stack(columns), quantiles: atoms}


def _thinned(rows: sparse.csr_array, draw: np.random.Generator) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The keys that stay, and those that go."""
    sizes = np.diff(rows.indptr)
    # A lone key is seldom missing from a real row.
    dropped = draw.uniform(0, MAX_DROPPED, len(sizes)) / np.where(sizes > 1, 1, 3)
    goes, lost = draw.random(rows.nnz) < np.repeat(dropped, sizes), rows.copy()
    for part, is_kept in ((rows, ~goes), (lost, goes)):
        part.data *= is_kept
        part.eliminate_zeros()
    return rows, lost


def _resized(weights: Matrix, shape: tuple[int, int]) -> Matrix:
    height, width = weights.shape
    if isinstance(weights, np.ndarray):
        # A dense block's mean divides by its width, and has to stay what it was.
        return np.pad(weights * np.float32(shape[1] / max(1, width)), ((0, shape[0] - height), (0, shape[1] - width)))
    return sparse.csr_array(
        (weights.data, weights.indices, np.pad(weights.indptr, (0, shape[0] - height), "edge")), shape
    )
