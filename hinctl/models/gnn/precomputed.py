"""sRGCN for large graphs. Its layers are a polynomial in the relations, so each meta-path's mean is taken only once."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from hinctl.graph.hin import Arc, Graph
from hinctl.graph.prepropagation import input_blocks
from hinctl.graph.receptive_field import EdgeTypes
from hinctl.graph.selection import Selection
from hinctl.graph.terms import paths_from
from hinctl.models.gnn.operators.node_inputs import side_by_side
from hinctl.models.gnn.srgcn import SRGCN, SRGCNSettings
from hinctl.models.kernel_ridge.gram import SKETCH_WIDTH, sketched, times

# The means are kept as 16-bit numbers: those of as many paths as fit in this, shortest first.
TABLE_BYTES = 3 << 30
MAX_PATHS = 64
LARGEST_HALF = 6e4

# The type that hears, and the channels by which it does, nearest first.
Path = tuple[str, tuple[int, ...]]


class PrecomputedSRGCN(SRGCN):
    """Each path's mean is mapped and normalised, where sRGCN does that before the mean. It drops no edges."""

    def __init__(self, graph: Graph, selection: Selection, settings: SRGCNSettings) -> None:
        super().__init__(graph, selection, settings)
        edge_types = EdgeTypes(graph, selection)
        room = TABLE_BYTES // (2 * sum(graph.seen[name] for name in graph.targets) * _widest(graph, selection))
        count = max(1, min(MAX_PATHS, room))
        self.paths = {
            name: [
                (name, tuple(map(edge_types.arcs.index, arcs)))
                for arcs, _ in paths_from(graph, selection, name)[:count]
            ]
            for name in graph.targets
        }
        tails = dict.fromkeys(
            tail for paths in self.paths.values() for path in paths for tail in _tails(edge_types.arcs, path)
        )
        self.places = places = {path: place for place, path in enumerate(tails)}
        self.ends = {path: edge_types.types.index(list(_tails(edge_types.arcs, path))[-1][0]) for path in places}
        # For each path: its type's self-loop, its first channel, and what is left after that. Empty ones have no step.
        recipe = [
            (
                len(edge_types.arcs) + edge_types.types.index(name),
                steps[0] if steps else 0,
                places[edge_types.arcs[steps[0]].sender, steps[1:]] if steps else 0,
                bool(steps),
            )
            for name, steps in places
        ]
        self.recipe = nn.Buffer(torch.tensor(recipe).T, persistent=False)
        self._means: tuple[Graph, dict[Path, Tensor]] | None = None

    def input_modules(self, graph: Graph, types: list[str]) -> nn.ModuleList:
        heads, width = self.settings.heads, self.settings.width
        return nn.ModuleList(
            nn.Sequential(
                nn.Linear(_width(graph, self.selection, name), heads * width), nn.GroupNorm(heads, heads * width)
            )
            for name in types
        )

    def view(self, graph: Graph, rows: np.ndarray) -> dict[Path, Tensor]:  # type: ignore[override]
        if not self._means or self._means[0] is not graph:
            self._means = None
            self._means = graph, self._path_means(graph)
        by_type = {name: torch.from_numpy(nodes).to(self.device) for name, nodes in graph.by_type(rows).items()}
        return {path: means.index_select(0, by_type[path[0]]).float() for path, means in self._means[1].items()}

    def batch_view(self, graph: Graph, rows: np.ndarray, draw: np.random.Generator) -> dict[Path, Tensor]:  # type: ignore[override]
        return self.view(graph, rows)

    def forward(self, view: dict[Path, Tensor]) -> Tensor:  # type: ignore[override]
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
            stepped = strengths[:, firsts] * coefficients[:, rests] * has_step
            coefficients = stepped + (strengths[:, loops] + (layer > 0)) * coefficients
        return coefficients

    def _path_means(self, graph: Graph) -> dict[Path, Tensor]:
        edge_types, means = EdgeTypes(graph, self.selection), {}
        paths = [path for of_type in self.paths.values() for path in of_type]
        for end in sorted({self.ends[path] for path in paths}):
            name = edge_types.types[end]
            scattered, full = side_by_side(input_blocks(graph, self.selection, name), graph.sizes[name])
            inputs = torch.from_numpy(
                np.hstack([full, sparse.csr_array(sketched(scattered)).toarray()]) if scattered.shape[1] else full
            )
            for path in (each for each in paths if self.ends[each] == end):
                mean = inputs
                for step in reversed(path[1]):
                    mean = times(edge_types.arcs[step].mean, mean)
                means[path] = mean.clamp(-LARGEST_HALF, LARGEST_HALF).to(self.device, torch.float16)
        return means


def _tails(arcs: list[Arc], path: Path) -> Iterator[Path]:
    _, steps = path
    yield path
    for taken, step in enumerate(steps, 1):
        yield arcs[step].sender, steps[taken:]


def _width(graph: Graph, selection: Selection, node_type: str) -> int:
    blocks = input_blocks(graph, selection, node_type)
    dense = sum(block.shape[1] for block in blocks if isinstance(block, np.ndarray))
    return dense + min(SKETCH_WIDTH, sum(block.shape[1] for block in blocks) - dense)


def _widest(graph: Graph, selection: Selection) -> int:
    return max(1, *(_width(graph, selection, name) for name in EdgeTypes(graph, selection).types))
