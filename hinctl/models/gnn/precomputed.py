"""sRGCN for large graphs. Its layers are a polynomial in the relations, so each meta-path's mean is taken only once."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from hinctl.graph.hin import Graph
from hinctl.graph.metapaths import MetaPath
from hinctl.graph.path_features import paths_from
from hinctl.graph.prepropagation import input_blocks
from hinctl.graph.receptive_field import EdgeTypes
from hinctl.graph.selection import Selection
from hinctl.models.gnn.operators.node_inputs import side_by_side, widths
from hinctl.models.gnn.srgcn import SRGCN, SRGCNSettings
from hinctl.models.kernel_ridge.gram import SKETCH_WIDTH, sketched, times
from hinctl.tasks import Task

# The means are kept as 16-bit numbers: those of as many paths as fit in this, shortest first.
TABLE_BYTES = 3 << 30
MAX_PATHS = 64
MAX_FLOAT16 = 6e4


class ScalableSRGCN(SRGCN):
    """sRGCN, in its precomputed form where its `mode` says so."""

    @classmethod
    def build(cls, task: Task, selection: Selection, settings: SRGCNSettings) -> SRGCN:
        return (PrecomputedSRGCN if settings.mode == "precomputed" else SRGCN)(task, selection, settings)

    @classmethod
    def memory(cls, task: Task, selection: Selection, settings: SRGCNSettings) -> dict[str, float]:
        needs = super().memory(task, selection, settings)
        if settings.activation != "identity":
            return needs
        graph = task.graph
        dense, identities = graph.input_widths(selection.nodes)
        row = 2 * (dense + min(identities, SKETCH_WIDTH))
        table = min(TABLE_BYTES, MAX_PATHS * row * graph.target_count)
        return {"full": needs["full"], "precomputed": table + 4 * (dense + row) * sum(graph.sizes.values())} | needs


class PrecomputedSRGCN(SRGCN):
    """Each path's mean is mapped and normalised, where sRGCN does that before the mean. It drops no edges."""

    def __init__(self, task: Task, selection: Selection, settings: SRGCNSettings) -> None:
        super().__init__(task, selection, settings)
        graph = task.graph
        edge_types = EdgeTypes(graph, selection)
        room = TABLE_BYTES // (2 * sum(graph.seen[name] for name in graph.targets) * _widest(graph, selection))
        count = max(1, min(MAX_PATHS, room))
        self.paths = {name: paths_from(graph, selection, name)[:count] for name in graph.targets}
        paths = [path for of_type in self.paths.values() for path in of_type]
        tails = dict.fromkeys(path.tail(taken) for path in paths for taken in range(path.length + 1))
        self.places = {path: place for place, path in enumerate(tails)}
        self.ends = {path: edge_types.types.index(path.end) for path in tails}
        # For each path: its type's self-loop, its first edge type, and the rest of it. Empty ones have no step.
        recipe = [
            (
                len(edge_types.arcs) + edge_types.types.index(path.start),
                edge_types.arcs.index(graph.arc(path.steps[0])) if path.steps else 0,
                self.places[path.tail(1)] if path.steps else 0,
                bool(path.steps),
            )
            for path in tails
        ]
        self.recipe = nn.Buffer(torch.tensor(recipe).T, persistent=False)
        self._means: tuple[Graph, dict[MetaPath, Tensor]] | None = None

    def input_modules(self, graph: Graph, types: list[str]) -> nn.ModuleList:
        heads, width = self.settings.heads, self.settings.width
        return nn.ModuleList(
            nn.Sequential(
                nn.Linear(_width(graph, self.selection, name), heads * width), nn.GroupNorm(heads, heads * width)
            )
            for name in types
        )

    def view(self, graph: Graph, rows: np.ndarray) -> dict[MetaPath, Tensor]:  # type: ignore[override]
        if not self._means or self._means[0] is not graph:
            self._means = None
            self._means = graph, self._path_means(graph)
        by_type = {name: torch.from_numpy(nodes).to(self.device) for name, nodes in graph.by_type(rows).items()}
        return {path: means.index_select(0, by_type[path.start]).float() for path, means in self._means[1].items()}

    def batch_view(self, graph: Graph, rows: np.ndarray, draw: np.random.Generator) -> dict[MetaPath, Tensor]:  # type: ignore[override]
        return self.view(graph, rows)

    def forward(self, view: dict[MetaPath, Tensor]) -> Tensor:  # type: ignore[override]
        coefficients = self._coefficients().repeat_interleave(self.settings.width, dim=0).T.unbind()
        by_type = [
            torch.stack(
                [self.inputs[self.ends[path]](view[path]) * coefficients[self.places[path]] for path in paths]
            ).sum(dim=0)
            for paths in self.paths.values()
        ]
        states = torch.cat(by_type)
        return self.output(self.masks.drop(states) if self.training else states)

    def _coefficients(self) -> Tensor:
        """Heads by paths: the layers' rule, run on the paths themselves."""
        loops, firsts, rests, has_step = self.recipe
        coefficients = (1.0 - has_step).expand(self.settings.heads, -1)
        for layer, strengths in enumerate(self.strengths().unbind(1)):
            residual = 1 if layer else 0
            stepped = strengths[:, firsts] * coefficients[:, rests] * has_step
            coefficients = stepped + (strengths[:, loops] + residual) * coefficients
        return coefficients

    def _path_means(self, graph: Graph) -> dict[MetaPath, Tensor]:
        edge_types = EdgeTypes(graph, self.selection)
        means = {}
        paths = [path for of_type in self.paths.values() for path in of_type]
        for end in sorted({self.ends[path] for path in paths}):
            name = edge_types.types[end]
            scattered, full = side_by_side(input_blocks(graph, self.selection, name), graph.sizes[name])
            inputs = torch.from_numpy(
                np.hstack([full, sparse.csr_array(sketched(scattered)).toarray()]) if scattered.shape[1] else full
            )
            for path in (path for path in paths if self.ends[path] == end):
                mean = inputs
                for step in reversed(path.steps):
                    mean = times(graph.arc(step).mean, mean)
                means[path] = mean.clamp(-MAX_FLOAT16, MAX_FLOAT16).to(self.device, torch.float16)
        return means


def _width(graph: Graph, selection: Selection, node_type: str) -> int:
    scattered, dense = widths(input_blocks(graph, selection, node_type))
    return dense + min(SKETCH_WIDTH, scattered)


def _widest(graph: Graph, selection: Selection) -> int:
    return max(1, *(_width(graph, selection, name) for name in EdgeTypes(graph, selection).types))
