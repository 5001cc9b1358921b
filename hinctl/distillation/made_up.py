"""Rows that do not exist, put together from those that do.

On real rows alone a student cannot tell which of a row's keys the teacher's answer came from. Asked about the same keys
in other company, the teacher shows what each one means.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from hinctl.compiler.blocks import quantile_keys
from hinctl.graph.hin import Arc, Graph, Matrix

# Each relation comes from another row with this chance. Of its keys, a share of up to this is dropped.
SWAP_CHANCE, MOST_DROPPED = 0.15, 0.9
# So many for each real row, within these bounds, as long as their inputs have no more entries than the last.
FOR_EACH_ROW, FEWEST, MOST, MOST_ENTRIES = 24, 30_000, 200_000, 40_000_000
DENSE_SPEED = 4


def affordable_rows(graph: Graph) -> int:
    """Call it once the teacher has scored the graph, so that what it pre-propagates is known."""
    inputs = [arc.weights for arc in graph.arcs if arc.receiver == graph.target]
    inputs += [reached[graph.target] for reached in graph.spread.values() if graph.target in reached]
    entries = sum(each.size / (DENSE_SPEED if isinstance(each, np.ndarray) else 1) for each in inputs)
    wanted = np.clip(FOR_EACH_ROW * graph.target_count, FEWEST, MOST)
    return int(min(wanted, MOST_ENTRIES * graph.target_count / max(1, entries)))


def with_made_up_rows(graph: Graph, donors: np.ndarray, count: int, draw: np.random.Generator) -> Graph:
    """They come after the real rows. They listen to the graph, but it does not hear them, nor they each other."""
    bases, arcs = np.resize(draw.permutation(donors), count), []

    def swapped() -> np.ndarray:
        return np.where(draw.random(count) < SWAP_CHANCE, np.resize(draw.permutation(donors), count), bases)

    numbers = _mixed_numbers(graph, swapped)
    for arc in graph.arcs:
        weights = arc.weights
        if arc.receiver == graph.target:
            if (made_up := numbers.get(arc.relation.name)) is None:
                made_up = weights[swapped()]
                made_up = made_up if arc.is_dense else _thinned(made_up, draw)
            weights = np.vstack([weights, made_up]) if arc.is_dense else sparse.vstack([weights, made_up], format="csr")
        arcs.append(
            Arc(arc.relation, arc.to_source, _widened(weights, count) if arc.sender == graph.target else weights)
        )
    keys = pa.chunked_array([*graph.keys[graph.target].chunks, pa.nulls(count, graph.keys[graph.target].type)])
    return replace(graph, keys=graph.keys | {graph.target: keys}, arcs=arcs, spread={})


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


def _thinned(rows: sparse.csr_array, draw: np.random.Generator) -> sparse.csr_array:
    sizes = np.diff(rows.indptr)
    # A lone key is seldom missing from a real row.
    dropped = draw.uniform(0, MOST_DROPPED, len(sizes)) / np.where(sizes > 1, 1, 3)
    rows.data *= draw.random(rows.nnz) >= np.repeat(dropped, sizes)
    rows.eliminate_zeros()
    return rows


def _widened(weights: Matrix, count: int) -> Matrix:
    height, width = weights.shape
    if isinstance(weights, np.ndarray):
        # A dense block's mean divides by its width, and has to stay what it was.
        return np.pad(weights * np.float32((width + count) / width), ((0, 0), (0, count)))
    return sparse.csr_array((weights.data, weights.indices, weights.indptr), (height, width + count))
