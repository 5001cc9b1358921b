"""A link student's towers: its file has the embedding of each known node, and those of others are computed."""

import numpy as np

from hinctl.artifacts.student_file import StudentFile
from hinctl.recommend.history import History
from hinctl.recommend.sparse_rows import grown
from hinctl.recommend.towers import TowerRanking, tower_rankings


def stored_towers(file: StudentFile, history: History) -> list[TowerRanking]:
    embeddings = {name: file.arrays[f"embeddings.{name}"] for name in file.manifest.targets}
    if history.earlier:
        embeddings = {name: _brought_up_to_date(file, history, name, known) for name, known in embeddings.items()}
    return tower_rankings(history, embeddings, file.arrays["decoder.forms"])


def _brought_up_to_date(file: StudentFile, history: History, node_type: str, known: np.ndarray) -> np.ndarray:
    """New nodes are embedded, and so are the sources that have gained a link."""
    embeddings = grown(known, (history.graph.sizes[node_type], known.shape[1])).copy()
    is_changed = np.arange(len(embeddings)) >= len(known)
    for index, relation in enumerate(file.manifest.predicted):
        if relation.source == node_type:
            now, before = history.excluded[index], history.fitted.excluded[index]
            is_changed |= np.diff(now.indptr) > np.diff(grown(before, now.shape).indptr)
    if len(nodes := np.flatnonzero(is_changed)):
        from hinctl.distillation.inputs import InputMatrices  # These import torch.
        from hinctl.distillation.student import Tower

        tower = Tower.stored(file, node_type)
        embeddings[nodes] = tower(InputMatrices(history.graph, tower.reads).batch(nodes, tower.bias.device)).numpy(
            force=True
        )
    return embeddings
