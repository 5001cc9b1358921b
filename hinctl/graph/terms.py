"""What a linear model can read about a target row: each meta-path, with each type of identity at its end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from hinctl.graph.hin import Arc, Graph, Matrix
from hinctl.graph.prepropagation import prepropagate
from hinctl.graph.selection import Selection

LONGEST_PATH = 3
MOST_TERMS = 1024


@dataclass(frozen=True)
class Term:
    path: tuple[Arc, ...]
    # The type at the path's end, and the type whose identities it holds.
    end: str
    origin: str

    def chain(self, graph: Graph) -> list[Matrix]:
        """Matrices whose product is each target row's average, along the path, of what its end heard."""
        return [*(arc.mean for arc in self.path), prepropagate(graph, self.origin)[self.end]]


def terms_of(graph: Graph, selection: Selection) -> list[Term]:
    """Shortest path first. No path steps straight back: pre-propagation has put what it would find on the way."""
    return list(islice(_terms(graph, selection), MOST_TERMS))


def _terms(graph: Graph, selection: Selection) -> Iterator[Term]:
    arcs = [arc for arc in graph.arcs if arc.relation.name in selection.edges]
    ends: list[tuple[tuple[Arc, ...], str]] = [((), graph.target)]
    for _ in range(min(selection.depth, LONGEST_PATH) + 1):
        # Only the first of these may be kept, so the paths take turns, each with its nearest origins first.
        ends = sorted(ends, key=lambda each: not all(arc.relation.structural for arc in each[0]))[:MOST_TERMS]
        by_path = [[Term(path, end, origin) for origin in _origins(graph, selection, end)] for path, end in ends]
        yield from (term for turn in zip_longest(*by_path) for term in turn if term)
        ends = [
            ((*path, arc), arc.sender)
            for path, end in ends
            for arc in arcs
            if arc.receiver == end and not (path and _steps_back(path[-1], arc))
        ]


def _origins(graph: Graph, selection: Selection, node_type: str) -> list[str]:
    """The types whose identities reach this one, in the order in which they arrive."""
    reached = {origin: list(prepropagate(graph, origin)) for origin in selection.nodes}
    return sorted(
        (origin for origin in reached if node_type in reached[origin]),
        key=lambda origin: reached[origin].index(node_type),
    )


def _steps_back(last: Arc, arc: Arc) -> bool:
    return arc.reverses(last) or arc.sender == last.receiver != last.sender
