"""Rows that do not exist, put together from those that do.

On real rows alone a student cannot tell which of a row's keys the teacher's answer came from. Asked about the same keys
in other company, the teacher shows what each one means.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
from scipy import sparse

from hinctl.data.database import Matrix, NewCells
from hinctl.data.manifest import numbers_of, quantiles_of
from hinctl.features.feature import Feature
from hinctl.graph.attach import open_vocabularies
from hinctl.graph.hin import Arc, Graph, kept_entries

# Each relation comes from another row with this chance. Of its keys, a share of up to this is made unknown.
SWAP_CHANCE, MAX_DROPPED = 0.15, 0.9
# So many for each real row, within these bounds, as long as their inputs have no more entries than the last.
FOR_EACH_ROW, MIN_ROWS, MAX_ROWS, MAX_ENTRIES = 24, 30_000, 200_000, 40_000_000
DENSE_SPEED = 4
ROWS_AT_ONCE = 12_000
# Where new rows bring fewer unknown values than this, a key is only dropped, which is far cheaper.
MIN_UNKNOWN = 0.05


def affordable_rows(graph: Graph, features: Iterable[Feature]) -> int:
    """Call it once the teacher has scored the graph, so that what it pre-propagates is known."""
    inputs = [arc.weights for arc in graph.arcs if arc.receiver == graph.target]
    inputs += [reached[graph.target] for reached in graph.propagated.values() if graph.target in reached]
    entries = sum(matrix.size / (DENSE_SPEED if isinstance(matrix, np.ndarray) else 1) for matrix in inputs)
    entries += graph.target_count * sum(
        map(graph.fan_out, {feature.path for feature in features if feature.path.length > 1})
    )
    wanted = np.clip(FOR_EACH_ROW * graph.target_count, MIN_ROWS, MAX_ROWS)
    return int(min(wanted, MAX_ENTRIES * graph.target_count / max(1, entries)))


class SyntheticRows:
    """They come after the real rows. They receive from the graph, but send nothing to it or to each other."""

    def __init__(
        self, graph: Graph, taught: np.ndarray, donors: np.ndarray, count: int, draw: np.random.Generator
    ) -> None:
        """Each starts from one of the `taught` rows, and takes some parts from `donors`."""
        self.real = graph
        self.count = count
        bases = np.resize(draw.permutation(taught), count)

        def swapped() -> np.ndarray:
            return np.where(draw.random(count) < SWAP_CHANCE, np.resize(draw.permutation(donors), count), bases)

        numbers = _mixed_numbers(graph, swapped)
        can_be_unknown = open_vocabularies(graph.manifest)
        # For each arc into the target: the rows' cells, and the edges whose value stands for one that is unknown.
        self.known: dict[Arc, Matrix] = {}
        self.unknown: dict[Arc, sparse.csr_array] = {}
        for arc in (arc for arc in graph.arcs if arc.receiver == graph.target):
            if arc.name in numbers:
                self.known[arc] = numbers[arc.name]
            elif arc.is_dense:
                self.known[arc] = graph.database.cells[arc.name][swapped()]
            else:
                self.known[arc], lost = _thinned(arc.entries[swapped()], draw)
                if arc.name in can_be_unknown and _has_unknown_values(arc):
                    self.unknown[arc] = lost

    def for_student(self) -> Graph:
        return self._graph(slice(0, self.count), {})

    def for_teacher(self) -> Iterator[tuple[Graph, np.ndarray]]:
        """Graphs with a part of the rows each, and those rows. With a node for each unknown value, all are too many."""
        real = self.real.target_count
        for part in np.array_split(np.arange(self.count), -(-self.count // max(ROWS_AT_ONCE, real))):
            yield self._graph(slice(part[0], part[-1] + 1), self.unknown), real + np.arange(len(part))

    def _graph(self, part: slice, unknown: dict[Arc, sparse.csr_array]) -> Graph:
        real = self.real
        rows = real.target_count + np.arange(part.stop - part.start)
        sizes = real.sizes | {real.target: real.target_count + len(rows)}
        cells = NewCells()
        for arc, known in self.known.items():
            if arc.is_dense:
                cells.blocks[arc.name] = rows, known[part]
                continue
            edges = known[part].tocoo()
            cells.add_edges(arc.name, arc.to_source, rows[edges.row], edges.col, edges.data)
            if arc in unknown:
                lost = unknown[arc][part].tocoo()
                values = sizes[arc.sender] + np.arange(lost.nnz)
                cells.add_edges(arc.name, arc.to_source, rows[lost.row], values, lost.data)
                sizes[arc.sender] += lost.nnz
        keys = {
            name: pa.chunked_array([*named.chunks, pa.nulls(sizes[name] - len(named), named.type)])
            for name, named in real.keys.items()
        }
        return Graph.of(real.database.with_rows(keys, cells), isolates_new=True)


def _has_unknown_values(arc: Arc) -> bool:
    """The share of edges whose value occurs once is the chance that a new edge's value is unknown (Good and Turing)."""
    return int(np.sum(np.bincount(arc.weights.indices) == 1)) >= MIN_UNKNOWN * max(1, arc.weights.nnz)


def _mixed_numbers(graph: Graph, donors: Callable[[], np.ndarray]) -> dict[str, Matrix]:
    """Each number comes from a row of its own, and its quantile with it."""
    numbers = numbers_of(graph.target)
    quantiles = quantiles_of(graph.target)
    cells = graph.database.cells
    if quantiles not in cells:
        return {}
    columns = []
    atoms = 0
    for index, encoder in enumerate(encoder for encoder in graph.manifest.encoders if encoder.relation == numbers):
        rows = donors()
        is_own = np.isin(graph.keys[quantiles], encoder.quantile_keys).astype(np.float32)
        columns.append(cells[numbers][rows, index])
        atoms = atoms + (cells[quantiles] @ sparse.diags_array(is_own, format="csr"))[rows]
    return {numbers: np.column_stack(columns), quantiles: atoms}


def _thinned(rows: sparse.csr_array, draw: np.random.Generator) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The keys that stay, and those that go."""
    sizes = np.diff(rows.indptr)
    # A lone key is seldom missing from a real row.
    dropped = draw.uniform(0, MAX_DROPPED, len(sizes)) / np.where(sizes > 1, 1, 3)
    goes = draw.random(rows.nnz) < np.repeat(dropped, sizes)
    return kept_entries(rows, ~goes), kept_entries(rows, goes)
