"""What a linear model can read about a target row: each meta-path, with each type of identity at its end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice, zip_longest

from hinctl.graph.hin import Arc, Graph, Matrix
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import Selection

LONGEST_PATH = 3
MAX_TERMS = 1024


@dataclass(frozen=True)
class PathFeature:
    path: tuple[Arc, ...]
    # The type at the path's end, and the type whose identities it holds.
    end: str
    origin: str

    def chain(self, graph: Graph) -> list[Matrix]:
        """Matrices whose product is each target row's average, along the path, of what its end heard."""
        return [*(arc.mean for arc in self.path), prepropagate(graph, self.origin)[self.end]]

    def is_in(self, selection: Selection) -> bool:
        is_open = all(arc.relation.name in selection.edges for arc in self.path)
        return is_open and self.origin in selection.nodes and len(self.path) <= selection.depth


def path_features(graph: Graph, selection: Selection, start: str | None = None) -> list[PathFeature]:
    """Of the paths from `start`, by default the target. Shortest first."""
    return list(islice(_terms(graph, selection, start or graph.target), MAX_TERMS))


def paths_from(graph: Graph, selection: Selection, start: str) -> list[tuple[tuple[Arc, ...], str]]:
    """Each with the type at its end. None steps straight back: pre-propagation has brought what that would find."""
    arcs = [arc for arc in graph.arcs if arc.relation.name in selection.edges]
    paths: list[tuple[tuple[Arc, ...], str]] = [((), start)]
    for length in range(min(selection.depth, LONGEST_PATH)):
        longer = [
            ((*path, arc), arc.sender)
            for path, end in paths
            for arc in arcs
            if len(path) == length and arc.receiver == end and not (path and _steps_back(path[-1], arc))
        ]
        paths += sorted(longer, key=lambda each: not all(arc.relation.structural for arc in each[0]))[:MAX_TERMS]
    return paths


def _terms(graph: Graph, selection: Selection, start: str) -> Iterator[PathFeature]:
    for _, paths in groupby(paths_from(graph, selection, start), key=lambda each: len(each[0])):
        # Only the first terms may be kept, so the paths take turns, each with its nearest origins first.
        by_path = [
            [PathFeature(path, end, origin) for origin in _origins(graph, selection, end)] for path, end in paths
        ]
        yield from (term for turn in zip_longest(*by_path) for term in turn if term)


def _origins(graph: Graph, selection: Selection, node_type: str) -> list[str]:
    """The types whose identities reach this one, in the order in which they arrive."""
    reached = {origin: list(prepropagate(graph, origin)) for origin in selection.nodes}
    return sorted(
        (origin for origin in reached if node_type in reached[origin]),
        key=lambda origin: reached[origin].index(node_type),
    )


def _steps_back(last: Arc, arc: Arc) -> bool:
    return arc.reverses(last) or arc.sender == last.receiver != last.sender
