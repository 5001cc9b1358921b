"""The features that a selection allows. They follow from the schema and from counts of values, never from labels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations, islice, product, zip_longest

import numpy as np

from hinctl.columns import COLUMN_TYPES
from hinctl.features.feature import Aggregate, Cell, Feature, Window
from hinctl.graph.hin import Graph
from hinctl.graph.metapaths import MetaPath, Step, extended, metapaths, steps_of
from hinctl.graph.selection import Selection

LONGEST_PATH = 3
# Of each length, from one table.
MAX_PATHS = 128
# From one step away, and from farther.
MAX_NEAR = 6000
MAX_FAR = 3000
# Rows times features along one path.
MAX_WORK = 200_000_000
# The commonest values get a feature each: so many of a row's own set or text, and of any other column.
OWN_VALUES = 512
RELATED_VALUES = 12
MIN_USES = 5
# Dates are subtracted, and numbers multiplied, in pairs among the first few.
MAX_PAIRED = 4
MAX_DIVIDED = 12
WINDOWS = (4, 16)
# A parent with more rows on average is known well enough by its key, which its aggregates would only repeat.
MAX_ROWS_FOR_A_PARENT = 200

OF_NUMBERS: tuple[Aggregate, ...] = ("mean", "max", "sum", "min", "std")
OF_DATES: tuple[Aggregate, ...] = ("max", "min", "mean", "range", "std")
OF_KINDS: dict[str, tuple[Aggregate, ...]] = {"code": ("distinct",), "indicator": ("mean", "sum")}


class Candidates:
    def __init__(self, graph: Graph, selection: Selection) -> None:
        self.graph = graph
        self.selection = selection
        self.steps = steps_of(graph.manifest.relations)
        self.depth = min(selection.depth, LONGEST_PATH)

    def own(self) -> list[Feature]:
        """From the target's own columns."""
        features = list(self._plain(self.graph.target, OWN_VALUES))
        lists = dict.fromkeys(cell.step for feature in features for cell in feature.cells if cell.kind == "indicator")
        return [*features, *(Feature(MetaPath(self.graph.target), (Cell(0, step, "size"),)) for step in lists)]

    def related(self) -> list[Feature]:
        """From parents, and aggregates. Only so many are kept, so the paths take turns."""
        if self.graph.isolates_rows:
            return []
        target = self.graph.target
        # Each with the length of its path.
        families = [(path.length, self._aggregates(path)) for path in self._paths_down(target, self.depth)]
        for route in metapaths(target, self.steps, self.depth, self._leads_up, MAX_PATHS)[1:]:
            columns = chain(_through(route, self._plain(route.end, RELATED_VALUES)), self._since(route))
            families.append((route.length, columns))
            families.append((route.length + 2, self._trends(route)))
            if self.graph.target_count > MAX_ROWS_FOR_A_PARENT * self.graph.seen[route.end]:
                continue
            for path in filter(self._is_of_others, self._paths_down(route.end, self.depth - route.length)):
                families.append((route.length + path.length, _through(route, self._aggregates(path))))
        near = _in_turns([family for length, family in families if length == 1], MAX_NEAR)
        return near + _in_turns([family for length, family in families if length > 1], MAX_FAR)

    def ratios(self, features: list[Feature]) -> list[Feature]:
        """Of the first few amounts among some plain features, within a table. Trees can only approach a ratio."""
        cells = [feature.cells[0] for feature in features if len(feature.cells) == 1]
        amounts = [cell for cell in cells if cell.leaf.step.relation.holds_numbers and not self._is_date(cell)]
        pairs = combinations(amounts[:MAX_DIVIDED], 2)
        alike = [(one, two) for one, two in pairs if (one.step, one.leaf.step) == (two.step, two.leaf.step)]
        return [Feature(MetaPath(self.graph.target), pair, operator="/") for pair in alike]

    def is_single(self, step: Step) -> bool:
        """Whether a row has one node along it at most."""
        if not step.to_source or step.relation.is_edge_table or step.relation.holds_quantiles:
            return False
        return COLUMN_TYPES[self.graph.manifest.encoders_of(step.relation)[0].type].IS_SINGLE

    def _leads_up(self, path: MetaPath, step: Step) -> bool:
        """To a parent, or from the target to an entity such as a film's director."""
        is_entity = not path.steps and step.relation.structural and self.is_single(step)
        return step.name in self.selection.edges and (step.leads_to_parent or is_entity)

    def _paths_down(self, start: str, depth: int) -> list[MetaPath]:
        """To children and grandchildren, either of which may be the rows of an edge table."""

        def allows(path: MetaPath, step: Step) -> bool:
            is_down = step.relation.is_edge_table or (step.relation.structural and self.is_single(step.reverse))
            return is_down and step.name in self.selection.edges and all(past.leads_to_children for past in path.steps)

        return metapaths(start, self.steps, min(depth, 2), allows, MAX_PATHS)[1:]

    def _is_of_others(self, path: MetaPath) -> bool:
        """Whether a parent's path leads to nothing that belongs to a target row, but for such rows themselves.

        In training the row's own children would be among its events, and for a new row they would not.
        """
        target = self.graph.target
        last = path.steps[-1]
        passed = (
            path.node_types[1:-1] if last.sender == target and not last.relation.is_edge_table else path.node_types[1:]
        )
        return self._family.isdisjoint(passed) and not (last.relation.is_edge_table and last.receiver in self._family)

    @cached_property
    def _family(self) -> set[str]:
        """The target, and the tables that descend from it."""
        down = [step for step in self.steps if step.leads_to_children]
        paths = metapaths(self.graph.target, down, len(down), lambda path, step: step.sender not in path.node_types)
        return {path.end for path in paths}

    def _cells(self, table: str, level: int, common: int, came_by: Step | None = None) -> list[Cell]:
        """A table's columns. Quantiles are left out, and all vectors but the target's."""
        cells = []
        for step in self.steps:
            is_column = step.receiver == table and step.to_source and not step.relation.is_edge_table
            if not is_column or step.relation.holds_quantiles or step.reverse == came_by:
                continue
            if not self.selection.reads(step):
                continue
            if not step.is_dense:
                cells += [Cell(level, step, "code")] if self.is_single(step) else []
                cells += [] if common == OWN_VALUES and self.is_single(step) else self._indicators(level, step, common)
            elif step.relation.holds_numbers or common == OWN_VALUES:
                names = self.graph.keys[step.sender].to_pylist()
                cells += [Cell(level, step, "number", name, index) for index, name in enumerate(names)]
        return sorted(cells, key=lambda cell: cell.kind == "indicator")

    def _indicators(self, level: int, step: Step, count: int) -> list[Cell]:
        uses = np.bincount(self.graph.arc(step).weights.indices, minlength=self.graph.sizes[step.sender])
        commonest = np.argsort(-uses, kind="stable")[: min(count, np.count_nonzero(uses >= MIN_USES))]
        return [Cell(level, step, "indicator", key) for key in self.graph.keys[step.sender].take(commonest).to_pylist()]

    def _is_date(self, cell: Cell) -> bool:
        relation = cell.leaf.step.relation
        if not relation.holds_numbers:
            return False
        return COLUMN_TYPES[self.graph.manifest.encoders_of(relation)[cell.leaf.index].type].FORM == "date"

    def _dates(self, table: str, level: int) -> list[Cell]:
        return [cell for cell in self._cells(table, level, 0) if self._is_date(cell)][:MAX_PAIRED]

    def _plain(self, table: str, common: int) -> Iterator[Feature]:
        row = MetaPath(table)
        yield from (Feature(row, pair, operator="-") for pair in combinations(self._dates(table, 0), 2))
        yield from (Feature(row, (cell,)) for cell in self._cells(table, 0, common))

    def _since(self, route: MetaPath) -> Iterator[Feature]:
        """The target's dates less a parent's."""
        of_parent = (Feature(MetaPath(route.end), (cell,)) for cell in self._dates(route.end, 0))
        for own, theirs in product(self._dates(route.start, 0), _through(route, of_parent)):
            yield Feature(MetaPath(route.start), (own, *theirs.cells), operator="-")

    def _trends(self, route: MetaPath) -> Iterator[Feature]:
        """Of a parent that is one of a dated series, as an hour's weather is of its airport's: how it was lately."""
        series = extended([MetaPath(route.end)], self.steps, lambda _, step: step.leads_to_parent)
        numbers = [cell for cell in self._cells(route.end, 0, 0) if cell.kind == "number" and not self._is_date(cell)]
        for path, date, rows, cell in product(series, self._dates(route.end, 0)[:1], WINDOWS, numbers):
            lately = Feature(path.then(path.steps[0].reverse), (replace(cell, level=2),), window=Window(rows, date))
            features = [replace(lately, aggregate=name) for name in ("mean", "min", "max")]
            now, mean, *extremes = _through(route, iter([Feature(MetaPath(route.end), (cell,)), *features]))
            yield from (mean, *extremes, replace(now, cells=(*now.cells, *mean.cells), operator="-"))

    def _aggregates(self, path: MetaPath) -> Iterator[Feature]:
        features = self._all_aggregates(path)
        return islice(features, max(16, MAX_WORK // max(1, self.graph.arc(path.steps[-1]).weights.nnz)))

    def _all_aggregates(self, path: MetaPath) -> Iterator[Feature]:
        yield Feature(path, aggregate="count")
        cells = sorted(self._event_cells(path), key=lambda cell: cell.leaf.kind == "indicator")
        dates = [cell for cell in cells if self._is_date(cell)][:MAX_PAIRED]
        earlier = [cell for level in range(path.length) for cell in self._dates(path.node_types[level], level)]
        for pair in (*product(dates, earlier), *combinations(dates, 2)):
            yield from (Feature(path, pair, aggregate, "-") for aggregate in ("min", "max", "mean"))
        amounts = [cell for cell in cells if cell.kind == "number" and not self._is_date(cell)]
        # Such as a quantity and a price. In a wider table, few pairs would mean anything.
        for pair in combinations(amounts if len(amounts) <= MAX_PAIRED else [], 2):
            yield from (Feature(path, pair, aggregate, "*") for aggregate in ("sum", "mean"))
        # Every column gets its first aggregate before any gets its second, in case the rest are cut off.
        for turn in range(len(OF_NUMBERS)):
            for cell in cells:
                aggregates = OF_DATES if self._is_date(cell) else OF_KINDS.get(cell.leaf.kind, OF_NUMBERS)
                yield from (Feature(path, (cell,), aggregate) for aggregate in aggregates[turn : turn + 1])

    def _event_cells(self, path: MetaPath) -> Iterator[Cell]:
        """Of the rows at a path's end, and of their parents."""
        last = path.steps[-1]
        if last.relation.is_edge_table:
            level = path.length - 1
            weight = self.graph.manifest.weight_column(last.relation)
            yield Cell(level, last, "weight", weight) if weight else Cell(level, last, "code")
            yield from self._indicators(level, last, RELATED_VALUES)
            routes = [MetaPath(last.receiver, (last,))]
        else:
            level = path.length
            yield from self._cells(path.end, level, RELATED_VALUES, came_by=last)

            def goes_up(route: MetaPath, step: Step) -> bool:
                return step.leads_to_parent and step != last.reverse and step.name in self.selection.edges

            routes = metapaths(path.end, self.steps, self.depth - level, goes_up, MAX_PATHS)[1:]
        for route in routes:
            of_parent = (Feature(MetaPath(route.end), (cell,)) for cell in self._cells(route.end, 0, RELATED_VALUES))
            yield from (replace(feature.cells[0], level=level) for feature in _through(route, of_parent))


def _in_turns(families: list[Iterator[Feature]], count: int) -> list[Feature]:
    return list(islice((feature for turn in zip_longest(*families) for feature in turn if feature), count))


def _through(route: MetaPath, features: Iterator[Feature]) -> Iterator[Feature]:
    """Features of the row at a route's end, as those of the row at its start."""
    for feature in features:
        for step in reversed(route.steps):
            feature = Feature(MetaPath(step.receiver), (Cell(0, step, "parent", inner=feature),))
        yield feature
