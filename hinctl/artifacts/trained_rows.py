"""Which rows' labels a model has seen, so that a later run can score it on the others."""

import zlib

import numpy as np

from hinctl.graph.hin import Graph

TRAINED_ROWS = "trained_rows"


def row_digests(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Of their keys. A row whose digest is another's by chance is merely left out of a comparison."""
    keys = graph.keys[graph.target].take(rows).to_pylist()
    return np.array([zlib.crc32(key.encode()) for key in keys], np.uint32)
