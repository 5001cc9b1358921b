"""What a linear model can read about a target row: each meta-path, with each type of identity at its end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice, zip_longest

from hinctl.data.database import Matrix
from hinctl.graph.hin import Graph
from hinctl.graph.metapaths import MetaPath, Step, metapaths, steps_of
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import Selection

MAX_PATH_LENGTH = 3
MAX_FEATURES = 1024


@dataclass(frozen=True)
class PathFeature:
    path: MetaPath
    # The type whose pre-propagated identities are read at the path's end.
    origin: str

    def chain(self, graph: Graph) -> list[Matrix]:
        """Matrices whose product is each target row's average, along the path, of its end's inputs."""
        return [*(graph.arc(step).mean for step in self.path.steps), prepropagate(graph, self.origin)[self.path.end]]

    def is_in(self, selection: Selection) -> bool:
        return self.origin in selection.nodes and selection.opens(self.path)


def path_features(graph: Graph, selection: Selection, start: str | None = None) -> list[PathFeature]:
    """Of the paths from `start`, by default the target. Shortest first."""
    return list(islice(_features(graph, selection, start or graph.target), MAX_FEATURES))


def paths_from(graph: Graph, selection: Selection, start: str) -> list[MetaPath]:
    steps = steps_of(relation for relation in graph.manifest.relations if relation.name in selection.edges)
    return metapaths(start, steps, min(selection.depth, MAX_PATH_LENGTH), _goes_onwards)


def _goes_onwards(path: MetaPath, step: Step) -> bool:
    """No path steps straight back: pre-propagation has brought what that would find."""
    if not path.steps:
        return True
    last = path.steps[-1]
    return not (step == last.reverse or step.sender == last.receiver != last.sender)


def _features(graph: Graph, selection: Selection, start: str) -> Iterator[PathFeature]:
    for _, paths in groupby(paths_from(graph, selection, start), key=lambda path: path.length):
        # Only the first features may be kept, so the paths take turns, each with its nearest origins first.
        by_path = [[PathFeature(path, origin) for origin in _origins(graph, selection, path.end)] for path in paths]
        yield from (feature for turn in zip_longest(*by_path) for feature in turn if feature)


def _origins(graph: Graph, selection: Selection, node_type: str) -> list[str]:
    """The types whose identities reach this one, in the order in which they arrive."""
    reached = {origin: list(prepropagate(graph, origin)) for origin in selection.nodes}
    origins = [origin for origin in reached if node_type in reached[origin]]
    return sorted(origins, key=lambda origin: reached[origin].index(node_type))
