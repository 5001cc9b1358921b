"""The tables near the target, each with its rows beside the sampled target rows that they join."""

from collections.abc import Iterator
from dataclasses import dataclass

from hinctl.compiler.plan import Plan
from hinctl.data.keys import ForeignKey, key_of
from hinctl.data.staging import Staged

# As features go: down to grandchildren and up to their parents, up to ancestors, and up and then down.
SHAPES = ("d", "u", "dd", "du", "uu", "ud", "ddu", "duu", "uuu")
MAX_ROUTES = 64
# Beyond this many joined rows, only every so-manieth sampled row is followed.
MAX_NEAR_ROWS, MAX_FAR_ROWS = 500_000, 40_000
MIN_PLACES = 100
# Behind a handful of rows, such as departments, any column can match their labels by chance.
MIN_JOINTS = 20


@dataclass(frozen=True)
class Route:
    # The tables along it, the target first; the foreign keys between them; and for each, "u" if it leads up, else "d".
    tables: tuple[Staged, ...]
    keys: tuple[ForeignKey, ...] = ()
    shape: str = ""
    # A table of the last one's rows, each beside the `place` of a sampled row and with its own `key`.
    rows: str = "sampled"
    # Only the places that are multiples of this were followed.
    stride: int = 1

    @property
    def end(self) -> Staged:
        return self.tables[-1]

    @property
    def is_to_one(self) -> bool:
        return "d" not in self.shape

    @property
    def name(self) -> str:
        return ".".join(table.name for table in self.tables[1:])


def routes_from(plan: Plan, target: Staged, count: int) -> Iterator[Route]:
    """The shortest first. `sampled` has `count` rows of the target."""
    routes = [Route((target,))]
    # The list grows as it is read.
    for route in routes:
        yield route
        for foreign_key in plan.foreign_keys:
            for way, here, there in (
                ("u", foreign_key.child, foreign_key.parent),
                ("d", foreign_key.parent, foreign_key.child),
            ):
                is_open = here is route.end and there not in route.tables and route.shape + way in SHAPES
                if is_open and (len(routes) < MAX_ROUTES or not route.shape):
                    routes += _followed(route, foreign_key, way, there, count, f"nearby_{len(routes)}")


def _followed(route: Route, foreign_key: ForeignKey, way: str, there: Staged, count: int, name: str) -> list[Route]:
    """None if it fans out so far that hardly a row could be followed, or if it passes through too few rows."""
    workspace = there.workspace
    own_key = key_of(there)
    near_side, far_side = (foreign_key.value, own_key) if way == "u" else ("key", foreign_key.value)
    near = f"(SELECT DISTINCT place, {near_side} AS joint FROM {route.rows})"
    far = f"(SELECT {far_side} AS joint, {own_key} AS key, * FROM {there.sql} WHERE NOT {there.unseen})"
    sizes = f"(SELECT joint, count(*) AS size FROM {far} GROUP BY joint)"
    totals = f"SELECT coalesce(sum(size), 0), count(DISTINCT joint) FROM {near} JOIN {sizes} USING (joint)"
    total, joints = workspace.row(totals)
    stride = route.stride * max(1, total // (MAX_FAR_ROWS if route.shape else MAX_NEAR_ROWS))
    if route.shape and (stride > max(1, count // MIN_PLACES) or joints < MIN_JOINTS):
        return []
    joined = f"SELECT * EXCLUDE joint FROM {near} JOIN {far} USING (joint) WHERE place % {stride} = 0"
    workspace.run(f"CREATE OR REPLACE TEMP TABLE {name} AS {joined}")
    return [Route((*route.tables, there), (*route.keys, foreign_key), route.shape + way, name, stride)]
