"""Ranking by embeddings: a pair's score is the dot product of its source's query and its target's key."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hinctl.graph.hin import Graph
from hinctl.recommend.history import History
from hinctl.recommend.ranking import Best

BLOCK_ENTRIES = 1 << 24


def queries_of(embeddings: Any, forms: Any, relation: int) -> Any:
    """Of arrays or of tensors. With no bilinear `forms` the score is a plain dot product."""
    return (embeddings @ forms[relation] if len(forms) else embeddings) * embeddings.shape[1] ** -0.5


@dataclass(frozen=True)
class TowerRanking:
    history: History
    relation: int
    # [sources, width] and [targets, width]
    queries: np.ndarray
    keys: np.ndarray

    def scores(self, pairs: np.ndarray) -> np.ndarray:
        blocks = np.array_split(pairs, 1 + len(pairs) * self.keys.shape[1] // BLOCK_ENTRIES)
        return np.concatenate([np.einsum("ij,ij->i", self.queries[one[:, 0]], self.keys[one[:, 1]]) for one in blocks])

    def best(self, sources: np.ndarray, count: int) -> Best:
        import torch  # Its top-k is several times faster than NumPy's.

        excluded = self.history.excluded[self.relation]
        queries, keys = torch.tensor(self.queries), torch.tensor(self.keys)
        absent = np.flatnonzero(~self.history.present(self.relation))
        found = []
        for block in np.array_split(sources, max(1, len(sources) * len(keys) // BLOCK_ENTRIES)):
            scores = queries[torch.tensor(block)] @ keys.T
            scores.numpy()[excluded[block].nonzero()] = -np.inf
            scores.numpy()[:, absent] = -np.inf
            found.append(scores.topk(min(count, len(keys))))
        return Best(np.vstack([best.indices for best in found]), np.vstack([best.values for best in found]))


def by_type(graph: Graph, embeddings: np.ndarray) -> dict[str, np.ndarray]:
    return {name: embeddings[start : start + graph.sizes[name]] for name, start in graph.target_starts.items()}


def tower_rankings(history: History, embeddings: dict[str, np.ndarray], forms: np.ndarray) -> list[TowerRanking]:
    return [
        TowerRanking(history, index, queries_of(embeddings[relation.source], forms, index), embeddings[relation.target])
        for index, relation in enumerate(history.manifest.predicted)
    ]
