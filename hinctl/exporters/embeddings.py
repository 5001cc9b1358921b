"""A model's embeddings as a Parquet table."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from hinctl.errors import InputError
from hinctl.models.model import Model
from hinctl.runtime.predictor import as_column


def write_embeddings(model: Model, path: Path, draft: Path) -> dict[str, Any]:
    graph = model.task.graph
    states = model.task.embeddings(model)
    if states is None:
        raise InputError(f"{path} has no embeddings. Export its student, or train another --model.")
    by_type = zip(graph.targets, np.split(states, list(graph.target_starts.values())[1:]), strict=True)
    parts = {name: (graph.keys[name], vectors) for name, vectors in by_type}
    parts |= {name: part for name, part in model.key_vectors().items() if name not in parts}
    tables = (
        pa.table({"type": pa.repeat(name, len(keys)), "key": keys, "embedding": as_column(vectors)})
        for name, (keys, vectors) in parts.items()
    )
    pyarrow.parquet.write_table(pa.concat_tables(tables), draft)
    return {"nodes": {name: len(keys) for name, (keys, _) in parts.items()}}
